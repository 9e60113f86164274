//! Replay: goes through a recording in the order of its facts, and checks each step against today's runtime.
//!
//! No actor starts. Each request is made from its session's recorded transcript, by the resolver and the hooks that a run
//! would use. So a replay sends nothing, runs no tool, and is the same however the siblings raced.

mod limits;
mod request;
mod steps;

use std::fmt;

use depute_messages::posture::{Fields, Posture};
use depute_messages::store::StoreError;
use depute_messages::{Budget, HostData, SessionId};
use futures_util::future::BoxFuture;

use super::Runtime;
use crate::durable::Recording;

impl Runtime {
    /// Checks `recording` against this runtime's postures, tools, rules, hooks and limits. It needs no model.
    ///
    /// Await it for the first [`Difference`], if there is one. What middleware, an approver, the cache or a compaction did is
    /// taken as it was recorded.
    pub fn replay<'a>(&'a self, recording: &'a Recording) -> Replay<'a> {
        Replay {
            runtime: self,
            recording,
            budget: Budget::new(),
            data: HostData::default(),
            compares_tools: true,
            postures: None,
        }
    }
}

/// A replay that has not started.
#[derive(Debug)]
#[must_use = "a replay does nothing until it is awaited"]
pub struct Replay<'a> {
    runtime: &'a Runtime,
    recording: &'a Recording,
    budget: Budget,
    data: HostData,
    compares_tools: bool,
    postures: Option<Vec<Fields>>,
}

impl Replay<'_> {
    /// Lowers the run's limits. The difference is then the first step whose recorded bill passes one, so the run would have
    /// stopped there at the latest.
    pub fn budget(self, budget: Budget) -> Self {
        Self { budget, ..self }
    }

    /// Attaches a value that hooks read, as [`RunBuilder::data`](crate::RunBuilder::data) does.
    pub fn data<T: Send + Sync + 'static>(mut self, value: T) -> Self {
        self.data.insert(value);
        self
    }

    /// Gives all the postures that the run's runtime had. A recording has only those that were used, so without this a change
    /// to one that was merely on offer has no diff, and a new one goes unnoticed.
    pub fn recorded_postures(self, postures: impl IntoIterator<Item = Posture>) -> Self {
        Self { postures: Some(postures.into_iter().map(Posture::into_fields).collect()), ..self }
    }

    /// Whether a change to a tool's description or schema is a difference (default: yes). Turn it off if the runtime has stand-ins for tools.
    pub fn compare_tools(self, compares_tools: bool) -> Self {
        Self { compares_tools, ..self }
    }
}

impl<'a> IntoFuture for Replay<'a> {
    type Output = Result<Option<Difference>, StoreError>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(steps::first_difference(self))
    }
}

/// The first step of a recorded run that would not be the same today. It displays as a few lines for a person.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// The session, by its id in the recording.
    pub session: SessionId,
    /// The postures from the root down to it.
    pub path: Vec<String>,
    /// Its task, or the start of that.
    pub task: String,
    /// How many replies it had had.
    pub turn: u32,
    /// What differs.
    pub reason: String,
    /// A unified diff from the recorded text to today's. If only a hash was recorded, it is today's text.
    pub diff: String,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { session, path, task, turn, reason, diff } = self;
        write!(f, "{} (session {session}, task {task:?}), turn {turn}: {reason}", path.join(" > "))?;
        diff.lines().try_for_each(|line| write!(f, "\n{line}"))
    }
}

/// A difference, before it is known where.
struct Change {
    reason: String,
    diff: String,
}

impl Change {
    fn new(reason: impl fmt::Display) -> Self {
        Self { reason: reason.to_string(), diff: String::new() }
    }

    /// Fails if two texts differ.
    fn between(reason: &str, recorded: &str, today: &str) -> Result<(), Self> {
        if recorded == today {
            return Ok(());
        }
        let diff = similar::TextDiff::from_lines(recorded, today);
        let diff = diff.unified_diff().missing_newline_hint(false).header("recorded", "today").to_string();
        Err(Self { reason: reason.to_owned(), diff })
    }
}
