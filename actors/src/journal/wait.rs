//! Records what a session waited for, also when the wait ends in a refusal or a stop.

use serde::{Deserialize, Serialize};

use super::Fact;
use crate::Desk;

/// Anything shorter is a trip to another actor, and not worth a record.
const SHORTEST_MILLIS: u64 = 10;

/// What a session waited for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Wait {
    /// A hold on the budget, which others' holds were in the way of.
    Budget,
    /// Its turn, under a limit on requests or calls at once.
    Permit,
    /// A provider's limit by the minute, or the pause that it asked for.
    RateLimit,
    /// The next try of a request that failed.
    Retry,
    /// The approver.
    Approval,
}

/// A wait that lasts until this is dropped. Without a journal it does nothing.
#[must_use]
pub struct Waiting<'a> {
    desk: &'a Desk,
    on: Wait,
    since: u64,
}

impl<'a> Waiting<'a> {
    /// Starts a wait of the session at `desk`.
    pub fn on(desk: &'a Desk, on: Wait) -> Self {
        Self { desk, on, since: now(desk) }
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        if let millis @ SHORTEST_MILLIS.. = now(self.desk) - self.since {
            self.desk.record(|| Fact::Waited(self.on, millis));
        }
    }
}

fn now(desk: &Desk) -> u64 {
    desk.run.journal.as_ref().map_or(0, |journal| journal.now())
}
