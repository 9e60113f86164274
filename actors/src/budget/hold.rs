//! The guard of one request's hold.

use std::sync::atomic::Ordering::Relaxed;

use depute_messages::{SessionId, Usage};

use super::actor::BudgetMessage;
use super::ledger::Ask;
use super::terms::{Amount, Denial, Payer, Spender, Ticket, Verdict, Want};
use crate::Desk;
use crate::journal::{Fact, Scribe};
use crate::meter::Reported;

/// A place in line, and then a hold. However it is dropped, the ledger and the meter agree: a
/// request that waits is withdrawn, one that was never sent is free, and one that was sent and
/// not settled is charged an estimate.
pub(crate) struct Hold<'a> {
    desk: &'a Desk,
    /// Kept from one try to the next, so that counting the input does not lose the place.
    ticket: Ticket,
    on_ledger: bool,
    on_account: Option<Ticket>,
    in_journal: bool,
}

impl<'a> Hold<'a> {
    pub(crate) fn new(desk: &'a Desk) -> Self {
        let ticket = desk.run.treasury.tickets.fetch_add(1, Relaxed);
        Self { desk, ticket, on_ledger: false, on_account: None, in_journal: false }
    }

    /// Waits until the journal has the hold, which a crash then turns into a bill.
    pub(crate) async fn store(&mut self, journal: &dyn Scribe, held: Fact) {
        self.in_journal = true;
        journal.record(self.desk.caller.session(), held);
        journal.stored().await;
    }

    /// Waits for a hold for the desk's own session.
    pub(crate) fn reserve(&mut self, want: Want) -> impl Future<Output = Verdict> {
        self.reserve_for(want, self.desk.payer, self.desk.caller.session())
    }

    /// Waits for a hold on the run's ledger and then on the host's account. The order is the same
    /// for all, so whoever blocks a request at the account needs nothing more, and will settle.
    pub(super) async fn reserve_for(&mut self, want: Want, payer: Payer, session: SessionId) -> Verdict {
        let (treasury, ticket) = (&self.desk.run.treasury, self.ticket);
        self.on_ledger = true;
        let verdict = treasury
            .ask(|waiter| BudgetMessage::Reserve(ticket, Ask { payer, want, spare: Amount::default() }, waiter));
        let mut verdict = verdict.await.unwrap_or(Err(Denial::LedgerLost));
        if let (Ok(output), Some((account, reach))) = (verdict, &treasury.account) {
            let kept = |reach| treasury.share.kept(reach, payer.level);
            let spare = Amount { tokens: kept(reach.tokens), micros: kept(reach.micros) };
            let _turn = Box::pin(treasury.turnstile.lock()).await;
            let spender = Spender { session, level: payer.level, spare };
            let (ticket, answer) = account.reserve(Want { output, ..want }, spender);
            self.on_account = Some(ticket);
            verdict = answer.await;
        }
        if verdict.is_err() {
            self.settle(Reported::default());
        }
        verdict
    }

    /// Bills the request that the meter has open, if any, and releases the rest of the hold.
    pub(crate) fn settle(&mut self, reported: Reported) -> Usage {
        if !self.on_ledger {
            return Usage::default();
        }
        let bill = self.desk.meter.lock().close(reported);
        if std::mem::take(&mut self.in_journal) {
            self.desk.record(|| Fact::Billed(bill));
        }
        self.release(&bill);
        bill
    }

    /// Books `bill` in place of the hold.
    pub(super) fn release(&mut self, bill: &Usage) {
        self.on_ledger = false;
        let treasury = &self.desk.run.treasury;
        let _ = treasury.actor.cast(BudgetMessage::Settle(self.ticket, bill.into()));
        if let (Some(ticket), Some((account, _))) = (self.on_account.take(), &treasury.account) {
            account.settle(ticket, bill.into());
        }
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.settle(Reported::default());
    }
}
