//! The budget actor.
//!
//! It owns a run's [`Ledger`], and accepts holds, settlements and counts from every session of the
//! run. If it dies, nothing more is granted, and the root node fails the run closed.

use std::sync::atomic::AtomicU64;

use depute_messages::{Balance, Budget, Cost, Tokens, Usage};
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, SpawnErr};
use tokio::sync::{Mutex, oneshot};

use super::ledger::{Ask, Ledger, Waiter};
use super::terms::{Amount, Backer, Payer, Share, Ticket, Verdict};
use crate::spawn::spawn_now;
use crate::state::Wait;
use crate::telemetry::Gauge;

pub(super) enum BudgetMessage {
    Reserve(Ticket, Ask, oneshot::Sender<Verdict>),
    Settle(Ticket, Amount),
    Delegate(Payer, Budget, oneshot::Sender<Option<Payer>>),
    Reopen(Payer, Box<(Budget, Usage)>, oneshot::Sender<Payer>),
    CallTool(Payer, oneshot::Sender<bool>),
}

/// A request that wants a verdict. It counts as waiting from when it is first queued.
pub(super) struct Asker(oneshot::Sender<Verdict>, Option<Gauge>);

impl From<oneshot::Sender<Verdict>> for Asker {
    fn from(reply: oneshot::Sender<Verdict>) -> Self {
        Self(reply, None)
    }
}

impl Waiter for Asker {
    fn answer(self, verdict: Verdict) {
        // If nobody listens, the hold's guard has been dropped, and its settlement is on the way.
        let _ = self.0.send(verdict);
    }

    fn queued(&mut self) {
        self.1.get_or_insert_with(|| Gauge::wait(Wait::Budget));
    }
}

struct BudgetActor;

impl Actor for BudgetActor {
    type Msg = BudgetMessage;
    type State = Ledger<Asker>;
    type Arguments = Self::State;

    async fn pre_start(&self, _: ActorRef<Self::Msg>, ledger: Self::State) -> Result<Self::State, ActorProcessingErr> {
        Ok(ledger)
    }

    async fn handle(
        &self,
        _: ActorRef<Self::Msg>,
        message: Self::Msg,
        ledger: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            BudgetMessage::Reserve(ticket, ask, waiter) => ledger.reserve(ticket, ask, waiter.into()),
            BudgetMessage::Settle(ticket, spent) => ledger.settle(ticket, spent),
            BudgetMessage::Delegate(payer, limits, reply) => drop(reply.send(ledger.delegate(payer, &limits))),
            BudgetMessage::Reopen(payer, child, reply) => drop(reply.send(ledger.reopen(payer, &child.0, &child.1))),
            BudgetMessage::CallTool(payer, reply) => drop(reply.send(ledger.call_tool(payer))),
        }
        Ok(())
    }
}

/// An account that a run draws on, with its balance when the run started.
pub struct Backing(pub Box<dyn Backer>, pub Balance);

/// A run's way to its budget actor, and to the host's account behind it.
pub struct BudgetClient {
    pub(super) actor: ActorRef<BudgetMessage>,
    pub(super) tickets: AtomicU64,
    /// The account, and how much of it the run could spend when it started.
    pub(super) account: Option<(Box<dyn Backer>, Amount)>,
    /// Lets one request of the run at a time wait at the account, so that runs take turns there.
    pub(super) queue: Mutex<()>,
    pub(super) share: Share,
}

impl BudgetClient {
    /// Starts the budget actor of a run. The root node is to link it.
    pub fn open(limits: &Budget, share: Share, spent: &Usage, account: Option<Backing>) -> Result<Self, SpawnErr> {
        let actor = spawn_now(BudgetActor, Ledger::after(limits, share, spent), None)?;
        // Parents keep their share of what the run could spend, and not of the whole account.
        let reach = |Backing(account, balance)| {
            let mut left = Budget::new();
            (left.tokens, left.cost) = (balance.tokens_left, balance.cost_left);
            let reach = left.within(*limits);
            (
                account,
                Amount { tokens: reach.tokens.map_or(0, Tokens::get), micros: reach.cost.map_or(0, Cost::micros) },
            )
        };
        Ok(Self { actor, tickets: AtomicU64::new(0), account: account.map(reach), queue: Mutex::new(()), share })
    }

    /// The actor, to supervise it.
    pub fn cell(&self) -> &ActorCell {
        &self.actor
    }

    /// Takes one delegation, and opens the child's account. `None` if the actor is dead.
    pub async fn delegate(&self, payer: Payer, limits: Budget) -> Option<Option<Payer>> {
        let child = self.ask(|reply| BudgetMessage::Delegate(payer, limits, reply)).await.ok()?;
        match self.account.as_ref().filter(|_| child.is_some()) {
            // The account is asked last: its counts never come back, so the run has no more use for the one that it took.
            Some((account, _)) => Some(account.delegate().await.then_some(child).flatten()),
            None => Some(child),
        }
    }

    /// Opens the account of a child that was counted before a resume, and `spent` so much. `None` if the actor is dead.
    pub async fn reopen(&self, payer: Payer, limits: Budget, spent: Usage) -> Option<Payer> {
        self.ask(|reply| BudgetMessage::Reopen(payer, Box::new((limits, spent)), reply)).await.ok()
    }

    /// Takes one tool call. `None` if the actor is dead.
    pub async fn call_tool(&self, payer: Payer) -> Option<bool> {
        let fits = self.ask(|reply| BudgetMessage::CallTool(payer, reply)).await.ok()?;
        match self.account.as_ref().filter(|_| fits) {
            Some((account, _)) => Some(account.call_tool().await),
            None => Some(fits),
        }
    }

    pub(super) fn ask<T>(&self, message: impl FnOnce(oneshot::Sender<T>) -> BudgetMessage) -> oneshot::Receiver<T> {
        let (reply, replied) = oneshot::channel();
        // A failed cast drops the sender, which is how the receiver learns of it.
        let _ = self.actor.cast(message(reply));
        replied
    }
}
