//! The host's batch of delegations: a root that has no session, and asks the gateway as a model would.

use std::sync::Arc;

use depute_actors::node::{SessionNode, TaskGuard};
use depute_actors::state::{Ending, Fact, TreeState, Work};
use depute_messages::output::{Output, Status};
use depute_messages::{CallKey, Delegation, Refusal};
use tracing::Instrument;

use super::gateway::{self, Order};
use super::node::Node;

/// Ends the node when the last delegation lets go of it.
struct Batch(TaskGuard<Node>);

pub(super) fn launch(node: &Arc<Node>) {
    let Some((launcher, batch)) = TaskGuard::new(node).zip(TaskGuard::new(node)) else { return };
    let (batch, run) = (Arc::new(Batch(batch)), node.run.clone());
    let owed = (0..).map_while(move |index: u32| {
        let state = run.state();
        let Work::Host(delegations) = &state.spec.work else { return None };
        let delegation = delegations.get(index as usize)?;
        Some((!state.delegated.contains_key(&index)).then(|| (index, delegation.clone())))
    });
    // As a task, because starting a delegation runs middleware, which a node's handler must not.
    tokio::spawn(launcher.launch_each(owed.flatten(), move |node, (index, delegation)| {
        let share = batch.clone();
        async move {
            let result =
                delegate(&node, CallKey { turn: 0, index }, delegation).instrument(node.context.trace.span()).await;
            let (caller, fact) = (&node.context.caller, Fact::Delegated { index, result: Box::new(result) });
            node.run.state().record_ending(caller.session(), fact, caller.is_set_aside());
            drop(share);
        }
    }));
}

async fn delegate(
    parent: &Arc<Node>,
    key: CallKey,
    Delegation { posture, task, budget, .. }: Delegation,
) -> Result<Output, Refusal> {
    let result = match parent.run.resolver.route(&parent.resolved, &posture) {
        Ok(route) => gateway::delegate(&Order::new(parent, key, route, budget), task).await,
        Err(refusal) => Err(refusal),
    };
    result.inspect_err(|refusal| parent.refused(&posture, refusal))
}

impl Drop for Batch {
    fn drop(&mut self) {
        // Whoever is stopping the node says why, and that is the ending.
        if !self.0.context.is_stopping_or_late() {
            let ending = summary(&self.0.run.state());
            self.0.ended(ending);
        }
    }
}

/// A batch is a success if all of it is, and otherwise ends as its first failure did.
fn summary(state: &TreeState) -> Ending {
    let mut failures = state.batch_results().filter_map(|result| match result {
        Ok(output) if output.status.is_success() => None,
        Ok(output) => Some((output.status, format!("ended as {}", output.status))),
        Err(refusal) => Some((Status::Error, format!("was refused: {refusal}"))),
    });
    let Some((status, what)) = failures.next() else { return Ending::Answer(String::new()) };
    let (failed, all) = (1 + failures.count(), state.batch_results().count());
    Ending::Short(status, format!("{failed} of {all} delegations did not succeed; the first {what}"))
}
