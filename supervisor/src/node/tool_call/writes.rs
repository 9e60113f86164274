//! A call's entry in the run's list of writes.

use depute_actors::journal::Fact;
use depute_messages::tool::Returned;
use depute_messages::{CallKey, Write, WriteOutcome};

use super::invoke::Lost;
use crate::node::Context;

/// Lists a write as "outcome unknown" before it starts, so that it is listed whatever happens next.
pub(super) fn note_write(node: &Context, write: Write) -> usize {
    let writes = &mut node.run.records.lock().writes;
    writes.push(Some(write));
    node.tally.lock().writes.push(writes.len() - 1);
    writes.len() - 1
}

/// Notes what became of a write, and returns that. `None` if it touched nothing.
pub(super) fn settle_write(
    node: &Context,
    key: CallKey,
    index: usize,
    ran_before: bool,
    returned: &Result<Returned, Lost>,
) -> Option<WriteOutcome> {
    let outcome = match returned {
        Ok(Ok(_)) => Some(WriteOutcome::Done),
        Ok(Err(error)) if error.is_rejection() => ran_before.then_some(WriteOutcome::Unknown),
        Ok(Err(_)) => Some(WriteOutcome::Failed),
        Err(_) => Some(WriteOutcome::Unknown),
    };
    node.desk.record(|| Fact::Wrote { key, outcome });
    // The run may have given up on this call, and made its report.
    match (node.run.records.lock().writes.get_mut(index), outcome) {
        (Some(Some(write)), Some(outcome)) => write.outcome = outcome,
        (Some(write), None) => {
            *write = None;
            let writes = &mut node.tally.lock().writes;
            if let Some(place) = writes.iter().rposition(|&write| write == index) {
                writes.remove(place);
            }
        }
        _ => {}
    }
    outcome
}
