//! The guard of one request's hold.

use std::sync::atomic::Ordering::Relaxed;

use depute_messages::{SessionId, Usage};

use super::actor::{BudgetClient, BudgetMessage};
use super::ledger::Ask;
use super::terms::{Amount, Denial, Payer, Spender, Ticket, Verdict, Want};

/// A place in the ledger's queue, and then a hold. Dropping it books what it has been [charged](Self::charge) and
/// releases the rest, or withdraws a request that still waits.
pub struct Hold<'a> {
    budget: &'a BudgetClient,
    /// Kept from one try to the next, so that counting the input does not lose the place.
    ticket: Ticket,
    on_ledger: bool,
    on_account: Option<Ticket>,
    charge: Amount,
}

impl<'a> Hold<'a> {
    /// Takes a place, and holds nothing yet.
    pub fn new(budget: &'a BudgetClient) -> Self {
        let ticket = budget.tickets.fetch_add(1, Relaxed);
        Self { budget, ticket, on_ledger: false, on_account: None, charge: Amount::default() }
    }

    /// Waits for a hold on the run's ledger and then on the host's account. The order is the same
    /// for all, so whoever blocks a request at the account needs nothing more, and will settle.
    pub async fn reserve(&mut self, want: Want, payer: Payer, session: SessionId) -> Verdict {
        let (budget, ticket) = (self.budget, self.ticket);
        self.on_ledger = true;
        let verdict =
            budget.ask(|waiter| BudgetMessage::Reserve(ticket, Ask { payer, want, spare: Amount::default() }, waiter));
        let mut verdict = verdict.await.unwrap_or(Err(Denial::LedgerLost));
        if let (Ok(output), Some((account, reach))) = (verdict, &budget.account) {
            let kept = |reach| budget.share.kept(reach, payer.level);
            let spare = Amount { tokens: kept(reach.tokens), micros: kept(reach.micros) };
            let _turn = Box::pin(budget.queue.lock()).await;
            let (ticket, answer) =
                account.reserve(Want { output, ..want }, Spender { session, level: payer.level, spare });
            self.on_account = Some(ticket);
            verdict = answer.await;
        }
        if verdict.is_err() {
            self.settle();
        }
        verdict
    }

    /// Sets what is booked when it is dropped.
    pub fn charge(&mut self, bill: &Usage) {
        self.charge = bill.into();
    }

    fn settle(&mut self) {
        if std::mem::take(&mut self.on_ledger) {
            let _ = self.budget.actor.cast(BudgetMessage::Settle(self.ticket, self.charge));
        }
        if let (Some(ticket), Some((account, _))) = (self.on_account.take(), &self.budget.account) {
            account.settle(ticket, self.charge);
        }
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.settle();
    }
}
