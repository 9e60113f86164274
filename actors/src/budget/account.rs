//! An allowance that many runs draw on.

use std::fmt;
use std::future::ready;
use std::sync::Arc;

use depute_messages::{Balance, Budget, Cost, Tokens, Usage};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::actor::Asker;
use super::ledger::{Ask, Ledger};
use super::sharing::Sharing;
use super::terms::{Amount, Backer, Denial, Hint, Payer, Settlement, Share, Spender, Ticket, Verdict, Want};

/// An allowance of tokens or money that many runs draw on, such as a tenant's. Clones share it.
///
/// Every request is held against it as well as against its run's budget, so its ceiling holds
/// however many runs race, even those of different runtimes.
#[derive(Clone)]
pub struct Account(Arc<Mutex<Books>>);

struct Books {
    ledger: Ledger<Asker>,
    tickets: Ticket,
}

impl Account {
    /// An allowance of tokens.
    pub fn with_tokens(tokens: impl Into<Tokens>) -> Self {
        Self::with_limits(Budget::new().tokens(tokens))
    }

    /// An allowance of money. A model with no price cannot draw on it.
    pub fn with_cost(cost: Cost) -> Self {
        Self::with_limits(Budget::new().cost(cost))
    }

    /// An allowance of all that `limits` sets of tokens, money, delegations and tool calls. Turns and time are a run's own.
    pub fn with_limits(limits: Budget) -> Self {
        Self(Arc::new(Mutex::new(Books { ledger: Ledger::new(&limits, Share(0)), tickets: 0 })))
    }

    /// The budget of a map that has `spent` so much.
    #[doc(hidden)]
    pub fn of_map(limits: &Budget, spent: &Usage, is_journalled: bool) -> Self {
        let ledger = Ledger::after(limits, Share(0), spent, Sharing::of_map(is_journalled));
        Self(Arc::new(Mutex::new(Books { ledger, tickets: 0 })))
    }

    /// Adds tokens, which runs in progress can use at once. If tokens had no limit, this is what is left.
    pub fn top_up_tokens(&self, tokens: impl Into<Tokens>) {
        let ledger = &mut self.0.lock().ledger;
        let account = &mut ledger.accounts[0];
        account.tokens = Some(account.tokens.unwrap_or(account.spent.tokens).saturating_add(tokens.into().get()));
        ledger.serve(0);
    }

    /// Adds money, which runs in progress can use at once. If cost had no limit, this is what is left.
    pub fn top_up_cost(&self, cost: Cost) {
        let ledger = &mut self.0.lock().ledger;
        let account = &mut ledger.accounts[0];
        account.micros = Some(account.micros.unwrap_or(account.spent.micros).saturating_add(cost.micros()));
        ledger.serve(0);
    }

    /// What is left, spent and held now.
    pub fn balance(&self) -> Balance {
        let account = &self.0.lock().ledger.accounts[0];
        let limits = (account.tokens.map(Tokens::from), account.micros.map(Cost::from_micros));
        Balance::new(limits.0, limits.1, account.spent.into(), account.held.into())
    }
}

#[doc(hidden)]
impl Backer for Account {
    fn reserve(&self, want: Want, Spender { spare, .. }: Spender) -> (Ticket, BoxFuture<'static, Verdict>) {
        let (waiter, verdict) = oneshot::channel();
        let books = &mut *self.0.lock();
        books.tickets += 1;
        books.ledger.reserve(
            books.tickets,
            Ask { payer: Payer::ROOT, want, hint: Hint::default(), spare },
            waiter.into(),
        );
        let verdict = async { verdict.await.unwrap_or(Err(Denial::LedgerLost)).map(|grant| grant.output) };
        (books.tickets, Box::pin(async { verdict.await.map_err(Denial::by_account) }))
    }

    fn settle(&self, ticket: Ticket, spent: Amount) {
        self.0.lock().ledger.settle(ticket, Settlement { spent, ..Settlement::default() });
    }

    fn left(&self) -> Option<Amount> {
        Some(Amount::left_of(&self.balance()))
    }

    fn delegate(&self) -> BoxFuture<'_, bool> {
        Box::pin(ready(self.0.lock().ledger.delegate(Payer::ROOT)))
    }

    fn call_tool(&self) -> BoxFuture<'_, bool> {
        Box::pin(ready(self.0.lock().ledger.call_tool(Payer::ROOT)))
    }
}

impl fmt::Debug for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Account").field(&self.balance()).finish()
    }
}
