//! What a node's flights work with: the node's own context, and its run's.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use depute_actors::budget::Payer;
use depute_actors::fault::{Checkpoint, Fault, Injector};
use depute_actors::history::{CallKey, Ending};
use depute_actors::session::Shape;
use depute_actors::{Desk, Node, RunShared};
use depute_messages::chat::{ToolCall, ToolResult};
use depute_messages::output::Output;
use depute_messages::{Refusal, SessionReport, Usage, Write};
use parking_lot::Mutex;
use ractor::ActorRef;

use super::{NodeMessage, dispatch};
use crate::cache::{Reuse, Scope};
use crate::models::Models;
use crate::runtime::Settings;
use crate::seat::{Seat, Seating};

/// What all the nodes of a run share.
pub(crate) struct RunContext {
    pub(crate) shared: Arc<RunShared>,
    pub(crate) runtime: Arc<Settings>,
    pub(crate) seating: Arc<Seating>,
    pub(crate) models: Arc<Models>,
    pub(crate) cache: Option<Arc<Scope>>,
    /// The host's own limit on turns, which caps every session.
    pub(crate) max_turns: Option<u32>,
    /// The form that the host asked for, of the root's answer or of its own children's.
    pub(crate) shape: Option<Arc<Shape>>,
    pub(crate) faults: Option<Injector>,
    pub(crate) records: Mutex<Records>,
}

/// The makings of the report.
#[derive(Default)]
pub(crate) struct Records {
    /// In the order that they started; each is filled when it ends.
    pub(crate) sessions: Vec<Option<SessionReport>>,
    /// In the order that they started. One that turned out to have touched nothing is `None`.
    pub(crate) writes: Vec<Option<Write>>,
    pub(crate) delegated: Vec<Result<Output, Refusal>>,
}

/// One node, as its flights see it.
pub(crate) struct Context {
    pub(crate) desk: Desk,
    pub(crate) seat: Arc<Seat>,
    pub(crate) run: Arc<RunContext>,
    pub(crate) actor: ActorRef<NodeMessage>,
    /// The child nodes that have not yet terminated.
    pub(crate) children: AtomicUsize,
    pub(crate) tally: Mutex<Tally>,
}

/// What a node's subtree has done.
#[derive(Default)]
pub(crate) struct Tally {
    /// The bills of the descendants that have ended.
    pub(crate) below: Usage,
    /// Indices into [`Records::writes`].
    pub(crate) writes: Vec<usize>,
    pub(crate) reuse: Reuse,
}

impl Tally {
    pub(crate) fn limit_reuse(&mut self, reuse: Reuse) {
        self.reuse = self.reuse.min(reuse);
    }
}

impl RunContext {
    /// A sentence that names these writes, to follow an error. Empty if there are none.
    pub(crate) fn describe_writes(&self, writes: &[usize]) -> String {
        if writes.is_empty() {
            return String::new();
        }
        let records = self.records.lock();
        Write::warning(writes.iter().filter_map(|&write| records.writes.get(write)?.as_ref()).collect())
    }
}

impl Context {
    /// The host answers nobody, so it keeps no share back.
    pub(crate) fn childrens_payer(&self) -> Payer {
        if self.seat.route.is_some() { self.desk.payer.below() } else { self.desk.payer }
    }

    pub(super) fn tell(&self, message: NodeMessage) {
        // A node that has ended has no use for news.
        let _ = self.actor.cast(message);
    }

    pub(super) fn fault_at(&self, checkpoint: Checkpoint) -> Option<Fault> {
        self.run.faults.as_ref()?(&self.desk.caller, checkpoint)
    }
}

impl Node for Context {
    fn desk(&self) -> &Desk {
        &self.desk
    }

    fn call(self: &Arc<Self>, key: CallKey, call: &ToolCall) -> impl Future<Output = Option<ToolResult>> + Send {
        dispatch::call(self, key, call)
    }

    fn ended(&self, ending: Ending) {
        self.tell(NodeMessage::Ended(ending));
    }

    fn quiet(&self) {
        self.tell(NodeMessage::Quiet);
    }

    fn reached(&self, checkpoint: Checkpoint) {
        match self.fault_at(checkpoint) {
            // This runs in the session's handler, so it dies exactly here, and without a panic's noise.
            Some(Fault::KillSession) => std::panic::resume_unwind(Box::new("an injected fault")),
            Some(fault) => self.tell(NodeMessage::Inject(fault)),
            None => {}
        }
    }
}
