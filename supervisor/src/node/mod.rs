//! The node: one agent's place in the supervision tree.

mod actor;
mod birth;
mod context;
mod dispatch;
mod doing;
mod dormant;
mod exit;
mod host;
mod run_context;
mod tool_call;
mod wind_down;

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use depute_actors::budget::Payer;
use depute_actors::history::Keepsake;
use depute_actors::journal::Work;
use depute_actors::spawn_now;
use depute_actors::telemetry::Trace;
use depute_messages::{Budget, Caller, Stop};
use parking_lot::Mutex;
use ractor::ActorRef;
use tokio::sync::oneshot;

pub(crate) use actor::NodeMessage;
pub(crate) use context::Context;
pub(crate) use exit::{Exit, Finished};
pub(crate) use run_context::{Line, Records, RunContext};

use crate::seat::Seat;

/// All that a node starts from.
pub(crate) struct Start {
    pub(crate) caller: Caller,
    pub(crate) seat: Arc<Seat>,
    pub(crate) run: Arc<RunContext>,
    pub(crate) payer: Payer,
    pub(crate) limits: Budget,
    /// The event that announced it.
    pub(crate) origin: Option<u64>,
    pub(crate) work: Work,
    /// Its place in the run's replay, if it is resumed.
    pub(crate) past: Option<usize>,
    /// Where to leave its history, if it may be continued.
    pub(crate) keepsake: Option<Keepsake>,
    pub(crate) exit: Exit,
    pub(crate) trace: Trace,
}

/// The endings of children that were cancelled because nobody waited for them any more.
pub(crate) type Strays = Mutex<Vec<oneshot::Receiver<Finished>>>;

/// A child that runs. Dropping it cancels the child, whose ending then goes to the strays.
pub(crate) struct Leash<'a> {
    caller: Caller,
    node: ActorRef<NodeMessage>,
    finished: Option<oneshot::Receiver<Finished>>,
    strays: Option<&'a Strays>,
}

/// Starts the root of a run, and returns whether it could.
pub(crate) fn spawn_root(start: Start) -> bool {
    spawn_now(actor::NodeActor, Box::new(start), None).is_ok()
}

/// Starts a child, which reports to `finished`.
pub(crate) fn spawn_child<'a>(
    parent: &Context,
    start: Start,
    finished: oneshot::Receiver<Finished>,
    strays: Option<&'a Strays>,
) -> Option<Leash<'a>> {
    let caller = start.caller.clone();
    parent.children.fetch_add(1, SeqCst);
    let spawned = spawn_now(actor::NodeActor, Box::new(start), Some(parent.actor.get_cell()));
    if spawned.is_err() {
        parent.children.fetch_sub(1, SeqCst);
    }
    Some(Leash { caller, node: spawned.ok()?, finished: Some(finished), strays })
}

/// Stops a subtree. The mark keeps anything new from starting at once; the message winds it down.
pub(crate) fn stop(caller: &Caller, node: Option<&ActorRef<NodeMessage>>, cause: Stop) {
    caller.mark(cause);
    if let Some(node) = node {
        let _ = node.cast(NodeMessage::Stop);
    }
}

impl Leash<'_> {
    /// The way to stop the child.
    pub(crate) fn rein(&self) -> (Caller, ActorRef<NodeMessage>) {
        (self.caller.clone(), self.node.clone())
    }

    /// Waits until the child's subtree has stopped.
    pub(crate) async fn follow(&mut self) -> Option<Finished> {
        let finished = self.finished.as_mut()?.await;
        self.finished = None;
        finished.ok()
    }
}

impl Drop for Leash<'_> {
    fn drop(&mut self) {
        let Some(finished) = self.finished.take() else { return };
        // If it is let go because the run is being suspended, say, that is still why it stops.
        stop(&self.caller, Some(&self.node), self.caller.stop_cause().unwrap_or(Stop::Cancelled));
        if let Some(strays) = self.strays {
            strays.lock().push(finished);
        }
    }
}
