//! The host's own delegations: a root that has no session, and asks the gateway as a model would.

use std::sync::Arc;

use depute_actors::history::Ending;
use depute_actors::journal::Fact;
use depute_actors::{Flight, Node};
use depute_messages::output::{Output, Status};
use depute_messages::{CallKey, Delegation, Refusal};
use tracing::Instrument;

use super::Context;
use crate::gateway::{self, Order};

/// Ends the node when the last delegation lets go of it.
struct Batch(Flight<Context>);

pub(super) fn launch(node: &Arc<Context>, delegations: Vec<Delegation>) {
    let Some((launcher, batch)) = Flight::new(node).zip(Flight::new(node)) else { return };
    let batch = Arc::new(Batch(batch));
    let is_done = |index: &u32| node.past().is_some_and(|(replay, _)| replay.delegated.contains_key(index));
    let owed: Vec<_> = (0..).zip(delegations).filter(|(index, _)| !is_done(index)).collect();
    // As a task, because starting a delegation runs middleware, which a node's handler must not.
    tokio::spawn(launcher.launch_each(owed, move |flight, (index, delegation)| {
        let share = batch.clone();
        async move {
            let result =
                delegate(&flight, CallKey { turn: 0, index }, delegation).instrument(flight.desk.trace.span()).await;
            if !flight.desk.caller.is_set_aside() {
                flight.desk.record(|| Fact::Delegated { index, result: Box::new(result.clone()) });
            }
            if let Some(slot) = flight.run.records.lock().delegated.get_mut(index as usize) {
                *slot = result;
            }
            drop(share);
        }
    }));
}

async fn delegate(
    parent: &Arc<Context>,
    key: CallKey,
    Delegation { posture, task, budget, .. }: Delegation,
) -> Result<Output, Refusal> {
    let result = match gateway::resolve(parent, &posture) {
        Ok(route) => gateway::delegate(&Order::new(parent, key, route, budget), task).await,
        Err(refusal) => Err(refusal),
    };
    result.inspect_err(|refusal| gateway::refused(parent, &posture, refusal))
}

impl Drop for Batch {
    fn drop(&mut self) {
        // Whoever is stopping the node says why, and that is the ending.
        if !self.0.desk.is_stopping() {
            let ending = summary(&self.0.run.records.lock().delegated);
            self.0.ended(ending);
        }
    }
}

/// A batch is a success if all of it is, and otherwise ends as its first failure did.
fn summary(results: &[Result<Output, Refusal>]) -> Ending {
    let mut failures = results.iter().filter_map(|result| match result {
        Ok(output) if output.status.is_success() => None,
        Ok(output) => Some((output.status, format!("ended as {}", output.status))),
        Err(refusal) => Some((Status::Error, format!("was refused: {refusal}"))),
    });
    let Some((status, what)) = failures.next() else { return Ending::Answer(String::new()) };
    Ending::Short(
        status,
        format!("{} of {} delegations did not succeed; the first {what}", 1 + failures.count(), results.len()),
    )
}
