//! The node actor.
//!
//! It supervises its session, its history, its child nodes and, at the root, the budget actor. It
//! accepts its session's ending and orders to stop, and runs no user code, so it does not crash.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use depute_actors::fault::Fault;
use depute_actors::history::{Ending, HistoryMessage, Keepsake};
use depute_actors::journal::Fact;
use depute_actors::session::{Assignment, SessionActor};
use depute_actors::spawn_now;
use depute_messages::Stop;
use depute_messages::event::EventKind;
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::task::AbortHandle;
use tokio::time::Instant;

use super::birth::{self, Mission};
use super::{Context, Exit, Start, host};
use crate::remote;
use crate::restart::Crashes;

pub(crate) enum NodeMessage {
    /// The session has no next step.
    Ended(Ending),
    /// It or an ancestor has been marked as stopping.
    Stop,
    /// Its parent is winding down, and will say when the grace period is over. So a subtree needs one timer.
    ParentStops,
    /// The grace period is over.
    Overdue,
    /// The last flight has landed.
    Quiet,
    /// The flights have had their time.
    GiveUp,
    Inject(Fault),
}

pub(super) struct NodeActor;

pub(super) struct State {
    pub(super) node: Arc<Context>,
    pub(super) max_turns: u32,
    /// Its place among the report's sessions.
    pub(super) line: usize,
    pub(super) keepsake: Option<Keepsake>,
    /// The workers that are alive.
    pub(super) session: Option<ActorCell>,
    pub(super) history: Option<ActorRef<HistoryMessage>>,
    pub(super) budget: Option<ActorCell>,
    /// Until the node has started.
    pub(super) mission: Option<Mission>,
    pub(super) crashes: Crashes,
    /// The deadline, then the grace period, and then the last call.
    pub(super) timer: Option<AbortHandle>,
    /// Set once, when it starts to wind down.
    pub(super) ending: Option<Ending>,
    pub(super) wound_down: Instant,
    /// Whether its ending is only for now.
    pub(super) set_aside: bool,
    /// Whether its parent times the grace period.
    pub(super) follows: bool,
    pub(super) quiet: bool,
    pub(super) exit: Option<Exit>,
}

impl Actor for NodeActor {
    type Msg = NodeMessage;
    type State = Box<State>;
    type Arguments = Box<Start>;

    async fn pre_start(
        &self,
        myself: ActorRef<NodeMessage>,
        start: Box<Start>,
    ) -> Result<Box<State>, ActorProcessingErr> {
        let mut state = birth::of(myself, *start)?;
        state.start_session();
        Ok(state)
    }

    /// The node is linked by now, so a stop that this does not see will reach it as a message.
    async fn post_start(&self, _: ActorRef<NodeMessage>, state: &mut Box<State>) -> Result<(), ActorProcessingErr> {
        let is_stopping = state.node.desk.caller.is_stopping();
        match state.mission.take() {
            Some(Mission::Batch(delegations)) if !is_stopping => host::launch(&state.node, delegations),
            // Even so, since the job of a resumed node is running, and must be told.
            Some(Mission::Remote(errand)) => remote::launch(&state.node, *errand),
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
    /// Starts a session from the history: the first, or the successor of one that crashed.
    fn start_session(&mut self) {
        let node = &self.node;
        let (Some(history), Some(route)) = (&self.history, &node.seat.route) else { return };
        let model = node.run.models.serving(&node.seat.model_of.as_ref().unwrap_or(route).posture).clone();
        let work = Assignment { node: node.clone(), brief: node.seat.brief.clone(), model, max_turns: self.max_turns };
        match spawn_now(SessionActor::default(), work, Some(node.actor.get_cell())) {
            Ok(session) => {
                self.session = Some(session.get_cell());
                let _ = history.cast(HistoryMessage::Attach(session));
            }
            Err(error) => self.wind_down(Ending::error(format!("the session did not start: {error}")), Stop::Ended),
        }
    }

    fn receive(&mut self, message: NodeMessage) {
        match message {
            NodeMessage::Ended(ending) => self.wind_down(ending, Stop::Ended),
            NodeMessage::Stop => self.stop(Stop::Cancelled),
            NodeMessage::ParentStops => {
                self.follows = true;
                self.stop(Stop::Cancelled);
            }
            NodeMessage::Overdue => self.overdue(),
            NodeMessage::Quiet => self.quiet = true,
            NodeMessage::GiveUp => self.give_up(),
            NodeMessage::Inject(Fault::KillSession) => self.session.iter().for_each(ActorCell::kill),
            NodeMessage::Inject(Fault::KillHistory) => self.history.iter().for_each(|history| history.kill()),
            NodeMessage::Inject(Fault::KillLedger) => self.node.desk.run.treasury.cell().kill(),
            NodeMessage::Inject(_) => {}
        }
        self.advance();
    }

    /// An actor that this node supervises has terminated.
    fn lost(&mut self, actor: &ActorCell, cause: impl Fn() -> String) {
        let working = self.ending.is_none();
        if self.session.take_if(|session| session == actor).is_some() {
            if working {
                self.restart(cause());
            }
        } else if self.history.take_if(|history| history.get_id() == actor.get_id()).is_some() {
            if working {
                self.wind_down(Ending::error(format!("the session's history died: {}", cause())), Stop::Ended);
            }
        } else if self.budget.take_if(|budget| budget == actor).is_some() {
            self.stop(Stop::LedgerLost);
        } else if actor.is_message_type_of::<NodeMessage>() == Some(true) {
            self.node.children.fetch_sub(1, SeqCst);
        }
        self.advance();
    }

    fn restart(&mut self, cause: String) {
        let desk = &self.node.desk;
        if !self.crashes.allow_restart(&self.node.run.runtime.restart, desk.progress()) {
            return self.wind_down(Ending::error(format!("the session kept crashing: {cause}")), Stop::Ended);
        }
        desk.trace.restarted(desk.caller.session(), &cause);
        desk.record(|| Fact::Restarted(cause.clone()));
        desk.emit(desk.origin, || EventKind::session_restart(self.crashes.restarts, cause));
        self.start_session();
    }
}
