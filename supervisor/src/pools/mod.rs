//! Children that run in a pool, on other machines.
//!
//! Here such a child is a node with no session, whose one task *owns* the job. On the worker it is a run, whose
//! journal and account are that owner. So the owner's ledger holds each request, and its state has each fact, before
//! the worker acts on it.

mod follow;
mod holds;
mod intake;
pub(crate) mod job;
mod link;
mod owner;
mod questions;
mod queueing;
pub(crate) mod recall;
pub(crate) mod relay;
mod terms;

use std::sync::Arc;
use std::time::Duration;

use depute_messages::remote::Transport;

pub(crate) use self::link::OwnerLink;
pub(crate) use self::terms::{ForWorkers, Terms};

/// A runtime's way to its pools.
#[derive(Clone)]
pub(crate) struct Pools {
    pub(crate) transport: Arc<dyn Transport>,
    /// How long an owner goes without a word from a worker before it gives the job up.
    pub(crate) worker_timeout: Duration,
}

impl Pools {
    pub(crate) const TIMEOUT: Duration = Duration::from_secs(15);
    pub(crate) const SHORTEST: Duration = Duration::from_secs(1);
    pub(crate) const LONGEST: Duration = Duration::from_secs(3600);
}

/// How often a worker speaks at least.
fn beat(worker_timeout: Duration) -> Duration {
    worker_timeout / 10
}

/// How long a worker goes on without a word from the owner. The rest of the timeout is for its writes to end.
fn patience(worker_timeout: Duration) -> Duration {
    worker_timeout - worker_timeout / 3
}
