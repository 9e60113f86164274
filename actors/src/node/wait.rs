//! Records what a session waited for, also when the wait ends in a refusal or a stop.

use depute_messages::Wait;

use super::NodeContext;
use crate::state::Fact;

/// Anything shorter is a trip to another actor, and not worth a record.
const SHORTEST_MILLIS: u64 = 10;

/// A wait that lasts until this is dropped. A snapshot shows it, and a journal keeps it.
#[must_use]
pub struct Waiting<'a> {
    context: &'a NodeContext,
    on: Wait,
    since: u64,
}

impl<'a> Waiting<'a> {
    /// Starts a wait of the session of `context`.
    pub fn on(context: &'a NodeContext, on: Wait) -> Self {
        *context.waits_for.lock() = Some(on);
        Self { context, on, since: now(context) }
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        *self.context.waits_for.lock() = None;
        if let millis @ SHORTEST_MILLIS.. = now(self.context) - self.since {
            self.context.record(Fact::Waited(self.on, millis));
        }
    }
}

fn now(context: &NodeContext) -> u64 {
    let recorder = &context.run.recorder;
    if recorder.sink.is_some() { recorder.clock.now() } else { 0 }
}
