//! A run's way to its budget actor, and to the host's account behind it.

use std::sync::atomic::AtomicU64;

use depute_messages::{Balance, Budget, Cost, Tokens, Usage};
use ractor::{ActorCell, ActorRef, SpawnErr};
use tokio::sync::{Mutex, oneshot};

use super::actor::{BudgetActor, BudgetMessage, Member, State};
use super::ledger::Ledger;
use super::sharing::Sharing;
use super::terms::{Amount, Backer, Child, Limit, Payer, Reading, Share};
use crate::spawn::spawn_now;

/// An account that a run draws on, with its balance when the run started.
pub struct Backing(pub Box<dyn Backer>, pub Balance);

/// All that a run's sessions share of its budget.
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
    pub fn open(
        limits: &Budget,
        share: Share,
        spent: &Usage,
        account: Option<Backing>,
        mut sharing: Sharing,
    ) -> Result<Self, SpawnErr> {
        // Parents keep their share of what the run could spend, and not of the whole account.
        let account = account.map(|Backing(account, balance)| {
            let mut left = Budget::new();
            (left.tokens, left.cost) = (balance.tokens_left, balance.cost_left);
            let Budget { tokens, cost, .. } = left.within(*limits);
            let reach = Amount { tokens: tokens.map_or(0, Tokens::get), micros: cost.map_or(0, Cost::micros) };
            sharing.backer = Some((Amount::left_of(&balance), reach));
            (account, reach)
        });
        let actor = spawn_now(BudgetActor, State::new(Ledger::after(limits, share, spent, sharing)), None)?;
        Ok(Self { actor, tickets: AtomicU64::new(0), account, queue: Mutex::new(()), share })
    }

    /// The actor, to supervise it.
    pub fn cell(&self) -> &ActorCell {
        &self.actor
    }

    /// Takes one delegation, if there is one, and books the child. `None` if the actor is dead.
    pub async fn delegate(&self, parent: Payer, child: Box<Child>) -> Option<Option<Member>> {
        let child = self.ask(|reply| BudgetMessage::Join(parent, child, true, reply)).await.ok()?;
        let is_granted = child.is_some() && self.delegate_at_account().await;
        Some(child.filter(|_| is_granted))
    }

    /// Takes one delegation for a child that a worker books. `None` if the actor is dead.
    pub async fn delegate_on_worker(&self, payer: Payer) -> Option<bool> {
        Some(self.ask(|reply| BudgetMessage::Delegate(payer, reply)).await.ok()? && self.delegate_at_account().await)
    }

    /// The account is asked last: its counts never come back, so the run has no more use for the one that it took.
    async fn delegate_at_account(&self) -> bool {
        let Some((account, _)) = &self.account else { return true };
        account.delegate().await
    }

    /// Books a child that was counted before a resume. `None` if the actor is dead.
    pub async fn reopen(&self, parent: Payer, child: Box<Child>) -> Option<Member> {
        self.ask(|reply| BudgetMessage::Join(parent, child, false, reply)).await.ok()?
    }

    /// Keeps back from the descendants of `payer` what it needs for `reading`.
    pub fn keep(&self, payer: Payer, reading: Reading) {
        let _ = self.actor.cast(BudgetMessage::Keep(payer, reading));
    }

    /// What settled spending leaves for `payer`, which its siblings may be about to spend too.
    pub async fn room(&self, payer: Payer) -> Amount {
        self.ask(|reply| BudgetMessage::Room(payer, reply)).await.unwrap_or(Amount::UNLIMITED)
    }

    /// Whether it is the run that leaves `payer` the least of `limit`, and no child's own budget.
    pub async fn is_run_tightest(&self, payer: Payer, limit: Limit) -> bool {
        self.ask(|reply| BudgetMessage::IsRunTightest(payer, limit, reply)).await.unwrap_or(false)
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
