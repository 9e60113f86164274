//! The runtimes, a file each. Each sets up a lead that can delegate to a worker, through its public API.

mod depute;
mod floor;
mod rig;
pub mod runifold;

use std::path::Path;
use std::sync::Arc;
use std::{fmt, future};

use ::depute::pools::Nats;
use anyhow::{Context, Result};
use futures_util::future::BoxFuture;

pub use self::depute::Depute;
use crate::script::Script;

/// A token limit that is kept account of, and never reached.
pub const AMPLE_TOKENS: u64 = 1_000_000_000_000;

/// Resolves when a run is to be cancelled.
pub type Stop = BoxFuture<'static, ()>;

pub trait Contestant: Send + Sync {
    /// Runs one root until it ends. After `stop`, it cancels the tree in the runtime's own way.
    fn run(&self, stop: Stop) -> BoxFuture<'_, Result<Ending>>;

    /// Runs one root, which must answer.
    fn answer(&self) -> BoxFuture<'_, Result<()>> {
        let run = self.run(Box::pin(future::pending()));
        Box::pin(async { run.await?.must_be(Ending::Answered) })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Answered,
    Cancelled,
    OutOfBudget,
}

impl Ending {
    pub fn must_be(self, expected: Self) -> Result<()> {
        anyhow::ensure!(self == expected, "a root ended as {self:?}, and not as {expected:?}");
        Ok(())
    }
}

/// What a job asks of a runtime, besides the script.
#[derive(Clone, Copy, Default)]
pub struct Setup<'a> {
    /// One limit for all the children of a crowd, where the runtime has limits. Else each run has an ample one.
    pub crowd_tokens: Option<u64>,
    /// depute only: postures besides the worker, which the lead may also reach.
    pub other_postures: usize,
    /// depute only: whether a subscriber reads every event.
    pub watched: bool,
    /// depute only: the file of its journal.
    pub journal: Option<&'a Path>,
    /// depute only: the server through which the worker's posture runs, in a pool.
    pub pools: Option<&'a Nats>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Name {
    Depute,
    Runifold,
    Rig,
    Floor,
}

impl Name {
    pub const ALL: [Self; 4] = [Self::Depute, Self::Runifold, Self::Rig, Self::Floor];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Depute => "depute",
            Self::Runifold => "runifold",
            Self::Rig => "rig",
            Self::Floor => "floor",
        }
    }

    pub fn parse(text: &str) -> Result<Self> {
        let found = Self::ALL.into_iter().find(|name| name.as_str() == text);
        found.with_context(|| format!("there is no contestant `{text}`; --help lists them"))
    }

    /// runifold's `tool_concurrency` covers read-only tools, and never a child agent.
    pub fn runs_siblings_together(self) -> bool {
        self != Self::Runifold
    }

    pub fn set_up(self, script: &Arc<Script>, setup: Setup) -> Result<Arc<dyn Contestant>> {
        Ok(match self {
            Self::Depute => Arc::new(Depute::new(script, setup)?),
            Self::Runifold => Arc::new(runifold::Runifold::new(script, setup)?),
            Self::Rig => Arc::new(rig::Rig::new(script)?),
            Self::Floor => Arc::new(floor::Floor(script.clone())),
        })
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
