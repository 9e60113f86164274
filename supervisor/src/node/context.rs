//! What a node's flights work with: the node's own context, and its run's.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use depute_actors::budget::Payer;
use depute_actors::fault::{Checkpoint, Fault, Injector};
use depute_actors::history::Ending;
use depute_actors::journal::Fact;
use depute_actors::session::Shape;
use depute_actors::{Desk, Node, RunShared, contain};
use depute_messages::chat::{ToolCall, ToolResult};
use depute_messages::hook::Veto;
use depute_messages::output::Output;
use depute_messages::{
    Activity, Approval, Budget, CallKey, Caller, CapabilitySet, Name, PostureVersion, Refusal, Report, SessionId,
    SessionReport, SessionView, Usage, Write,
};
use parking_lot::Mutex;
use ractor::ActorRef;
use tokio::time::Instant;

use super::{NodeMessage, dispatch};
use crate::cache::{Reuse, Scope};
use crate::catalog::Route;
use crate::journal::{Past, Replay, check_posture};
use crate::models::Models;
use crate::remote::Job;
use crate::runtime::Settings;
use crate::seat::{Seat, Seating};
use crate::steering::Brood;

/// What all the nodes of a run share.
pub(crate) struct RunContext {
    pub(crate) shared: Arc<RunShared>,
    pub(crate) runtime: Arc<Settings>,
    pub(crate) seating: Arc<Seating>,
    pub(crate) models: Arc<Models>,
    pub(crate) cache: Option<Arc<Scope>>,
    pub(crate) limits: Budget,
    /// The host's own limit on turns, which caps every session.
    pub(crate) max_turns: Option<u32>,
    /// The form that the host asked for, of the root's answer or of its own children's.
    pub(crate) shape: Option<Arc<Shape>>,
    pub(crate) faults: Option<Injector>,
    pub(crate) records: Mutex<Records>,
    pub(crate) recorded_postures: Mutex<BTreeSet<Name>>,
    /// What the run did before it was resumed.
    pub(crate) replay: Option<Box<Replay>>,
    /// What it held then, and the host still has but no longer gives it.
    pub(crate) withheld: CapabilitySet,
    /// What it is a job of, on a worker.
    pub(crate) job: Option<Box<Job>>,
}

/// The makings of the report.
#[derive(Default)]
pub(crate) struct Records {
    /// In the order that they started.
    pub(crate) sessions: Vec<Line>,
    /// In the order that they started. One that turned out to have touched nothing is `None`.
    pub(crate) writes: Vec<Option<Write>>,
    pub(crate) delegated: Vec<Result<Output, Refusal>>,
    /// The places of the sessions that the host cancelled while they were dormant.
    pub(crate) cancelled: BTreeSet<usize>,
}

/// A node's place in the report.
pub(crate) enum Line {
    /// The host is no session.
    Host,
    Live(SessionId, Weak<Context>),
    /// Unfinished when the run was resumed, and not yet taken up. This is its line if it never is.
    Dormant(SessionReport),
    Ended(SessionReport),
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

impl Records {
    pub(crate) fn into_report(self, root: &Caller, output: Output, usage: Usage) -> Report {
        let mut report = Report::new(root, output, usage);
        let ended = |line| if let Line::Ended(session) | Line::Dormant(session) = line { Some(session) } else { None };
        report.sessions = self.sessions.into_iter().filter_map(ended).collect();
        report.writes = self.writes.into_iter().flatten().collect();
        report.delegated = self.delegated;
        if let [Ok(only)] = report.delegated.as_slice() {
            report.output = only.clone();
        }
        report
    }
}

impl Tally {
    pub(crate) fn limit_reuse(&mut self, reuse: Reuse) {
        self.reuse = self.reuse.min(reuse);
    }
}

impl RunContext {
    /// Puts the posture of `route` into the journal, the first time that the run uses it.
    pub(crate) fn record_posture(&self, session: SessionId, route: &Route) -> Result<(), Refusal> {
        // A child route is part of its parent's posture.
        let Some(journal) = self.shared.journal.as_ref().filter(|_| route.given.is_none()) else { return Ok(()) };
        let mut recorded = self.recorded_postures.lock();
        if !recorded.contains(&route.name) {
            check_posture(&route.posture)?;
            recorded.insert(route.name.clone());
            journal.record(session, Fact::Posture(Box::new(route.posture.clone())));
        }
        Ok(())
    }

    /// The pool to which a child of `route` is sent. A worker runs those of its own pool itself.
    pub(crate) fn pool_of<'a>(&self, route: &'a Route) -> Option<&'a Name> {
        route.posture.pool.as_ref().filter(|&pool| self.job.as_ref().is_none_or(|job| job.pool != *pool))
    }

    /// How long a write that has started may go on after a stop.
    pub(crate) fn grace(&self) -> Duration {
        self.runtime.restart.grace.min(self.job.as_ref().map_or(Duration::MAX, |job| job.grace))
    }

    /// Whether anybody is to be asked about a call that is not read-only.
    pub(crate) fn approves(&self) -> bool {
        self.runtime.approver.is_some() || self.job.as_ref().is_some_and(|job| job.approves)
    }

    /// Asks the runtime's approver about the call `key`, and then, on a worker, the host's.
    pub(crate) async fn approve(&self, approval: &Approval, key: CallKey) -> Result<(), Veto> {
        if let Some(approver) = &self.runtime.approver {
            contain(approver.approve(approval)).await.map_err(|panic| format!("the approver panicked: {panic}"))??;
        }
        match self.job.as_ref().filter(|job| job.approves) {
            Some(job) => job.approve(approval, key).await,
            None => Ok(()),
        }
    }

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
