//! The budget actor.
//!
//! It owns a run's [`Ledger`], and accepts holds, settlements and counts from every session of the
//! run. If it dies, nothing more is granted, and the root node fails the run closed.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use depute_messages::Wait;
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use super::ledger::{Ask, Ledger, Waiter};
use super::terms::{Amount, Child, Denial, Grant, Limit, Payer, Reading, Settlement, Ticket};
use crate::telemetry::Gauge;

/// While requests wait and no session ends, slow sessions give way after this long, and again each time that the
/// wait has doubled. So a few slow ones stall nobody, and if all are slow, few more start.
const FIRST_LAPSE: Duration = Duration::from_millis(500);
const LONG_LAPSE: Duration = Duration::from_secs(60);

pub(super) enum BudgetMessage {
    /// With what the host's account has left, if that is known.
    Reserve(Ticket, Ask, Option<Amount>, oneshot::Sender<Result<Grant, Denial>>),
    Settle(Ticket, Settlement),
    /// With whether it takes a delegation, which a resumed child has taken already.
    Join(Payer, Box<Child>, bool, oneshot::Sender<Option<Member>>),
    Leave(Payer, usize),
    Keep(Payer, Reading),
    Delegate(Payer, oneshot::Sender<bool>),
    CallTool(Payer, oneshot::Sender<bool>),
    Room(Payer, oneshot::Sender<Amount>),
    IsRunTightest(Payer, Limit, oneshot::Sender<bool>),
    Lapse,
}

/// A live session's entry in the ledger. Others leave room for the session until this is dropped.
pub struct Member {
    /// Where its spending is booked.
    pub payer: Payer,
    /// `None` for the root, whose ledger ends with it.
    actor: Option<ActorRef<BudgetMessage>>,
    has_left: AtomicBool,
}

impl Member {
    /// The root of a run.
    pub fn root() -> Self {
        Self { payer: Payer::ROOT, actor: None, has_left: AtomicBool::new(false) }
    }

    /// Tells the ledger that the session has ended, with a result of so many bytes.
    pub fn leave(&self, result_bytes: usize) {
        if let Some(actor) = self.actor.as_ref().filter(|_| !self.has_left.swap(true, Relaxed)) {
            let _ = actor.cast(BudgetMessage::Leave(self.payer, result_bytes));
        }
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.leave(0);
    }
}

/// A request that wants a verdict. It counts as waiting from when it is first queued.
pub(super) struct Asker(oneshot::Sender<Result<Grant, Denial>>, Option<Gauge>);

impl From<oneshot::Sender<Result<Grant, Denial>>> for Asker {
    fn from(reply: oneshot::Sender<Result<Grant, Denial>>) -> Self {
        Self(reply, None)
    }
}

impl Waiter for Asker {
    fn answer(self, verdict: Result<Grant, Denial>) {
        // If nobody listens, the hold's guard has been dropped, and its settlement is on the way.
        let _ = self.0.send(verdict);
    }

    fn queued(&mut self) {
        self.1.get_or_insert_with(|| Gauge::wait(Wait::Budget));
    }
}

pub(super) struct BudgetActor;

pub(super) struct State {
    ledger: Ledger<Asker>,
    lapse: Duration,
    /// The task that sends the next `Lapse`. It ends when this is dropped.
    timer: Option<JoinSet<()>>,
}

impl Actor for BudgetActor {
    type Msg = BudgetMessage;
    type State = Box<State>;
    type Arguments = Box<State>;

    async fn pre_start(&self, _: ActorRef<Self::Msg>, state: Self::State) -> Result<Self::State, ActorProcessingErr> {
        Ok(state)
    }

    async fn handle(
        &self,
        actor: ActorRef<Self::Msg>,
        message: Self::Msg,
        state: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        state.receive(&actor, message);
        if state.ledger.waiting > 0 && state.timer.is_none() {
            let lapse = state.lapse;
            state.timer.insert(JoinSet::new()).spawn(async move {
                tokio::time::sleep(lapse).await;
                let _ = actor.cast(BudgetMessage::Lapse);
            });
        }
        Ok(())
    }
}

impl State {
    pub(super) fn new(ledger: Ledger<Asker>) -> Box<Self> {
        Box::new(Self { ledger, lapse: FIRST_LAPSE, timer: None })
    }

    fn receive(&mut self, actor: &ActorRef<BudgetMessage>, message: BudgetMessage) {
        let ledger = &mut self.ledger;
        match message {
            BudgetMessage::Reserve(ticket, ask, left, waiter) => {
                if let (Some((known, _)), Some(left)) = (&mut ledger.sharing.backer, left) {
                    *known = left;
                }
                ledger.reserve(ticket, ask, waiter.into());
            }
            BudgetMessage::Settle(ticket, settlement) => ledger.settle(ticket, settlement),
            BudgetMessage::Join(parent, child, is_new, reply) => {
                let payer = (!is_new || ledger.delegate(parent)).then(|| ledger.join(parent, &child));
                let _ =
                    reply.send(payer.map(|payer| Member { payer, actor: Some(actor.clone()), has_left: false.into() }));
            }
            BudgetMessage::Leave(payer, result_bytes) => {
                ledger.leave(payer, result_bytes);
                if std::mem::replace(&mut self.lapse, FIRST_LAPSE) > FIRST_LAPSE {
                    self.timer = None;
                }
            }
            BudgetMessage::Keep(payer, reading) => ledger.keep(payer, reading),
            BudgetMessage::Delegate(payer, reply) => drop(reply.send(ledger.delegate(payer))),
            BudgetMessage::CallTool(payer, reply) => drop(reply.send(ledger.call_tool(payer))),
            BudgetMessage::Room(payer, reply) => drop(reply.send(ledger.least_room(payer))),
            BudgetMessage::IsRunTightest(payer, limit, reply) => drop(reply.send(ledger.is_run_tightest(payer, limit))),
            BudgetMessage::Lapse => {
                self.timer = None;
                if ledger.waiting > 0 {
                    ledger.lapse(self.lapse >= LONG_LAPSE);
                    self.lapse = self.lapse.saturating_mul(2);
                }
            }
        }
    }
}
