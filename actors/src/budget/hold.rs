//! The guard of one request's hold.

use std::sync::atomic::Ordering::Relaxed;

use depute_messages::{SessionId, Usage};

use super::actor::BudgetMessage;
use super::client::BudgetClient;
use super::ledger::Ask;
use super::terms::{Amount, Denial, Grant, Hint, Outcome, Payer, Settlement, Shortfall, Spender, Ticket, Want};

/// A place in the ledger's queue, and then a hold. Dropping it books what it has been [charged](Self::charge) and
/// releases the rest, or withdraws a request that still waits.
pub struct Hold<'a> {
    budget: &'a BudgetClient,
    /// Kept from one try to the next, so that counting the input does not lose the place.
    ticket: Ticket,
    on_ledger: bool,
    on_account: Option<Ticket>,
    charge: Settlement,
}

impl<'a> Hold<'a> {
    /// Takes a place, and holds nothing yet.
    pub fn new(budget: &'a BudgetClient) -> Self {
        let ticket = budget.tickets.fetch_add(1, Relaxed);
        Self { budget, ticket, on_ledger: false, on_account: None, charge: Settlement::default() }
    }

    /// Waits for a hold on the run's ledger and then on the host's account. The order is the same
    /// for all, so whoever blocks a request at the account needs nothing more, and will settle.
    pub async fn reserve(&mut self, want: Want, hint: Hint, payer: Payer, session: SessionId) -> Result<Grant, Denial> {
        let (budget, ticket) = (self.budget, self.ticket);
        self.on_ledger = true;
        let verdict = budget.ask(|waiter| {
            let left = budget.account.as_ref().and_then(|(account, _)| account.left());
            BudgetMessage::Reserve(ticket, Ask { payer, want, hint, spare: Amount::default() }, left, waiter)
        });
        let mut verdict = verdict.await.unwrap_or(Err(Denial::LedgerLost));
        if let (Ok(grant), Some((account, reach))) = (verdict, &budget.account) {
            let spare = budget.share.of(*reach, payer.level).most(grant.kept);
            let _turn = Box::pin(budget.queue.lock()).await;
            let want = Want { output: grant.output, min_output: want.min_output.min(grant.output), ..want };
            let (ticket, answer) = account.reserve(want, Spender { session, level: payer.level, spare });
            self.on_account = Some(ticket);
            verdict = answer.await.map(|output| match output < grant.output {
                true => Grant { output, shortfall: Some(Shortfall::Backer(account.name())), ..grant },
                false => grant,
            });
        }
        if verdict.is_err() {
            self.settle();
        }
        verdict
    }

    /// Sets what is booked when it is dropped, and what became of the request.
    pub fn charge(&mut self, bill: &Usage, outcome: Outcome) {
        self.charge = Settlement { spent: bill.into(), outcome };
    }

    fn settle(&mut self) {
        if std::mem::take(&mut self.on_ledger) {
            let _ = self.budget.actor.cast(BudgetMessage::Settle(self.ticket, self.charge));
        }
        if let (Some(ticket), Some((account, _))) = (self.on_account.take(), &self.budget.account) {
            account.settle(ticket, self.charge.spent);
        }
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.settle();
    }
}
