//! The node actor.
//!
//! It supervises its session, its history, its child nodes and, at the root, the budget actor. It
//! accepts its session's ending and orders to stop, and runs no user code, so it does not crash.
//! It winds down leaves first, and concludes exactly once, even if it is dropped with its task.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use depute_actors::fault::Fault;
use depute_actors::history::{Ending, HistoryMessage, Keepsake};
use depute_actors::journal::Fact;
use depute_actors::session::{Assignment, SessionActor};
use depute_actors::spawn_now;
use depute_messages::Stop;
use depute_messages::event::EventKind;
use depute_messages::output::Status;
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep_until};

use super::birth::{self, Mission, Newborn};
use super::exit::Epitaph;
use super::{Context, Exit, Start, host};
use crate::restart::Crashes;
use crate::{remote, steering};

/// How long past the grace period a node waits for a flight. Only code that blocks an async thread takes so long.
const LAST_CALL: Duration = Duration::from_secs(1);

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
    node: Arc<Context>,
    max_turns: u32,
    line: usize,
    keepsake: Option<Keepsake>,
    /// The workers that are alive.
    session: Option<ActorCell>,
    history: Option<ActorRef<HistoryMessage>>,
    budget: Option<ActorCell>,
    /// Until the node has started.
    mission: Option<Mission>,
    crashes: Crashes,
    /// The deadline, then the grace period, and then the last call.
    timer: Option<AbortHandle>,
    /// Set once, when it starts to wind down.
    ending: Option<Ending>,
    wound_down: Instant,
    /// Whether its ending is only for now.
    set_aside: bool,
    /// Whether its parent times the grace period.
    follows: bool,
    quiet: bool,
    exit: Option<Exit>,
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
        State::start(myself, *start)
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
    fn start(myself: ActorRef<NodeMessage>, start: Start) -> Result<Box<Self>, ActorProcessingErr> {
        let Newborn { node, history, mission, line, max_turns, own_deadline, keepsake, exit } =
            birth::of(myself, start)?;
        let mut budget = None;
        if let Exit::Host(delivery) = &exit {
            budget.insert(node.desk.run.treasury.cell().clone()).link(node.actor.get_cell());
            delivery.root_is(&node);
        }
        let mut state = Box::new(Self {
            crashes: Crashes::after(node.past().map_or(0, |(_, past)| past.restarts)),
            wound_down: node.started,
            node,
            max_turns,
            line,
            keepsake,
            session: None,
            history,
            budget,
            mission,
            timer: None,
            ending: None,
            set_aside: false,
            follows: false,
            quiet: false,
            exit: Some(exit),
        });
        // The background children of a session in a pool are its worker's.
        if !matches!(state.mission, Some(Mission::Remote(_))) {
            steering::recall(&state.node);
        }
        if let Some(deadline) = own_deadline {
            state.set_timer(deadline, |node| super::stop(&node.desk.caller, Some(&node.actor), Stop::Deadline));
        }
        state.start_session();
        Ok(state)
    }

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
            NodeMessage::Overdue => {
                self.tell_children(|| NodeMessage::Overdue);
                if !self.quiet {
                    // A flight may be waiting for the word of a worker.
                    let lease = self.node.run.runtime.pools.as_ref().map(|pools| pools.lease).unwrap_or_default();
                    self.after_grace(LAST_CALL + lease, |node| node.tell(NodeMessage::GiveUp));
                }
            }
            NodeMessage::Quiet => self.quiet = true,
            NodeMessage::GiveUp => {
                // The session may be what is blocked. It is killed with the node.
                self.quiet = true;
                self.session
                    .take()
                    .inspect(|session| session.unlink(self.node.actor.get_cell()))
                    .inspect(ActorCell::kill);
            }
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

    /// Winds down for the cause that is marked along its ancestry, or else for `cause`.
    fn stop(&mut self, cause: Stop) {
        if self.ending.is_some() {
            return;
        }
        let cause = self.node.desk.caller.stop_cause().unwrap_or(cause);
        let (status, why) = match cause {
            Stop::Cancelled => (Status::Cancelled, "it was cancelled"),
            Stop::Deadline => (Status::Timeout, "the deadline passed"),
            Stop::Ended => (Status::Cancelled, "a session above it ended"),
            Stop::LedgerLost => (Status::Error, "the run's budget actor died, so nothing more can be paid for"),
            Stop::Suspended => (Status::Cancelled, "it was suspended"),
            Stop::JournalLost => (Status::Error, "the run stopped before its next effect"),
            Stop::Orphaned => (Status::Error, "its worker lost touch with the parent, and stopped"),
        };
        self.set_aside = matches!(cause, Stop::Suspended | Stop::JournalLost);
        self.wind_down(Ending::Short(status, why.to_owned()), cause);
    }

    fn wind_down(&mut self, ending: Ending, cause: Stop) {
        if self.ending.is_some() {
            return;
        }
        self.ending = Some(ending);
        self.quiet = self.node.desk.ground(cause);
        self.session.iter().for_each(|session| session.stop(None));
        self.tell_children(|| NodeMessage::ParentStops);
        self.wound_down = Instant::now();
        if !self.follows && (!self.quiet || self.node.children.load(SeqCst) > 0) {
            self.after_grace(Duration::ZERO, |node| node.tell(NodeMessage::Overdue));
        }
    }

    fn tell_children(&self, message: fn() -> NodeMessage) {
        if self.node.children.load(SeqCst) > 0 {
            // Those that are not nodes refuse the message by its type.
            self.node.actor.get_children().iter().for_each(|child| drop(child.send_message(message())));
        }
    }

    fn after_grace(&mut self, and: Duration, ring: fn(&Context)) {
        if let Some(at) = self.wound_down.checked_add(self.node.run.grace().saturating_add(and)) {
            self.set_timer(at, ring);
        }
    }

    /// The history and the ledger go last, since flights and children report to them until they stop.
    fn advance(&mut self) {
        if !self.quiet || self.node.children.load(SeqCst) > 0 {
            return;
        }
        match (&self.history, &self.keepsake) {
            (Some(history), Some(keepsake)) => _ = history.cast(HistoryMessage::Retire(keepsake.clone())),
            (history, _) => history.iter().for_each(|history| history.stop(None)),
        }
        self.budget.iter().for_each(|budget| budget.stop(None));
        if self.session.is_none() && self.history.is_none() && self.budget.is_none() {
            self.conclude();
            self.node.actor.stop(None);
        }
    }

    fn conclude(&mut self) {
        self.timer.take().inspect(AbortHandle::abort);
        let Some(exit) = self.exit.take() else { return };
        let ending = self.ending.replace(Ending::Answer(String::new()));
        let set_aside = self.set_aside || (ending.is_none() && self.node.desk.run.journal.is_some());
        let ending = ending.unwrap_or_else(|| Ending::error("its node was dropped, as when tokio shuts down"));
        exit.conclude(&self.node, Epitaph { ending, set_aside, restarts: self.crashes.restarts, line: self.line });
    }

    fn set_timer(&mut self, at: Instant, ring: fn(&Context)) {
        let node = self.node.clone();
        let timer = tokio::spawn(async move {
            sleep_until(at).await;
            ring(&node);
        });
        self.timer.replace(timer.abort_handle()).inspect(AbortHandle::abort);
    }
}

impl Drop for State {
    fn drop(&mut self) {
        self.conclude();
    }
}
