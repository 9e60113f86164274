//! One node, as its session and its flights see it.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use depute_actors::budget::Payer;
use depute_actors::fault::{Checkpoint, Fault};
use depute_actors::history::Ending;
use depute_actors::journal::Fact;
use depute_actors::{Desk, Node};
use depute_messages::chat::{ToolCall, ToolResult};
use depute_messages::{Activity, CallKey, Name, PostureVersion, SessionView, Usage};
use parking_lot::Mutex;
use ractor::ActorRef;
use tokio::time::Instant;

use super::{NodeMessage, RunContext, dispatch};
use crate::cache::Reuse;
use crate::journal::{Past, Replay};
use crate::seat::Seat;
use crate::steering::Brood;

pub(crate) struct Context {
    pub(crate) desk: Desk,
    pub(crate) seat: Arc<Seat>,
    pub(crate) run: Arc<RunContext>,
    pub(crate) actor: ActorRef<NodeMessage>,
    /// The child nodes that have not yet terminated.
    pub(crate) children: AtomicUsize,
    pub(crate) tally: Mutex<Tally>,
    /// The start of its task.
    pub(crate) task: Name,
    pub(super) started: Instant,
    /// Its place in the run's replay, if it is resumed.
    pub(super) past: Option<usize>,
    /// The children that its model, and the host, can name.
    pub(super) broods: [OnceLock<Box<Brood>>; 2],
    pub(super) host_calls: AtomicU32,
}

/// What a node's subtree has done.
#[derive(Default)]
pub(crate) struct Tally {
    /// The bills of the descendants that have ended.
    pub(crate) below: Usage,
    /// Indices into [`Records::writes`].
    pub(crate) writes: Vec<usize>,
    pub(crate) reuse: Reuse,
    /// How many attempts of each call have been taken up from the replay.
    pub(crate) recalled: BTreeMap<CallKey, usize>,
    /// Its own calls that run, or wait for the approver.
    pub(super) doing: BTreeMap<CallKey, Activity>,
}

impl Tally {
    pub(crate) fn limit_reuse(&mut self, reuse: Reuse) {
        self.reuse = self.reuse.min(reuse);
    }
}

impl Context {
    /// Whether the host acts here, and no model.
    pub(crate) fn is_host(&self) -> bool {
        self.desk.caller.posture().is_empty()
    }

    /// That of its posture.
    pub(crate) fn version(&self) -> PostureVersion {
        self.seat.route.as_ref().map(|route| route.version).unwrap_or_default()
    }

    /// The host answers nobody, so it keeps no share back.
    pub(crate) fn childrens_payer(&self) -> Payer {
        if self.is_host() { self.desk.payer } else { self.desk.payer.below() }
    }

    /// What it did before it was resumed.
    pub(crate) fn past(&self) -> Option<(&Replay, &Past)> {
        let replay = self.run.replay.as_deref()?;
        Some((replay, &replay.sessions[self.past?]))
    }

    /// How long it has run, in all its lives.
    pub(super) fn elapsed(&self) -> Duration {
        self.started.elapsed() + self.past().map(|(replay, past)| replay.time_of(past)).unwrap_or_default()
    }

    /// Notes that the host cancels it, ahead of an ending that may be a grace period away.
    pub(crate) fn record_cancel(&self) {
        // A job is not its worker's to end for good.
        if !self.desk.caller.is_stopping() && self.run.job.is_none() {
            self.desk.record(|| Fact::Stopped);
        }
    }

    pub(crate) fn view(&self) -> SessionView {
        let (activity, bill) = (self.desk.activity.lock().clone(), self.desk.meter.lock().settled);
        SessionView::live(&self.desk.caller, self.task.clone(), activity, bill, self.elapsed())
    }

    /// The children of whoever makes the call `key`: the host, or the model.
    pub(crate) fn brood(&self, key: CallKey) -> &Brood {
        self.broods[usize::from(key.turn == CallKey::HOST)].get_or_init(Box::default)
    }

    /// Whether its model can name its children.
    pub(crate) fn steers(&self) -> bool {
        self.seat.route.as_ref().is_some_and(|route| route.posture.background_children)
    }

    pub(crate) fn next_host_key(&self) -> CallKey {
        CallKey { turn: CallKey::HOST, index: self.host_calls.fetch_add(1, Relaxed) }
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

    fn running(&self) -> usize {
        self.broods[0].get().map_or(0, |brood| brood.running())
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
