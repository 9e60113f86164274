//! What a parent holds of a child that runs.

use std::sync::atomic::Ordering::SeqCst;

use depute_actors::spawn_now;
use depute_messages::{Caller, Stop};
use parking_lot::Mutex;
use ractor::ActorRef;
use tokio::sync::oneshot;

use super::actor::NodeActor;
use super::{Exit, Finished, Node, NodeMessage, Start};

/// The way to stop a node.
#[derive(Clone)]
pub(crate) struct Address(pub(super) Caller, pub(super) ActorRef<NodeMessage>);

impl Address {
    /// Stops the node's subtree. The mark keeps anything new from starting at once; the message winds it down.
    pub(crate) fn stop(&self, cause: Stop) {
        self.0.mark(cause);
        let _ = self.1.cast(NodeMessage::Stop);
    }
}

/// The endings of children that were cancelled because nobody waited for them any more.
pub(crate) type Strays = Mutex<Vec<oneshot::Receiver<Finished>>>;

/// A child that runs. Dropping it cancels the child, whose ending then goes to the strays.
pub(crate) struct ChildGuard<'a> {
    pub(crate) address: Address,
    finished: Option<oneshot::Receiver<Finished>>,
    strays: Option<&'a Strays>,
}

impl<'a> ChildGuard<'a> {
    /// Starts a child of `parent`.
    pub(crate) fn spawn(parent: &Node, start: Start, strays: Option<&'a Strays>) -> Option<Self> {
        let (caller, (reply, finished)) = (start.context.caller.clone(), oneshot::channel());
        parent.child_nodes.fetch_add(1, SeqCst);
        let spawned = spawn_now(NodeActor, Box::new((start, Exit::Parent(reply))), Some(parent.actor.get_cell()));
        let actor = spawned.inspect_err(|_| _ = parent.child_nodes.fetch_sub(1, SeqCst)).ok()?;
        Some(Self { address: Address(caller, actor), finished: Some(finished), strays })
    }

    /// Waits until the child's subtree has stopped.
    pub(crate) async fn follow(&mut self) -> Option<Finished> {
        let finished = self.finished.as_mut()?.await;
        self.finished = None;
        finished.ok()
    }
}

impl Drop for ChildGuard<'_> {
    fn drop(&mut self) {
        let Some(finished) = self.finished.take() else { return };
        // If it is let go because the run is being suspended, say, that is still why it stops.
        self.address.stop(self.address.0.stop_cause().unwrap_or(Stop::Cancelled));
        if let Some(strays) = self.strays {
            strays.lock().push(finished);
        }
    }
}
