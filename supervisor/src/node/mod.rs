//! The node: one agent's place in the supervision tree.

mod actor;
mod context;
mod dispatch;
mod exit;
mod host;
mod tool_call;

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use depute_actors::budget::Payer;
use depute_actors::spawn_now;
use depute_messages::{Budget, Caller, Delegation, Stop};
use ractor::ActorRef;

pub(crate) use actor::NodeMessage;
pub(crate) use context::{Context, RunContext};
pub(crate) use exit::{Exit, Finished};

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
    pub(crate) exit: Exit,
}

/// What a node is for.
pub(crate) enum Work {
    /// A session, with this first message.
    Session(String),
    /// The host's own delegations, with no model above them.
    Host(Vec<Delegation>),
}

/// Cancels a child when it is dropped.
pub(crate) struct Leash(Option<(Caller, ActorRef<NodeMessage>)>);

/// Starts the root of a run, and returns whether it could.
pub(crate) fn spawn_root(start: Start) -> bool {
    spawn_now(actor::NodeActor, Box::new(start), None).is_ok()
}

pub(crate) fn spawn_child(parent: &Context, start: Start) -> Option<Leash> {
    let caller = start.caller.clone();
    parent.children.fetch_add(1, SeqCst);
    let spawned = spawn_now(actor::NodeActor, Box::new(start), Some(parent.actor.get_cell()));
    if spawned.is_err() {
        parent.children.fetch_sub(1, SeqCst);
    }
    Some(Leash(Some((caller, spawned.ok()?))))
}

/// Stops a subtree. The mark keeps anything new from starting at once; the message winds it down.
pub(crate) fn stop(caller: &Caller, node: Option<&ActorRef<NodeMessage>>, cause: Stop) {
    caller.mark(cause);
    if let Some(node) = node {
        let _ = node.cast(NodeMessage::Stop);
    }
}

impl Leash {
    pub(crate) fn release(mut self) {
        self.0 = None;
    }
}

impl Drop for Leash {
    fn drop(&mut self) {
        if let Some((caller, node)) = &self.0 {
            stop(caller, Some(node), Stop::Cancelled);
        }
    }
}
