//! The node actor.
//!
//! It supervises its session, its history, its child nodes and, at the root, the budget actor. It
//! accepts its session's ending and orders to stop, and runs no user code, so it does not crash.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use depute_actors::fault::Fault;
use depute_actors::history::{History, HistoryActor, HistoryMessage};
use depute_actors::node::{NodeContext, TaskGuard};
use depute_actors::session::{SessionActor, SessionSetup};
use depute_actors::spawn_now;
use depute_actors::state::{Ending, Fact};
use depute_messages::Stop;
use depute_messages::event::EventKind;
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, SpawnErr, SupervisionEvent};
use tokio::task::AbortHandle;
use tokio::time::Instant;

use super::wind_down::Stopping;
use super::{Body, Exit, Node};
use crate::catalog::Resolved;
use crate::tree::cache::Reuse;
use crate::tree::restart::Crashes;
use crate::tree::{RunContext, batch, children};

/// All that a node starts from, besides its session's state.
pub(crate) struct Start {
    /// With the deadline of its parent.
    pub(crate) context: NodeContext,
    pub(crate) resolved: Arc<Resolved>,
    pub(crate) run: Arc<RunContext>,
    pub(crate) body: Body,
    /// Whether an earlier owner of the run started it.
    pub(crate) is_resumed: bool,
    /// Whether it may be continued, so that its transcript is to be kept once it has ended.
    pub(crate) is_named: bool,
}

/// Starts the root of a run.
pub(crate) fn spawn_root(start: Start, exit: Exit) -> Result<(), SpawnErr> {
    spawn_now(NodeActor, Box::new((start, exit)), None).map(drop)
}

pub(crate) enum NodeMessage {
    /// The session has no next step.
    Ended(Ending),
    /// It or an ancestor has been marked as stopping.
    Stop,
    /// Its parent is winding down, and will say when the grace period is over. So a subtree needs one timer.
    ParentStops,
    /// The grace period is over.
    Overdue,
    /// Its last task has ended.
    Quiet,
    /// Its tasks have had their time.
    GiveUp,
    Inject(Fault),
}

pub(super) struct NodeActor;

pub(super) struct State {
    pub(super) node: Arc<Node>,
    /// When it started in this process, and how long it had run before.
    pub(super) started: (Instant, Duration),
    max_turns: u32,
    pub(super) is_named: bool,
    pub(super) session: Option<ActorCell>,
    crashes: Crashes,
    /// The deadline, then the grace period, and then the wait for tasks that are stuck.
    pub(super) timer: Option<AbortHandle>,
    pub(super) stopping: Stopping,
    pub(super) exit: Option<Exit>,
}

impl Actor for NodeActor {
    type Msg = NodeMessage;
    type State = Box<State>;
    type Arguments = Box<(Start, Exit)>;

    async fn pre_start(
        &self,
        actor: ActorRef<NodeMessage>,
        start: Self::Arguments,
    ) -> Result<Box<State>, ActorProcessingErr> {
        let (Start { mut context, resolved, run, body, is_resumed, is_named }, exit) = *start;
        let (limits, started) = context.read(|session| (session.progress().limits, session.started));
        let (now, used) =
            (Instant::now(), Duration::from_millis(run.shared.recorder.clock.before.saturating_sub(started)));
        let deadline = limits.timeout.and_then(|timeout| now.checked_add(timeout.saturating_sub(used)));
        let deadline = deadline.filter(|&own| context.deadline.is_none_or(|inherited| own < inherited));
        context.deadline = deadline.or(context.deadline);
        context.trace.asked(|| context.read(|session| session.progress().log.opening().to_vec()));

        let max_turns = limits.turns.into_iter().chain(run.max_turns).min().unwrap_or(u32::MAX);
        // The cache's key names the model and the tools, and an earlier owner or a worker had its own.
        let reuse = if is_resumed || matches!(body, Body::Job(_)) { Reuse::Never } else { Reuse::Always }.into();
        let (child_nodes, approvals, places, in_progress) = Default::default();
        let node =
            Arc::new(Node { context, resolved, run, body, actor, child_nodes, reuse, approvals, places, in_progress });
        node.run.nodes.lock().insert(node.context.index, Arc::downgrade(&node));
        if node.context.read(|session| session.is_cancelled) {
            node.context.caller.mark(Stop::Cancelled);
        }
        if let Exit::Host(_) = exit {
            node.run.shared.budget.cell().link(node.actor.get_cell());
        }
        // The background children of a session in a pool are its worker's.
        if is_resumed && !matches!(node.body, Body::Job(_)) {
            children::resume(&node);
        }
        let ((session, crashes, timer, stopping), started, exit) = (Default::default(), (now, used), Some(exit));
        let mut state = Box::new(State { node, started, max_turns, is_named, session, crashes, timer, stopping, exit });
        if let Some(deadline) = deadline {
            state.set_timer(deadline, |node| node.address().stop(Stop::Deadline));
        }
        if state.node.body == Body::Session {
            state.start_session();
        }
        Ok(state)
    }

    /// The node is linked by now, so a stop that this does not see will reach it as a message.
    async fn post_start(&self, _: ActorRef<NodeMessage>, state: &mut Box<State>) -> Result<(), ActorProcessingErr> {
        let (node, is_stopping) = (&state.node, state.node.context.caller.is_stopping());
        match (&node.body, &node.run.settings.pools) {
            (Body::Batch, _) if !is_stopping => batch::launch(node),
            // Even if it is stopping, since the job of a resumed node is running, and must be told.
            (Body::Job(pool), Some(pools)) => {
                TaskGuard::new(node).into_iter().for_each(|guard| pools.launch(guard, pool.clone()))
            }
            _ => {}
        }
        if is_stopping {
            state.receive(NodeMessage::Stop);
        }
        Ok(())
    }

    async fn handle(
        &self,
        _: ActorRef<NodeMessage>,
        message: NodeMessage,
        state: &mut Box<State>,
    ) -> Result<(), ActorProcessingErr> {
        state.receive(message);
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<NodeMessage>,
        event: SupervisionEvent,
        state: &mut Box<State>,
    ) -> Result<(), ActorProcessingErr> {
        match event {
            SupervisionEvent::ActorTerminated(actor, _, _) => state.lost(&actor, || "it was killed".to_owned()),
            SupervisionEvent::ActorFailed(actor, error) => state.lost(&actor, || error.to_string()),
            _ => {}
        }
        Ok(())
    }
}

impl State {
    /// Starts the first session with its history, or the successor of a session that crashed.
    fn start_session(&mut self) {
        let (node, supervisor) = (&self.node, || Some(self.node.actor.get_cell()));
        let Some(model) = node.model().cloned() else { return };
        let (template, summariser) = (node.resolved.template.clone(), node.run.models.summariser().cloned());
        let setup = SessionSetup { node: node.clone(), template, model, summariser, max_turns: self.max_turns };
        let started = spawn_now(SessionActor::default(), setup, supervisor()).and_then(|session| {
            let (cell, context) = (session.get_cell(), &node.context);
            match context.history.get() {
                Some(history) => _ = history.cast(HistoryMessage::Attach(session)),
                None => {
                    let history = History { recorder: context.run.recorder.clone(), index: context.index, session };
                    let history = spawn_now(HistoryActor, history, supervisor())?;
                    // Set before the first step is told, since that step's result must wake the history.
                    let _ = context.history.get_or_init(|| history).cast(HistoryMessage::Advanced);
                }
            }
            Ok(cell)
        });
        match started {
            Ok(session) => self.session = Some(session),
            Err(error) => self.wind_down(Ending::error(format!("the session did not start: {error}")), Stop::Ended),
        }
    }

    fn receive(&mut self, message: NodeMessage) {
        match message {
            NodeMessage::Ended(ending) => self.wind_down(ending, Stop::Ended),
            NodeMessage::Stop => self.stop(Stop::Cancelled),
            NodeMessage::ParentStops => {
                self.stopping.follows = true;
                self.stop(Stop::Cancelled);
            }
            NodeMessage::Overdue => self.overdue(),
            NodeMessage::Quiet => self.stopping.quiet = true,
            NodeMessage::GiveUp => self.give_up(),
            NodeMessage::Inject(Fault::KillSession) => self.session.iter().for_each(ActorCell::kill),
            NodeMessage::Inject(Fault::KillHistory) => {
                self.node.context.history.get().into_iter().for_each(|history| history.kill())
            }
            NodeMessage::Inject(Fault::KillLedger) => self.node.context.run.budget.cell().kill(),
            NodeMessage::Inject(_) => {}
        }
        self.advance();
    }

    /// An actor that this node supervises has terminated.
    fn lost(&mut self, actor: &ActorCell, cause: impl Fn() -> String) {
        if self.session.take_if(|session| session == actor).is_some() {
            if self.stopping.ending.is_none() {
                self.restart(cause());
            }
        } else if self.node.context.history.get().is_some_and(|history| history.get_id() == actor.get_id()) {
            // A session whose history has died is not continued either.
            self.is_named = false;
            self.wind_down(Ending::error(format!("the session's history died: {}", cause())), Stop::Ended);
        } else if self.node.run.shared.budget.cell() == actor {
            self.stop(Stop::LedgerLost);
        } else if actor.is_message_type_of::<NodeMessage>() == Some(true) {
            self.node.child_nodes.fetch_sub(1, SeqCst);
        }
        self.advance();
    }

    fn restart(&mut self, cause: String) {
        let context = &self.node.context;
        if !self.crashes.allow_restart(&self.node.run.settings.restart, context.progress()) {
            return self.wind_down(Ending::error(format!("the session kept crashing: {cause}")), Stop::Ended);
        }
        context.trace.restarted(context.caller.session(), &cause);
        context.record(Fact::Restarted(cause.clone()));
        context.emit(context.origin, || EventKind::session_restart(context.read(|session| session.restarts), cause));
        self.start_session();
    }
}
