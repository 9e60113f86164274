//! What all the nodes of a run share. A handle keeps it after the run has ended, so it holds no host data.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Weak};
use std::time::Duration;

use depute_actors::fault::Injector;
use depute_actors::node::RunShared;
use depute_actors::state::{Fact, SessionState, Step, Transaction, TreeState, check_nesting};
use depute_messages::inbox::ItemKind;
use depute_messages::output::{Output, Status};
use depute_messages::posture::Fields;
use depute_messages::shape::Shape;
use depute_messages::{Activity, CapabilitySet, Delegation, LongWork, Name, Refusal, SessionId, SessionView, Stop};
use parking_lot::Mutex;

use super::cache::Scope;
use super::children::InProgress;
use super::node::Node;
use super::{JobOwner, Settings};
use crate::catalog::{Models, Resolver, Route};

const IDLE_POLL: Duration = Duration::from_millis(20);

pub(crate) struct RunContext {
    pub(crate) shared: Arc<RunShared>,
    pub(crate) settings: Arc<Settings>,
    pub(crate) resolver: Arc<Resolver>,
    pub(crate) models: Arc<Models>,
    pub(crate) cache: Option<Arc<Scope>>,
    /// The host's own limit on turns, which caps every session.
    pub(crate) max_turns: Option<u32>,
    /// What applies where a posture does not say.
    pub(crate) long_work: LongWork,
    /// The form that the host asked for, of the root's answer or of its own children's.
    pub(crate) shape: Option<Arc<Shape>>,
    pub(crate) faults: Option<Injector>,
    /// What the run held before it was resumed, and the host still has but no longer gives it.
    pub(crate) withheld: CapabilitySet,
    /// Whether its journal gets each posture that it uses. That of a map would else have a copy for each item.
    pub(crate) keeps_postures: bool,
    /// Whose job it is, on a worker.
    pub(crate) owner: Option<Box<dyn JobOwner>>,
    /// The nodes that have started and not ended, by their index in the run's state.
    pub(crate) nodes: Mutex<HashMap<usize, Weak<Node>>>,
    /// The delegations that the host has in progress through a handle.
    pub(crate) hosts_children: InProgress,
}

/// Refuses a delegation that a journal could not read back.
pub(crate) fn check_context(delegation: &Delegation) -> Result<(), Refusal> {
    delegation.task.context.iter().try_for_each(|context| check_nesting("the `context`", context))
}

/// Refuses a posture that a journal could not read back.
pub(crate) fn check_posture(posture: &Fields) -> Result<(), Refusal> {
    check_nesting(&format!("the posture `{}`", posture.name), &serde_json::to_value(posture).unwrap_or_default())
}

impl RunContext {
    /// Locks the run's state.
    pub(crate) fn state(&self) -> Transaction<'_> {
        self.shared.recorder.lock()
    }

    pub(crate) fn has_journal(&self) -> bool {
        self.shared.recorder.sink.is_some()
    }

    /// Puts the posture of `route` into the journal, the first time that the run uses it.
    pub(crate) fn record_posture(&self, session: SessionId, route: &Route) -> Result<(), Refusal> {
        // A child route is part of its parent's posture.
        let state = (self.has_journal() && self.keeps_postures && route.given.is_none()).then(|| self.state());
        if let Some(mut state) = state.filter(|state| !state.postures.contains_key(&route.name)) {
            check_posture(&route.posture)?;
            state.record(session, Fact::Posture(Box::new(route.posture.clone())));
        }
        Ok(())
    }

    /// Ends the sessions at `indices` that have not ended, the last first, since no node will take them up.
    pub(crate) fn end_unfinished(&self, indices: &[usize], status: Status, set_aside: bool) -> Vec<Output> {
        let (mut state, mut outputs) = (self.state(), Vec::new());
        for &index in indices.iter().rev() {
            if state.sessions[index].ended.is_none() {
                let mut output = state.output(index);
                output.status = status;
                state.record_ending(output.session, Fact::Ended(Box::new(output.clone())), set_aside);
                outputs.push(output);
            }
        }
        outputs
    }

    /// The pool to which a child of `route` is sent. A worker runs those of its own pool itself.
    pub(crate) fn pool_of<'a>(&self, route: &'a Route) -> Option<&'a Name> {
        route.posture.pool.as_ref().filter(|&pool| self.owner.as_ref().is_none_or(|owner| owner.pool() != pool))
    }

    /// How long a write that has started may go on after a stop.
    pub(crate) fn grace(&self) -> Duration {
        self.settings.restart.grace.min(self.owner.as_ref().map_or(Duration::MAX, |owner| owner.grace()))
    }

    /// Whether anybody is to be asked about a call that is not read-only.
    pub(crate) fn approves(&self) -> bool {
        self.settings.approver.is_some()
            || self.owner.as_ref().map_or(self.shared.pausing.kinds.contains(&ItemKind::Approval), |it| it.approves())
    }

    /// The rules for the calls that the run's host has approved beforehand. The host of a job is its owner's.
    pub(crate) fn approved_by_host(&self) -> &BTreeSet<Name> {
        self.owner.as_ref().map_or(&self.resolver.catalog.approved, |owner| owner.approved())
    }

    pub(crate) fn node(&self, index: usize) -> Option<Arc<Node>> {
        self.nodes.lock().get(&index)?.upgrade()
    }

    /// Completes once the run has ended, or has nothing in flight and is not about to end.
    pub(crate) async fn until_idle(&self) {
        let is_busy = |state: &TreeState| {
            let is_ending = !state.is_host(0) && matches!(state.sessions[0].progress().log.next_step(), Step::End(_));
            state.sessions[0].ended.is_none() && (is_ending || state.sessions.iter().any(SessionState::is_busy))
        };
        // It has to be idle twice running, since a reply is recorded a moment after its bill.
        let mut idle = 0;
        while idle < 2 {
            tokio::time::sleep(IDLE_POLL).await;
            idle = if is_busy(&self.state()) { 0 } else { idle + 1 };
        }
    }

    /// Cancels any one session, and returns whether it had yet to end. One that waits to be resumed stops when it is.
    pub(crate) fn cancel_session(&self, session: SessionId, is_run_stopping: bool) -> bool {
        let mut state = self.state();
        let is_ours = |&index: &usize| {
            !state.is_host(index) && !state.is_over(index) && state.job_of(index).is_none_or(|job| job == index)
        };
        let Some(index) = state.index_of(session).filter(is_ours) else { return false };
        // Recorded before the node is looked for, since a node that starts registers first and then reads this.
        if !is_run_stopping {
            state.record(session, Fact::Stopped);
        }
        drop(state);
        self.node(index).inspect(|node| node.address().stop(Stop::Cancelled));
        true
    }

    /// Every session that has started, parents first. A job in a pool is one session until it ends.
    pub(crate) fn snapshot(&self) -> Vec<SessionView> {
        let (state, now) = (self.state(), self.shared.recorder.clock.now());
        let view = |index: usize| {
            let (session, job) = (&state.sessions[index], state.job_of(index));
            let mut view = SessionView::from(&state.line(index, state.blank_output(index, Status::Cancelled)));
            if let Some(ended) = &session.ended {
                (view.activity, view.elapsed) = (Activity::Ended(ended.status), ended.elapsed);
            } else if !state.is_over(index) {
                view.activity = Activity::Queued;
                if let Some(node) = self.node(index) {
                    view.activity = node.awaited_approval().map_or_else(|| session.activity(), Activity::Approval);
                    view.progress = session.tool_progress().filter(|_| matches!(view.activity, Activity::Calling(_)));
                    view.waits_for = node.context.waits_for.lock().filter(|_| view.activity == Activity::Queued);
                }
                view.elapsed = Duration::from_millis(now - session.started);
                let own = if job.is_some() { state.subtree(index) } else { vec![index] };
                let settled = |it: &SessionState| it.own.since(it.progress().unsettled.unwrap_or_default());
                view.usage = own.iter().map(|&it| settled(&state.sessions[it])).sum();
            }
            view
        };
        let is_shown =
            |&index: &usize| state.sessions[0].ended.is_none() && state.job_of(index).is_none_or(|job| job == index);
        state.listed().filter(is_shown).map(view).collect()
    }
}
