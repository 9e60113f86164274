//! What each request of a map's items is held against: the map's budget, and then the host's account.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use depute_actors::budget::{Account, Amount, Backer, Backing, Denial, Spender, Ticket, Verdict, Want};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;

#[derive(Clone)]
pub(super) struct MapBudget(Arc<Inner>);

struct Inner {
    own: Account,
    account: Option<Box<dyn Backer>>,
    /// For each ticket of the map's own that is open, the account's.
    tickets: Mutex<HashMap<Ticket, Option<Ticket>>>,
    /// Lets one request at a time wait at the account, as a run does.
    queue: tokio::sync::Mutex<()>,
    account_ran_out: AtomicBool,
}

impl MapBudget {
    pub(super) fn new(own: Account, account: Option<Box<dyn Backer>>) -> Self {
        let (tickets, queue, account_ran_out) = Default::default();
        Self(Arc::new(Inner { own, account, tickets, queue, account_ran_out }))
    }

    pub(super) fn backing(&self) -> Backing {
        Backing(Box::new(self.clone()), self.0.own.balance())
    }

    /// Whether it was the account that last could not pay, and not the map's own budget.
    pub(super) fn account_ran_out(&self) -> bool {
        self.0.account_ran_out.load(Relaxed)
    }
}

impl Backer for MapBudget {
    fn reserve(&self, want: Want, spender: Spender) -> (Ticket, BoxFuture<'static, Verdict>) {
        let (this, (ticket, verdict)) = (self.0.clone(), self.0.own.reserve(want, spender));
        this.tickets.lock().insert(ticket, None);
        let verdict = async move {
            let output = verdict.await.inspect_err(|_| this.account_ran_out.store(false, Relaxed))?;
            let Some(account) = &this.account else { return Ok(output) };
            let _turn = this.queue.lock().await;
            let verdict = {
                let mut tickets = this.tickets.lock();
                let theirs = tickets.get_mut(&ticket).ok_or(Denial::LedgerLost)?;
                let (given, verdict) =
                    account.reserve(Want { output, min_output: want.min_output.min(output), ..want }, spender);
                *theirs = Some(given);
                verdict
            };
            verdict.await.inspect_err(|_| this.account_ran_out.store(true, Relaxed))
        };
        (ticket, Box::pin(verdict))
    }

    fn settle(&self, ticket: Ticket, spent: Amount) {
        let theirs = self.0.tickets.lock().remove(&ticket).flatten();
        self.0.account.iter().zip(theirs).for_each(|(account, theirs)| account.settle(theirs, spent));
        self.0.own.settle(ticket, spent);
    }

    fn name(&self) -> &'static str {
        "the map's budget"
    }

    fn left(&self) -> Option<Amount> {
        let (own, theirs) = (self.0.own.left()?, self.0.account.as_ref().and_then(|account| account.left()));
        Some(theirs.map_or(own, |theirs| own.least(theirs)))
    }

    fn delegate(&self) -> BoxFuture<'_, bool> {
        Box::pin(async {
            let is_granted = self.0.own.delegate().await;
            match self.0.account.as_ref().filter(|_| is_granted) {
                Some(account) => account.delegate().await,
                None => is_granted,
            }
        })
    }

    fn call_tool(&self) -> BoxFuture<'_, bool> {
        Box::pin(async {
            let is_granted = self.0.own.call_tool().await;
            match self.0.account.as_ref().filter(|_| is_granted) {
                Some(account) => account.call_tool().await,
                None => is_granted,
            }
        })
    }
}
