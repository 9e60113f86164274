//! An allowance that many runs draw on.

use std::fmt;
use std::sync::Arc;

use depute_messages::{Budget, Cost, Tokens};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::ledger::{Ask, Ledger};
use super::terms::{Amount, Payer, Share, Ticket, Verdict, Want};

/// An allowance of tokens or money that many runs draw on, such as a tenant's. Clones share it.
///
/// Every request is held against it as well as against its run's budget, so its ceiling holds
/// however many runs race, even those of different runtimes.
#[derive(Clone)]
pub struct Account(Arc<Mutex<Books>>);

struct Books {
    ledger: Ledger<oneshot::Sender<Verdict>>,
    tickets: Ticket,
}

/// An [`Account`] at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Balance {
    /// The tokens that are not spent, held ones included; `None` if tokens are not limited.
    pub tokens_left: Option<Tokens>,
    /// The tokens that are spent.
    pub tokens_spent: Tokens,
    /// The tokens that are held for requests in flight.
    pub tokens_held: Tokens,
    /// The money that is not spent, held money included; `None` if cost is not limited.
    pub cost_left: Option<Cost>,
    /// The money that is spent.
    pub cost_spent: Cost,
    /// The money that is held for requests in flight.
    pub cost_held: Cost,
}

impl Account {
    /// An allowance of tokens.
    pub fn with_tokens(tokens: u64) -> Self {
        Self::new(Budget::new().tokens(tokens))
    }

    /// An allowance of money. A model with no price cannot draw on it.
    pub fn with_cost(cost: Cost) -> Self {
        Self::new(Budget::new().cost(cost))
    }

    fn new(limits: Budget) -> Self {
        Self(Arc::new(Mutex::new(Books { ledger: Ledger::new(&limits, Share(0)), tickets: 0 })))
    }

    /// Adds tokens, which runs in progress can use at once. If tokens had no limit, this is what is left.
    pub fn top_up_tokens(&self, tokens: u64) {
        let ledger = &mut self.0.lock().ledger;
        let account = &mut ledger.accounts[0];
        account.tokens = Some(account.tokens.unwrap_or(account.spent.tokens).saturating_add(tokens));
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
        Balance {
            tokens_left: account.tokens.map(|limit| limit.saturating_sub(account.spent.tokens).into()),
            tokens_spent: account.spent.tokens.into(),
            tokens_held: account.held.tokens.into(),
            cost_left: account.micros.map(|limit| Cost::from_micros(limit.saturating_sub(account.spent.micros))),
            cost_spent: Cost::from_micros(account.spent.micros),
            cost_held: Cost::from_micros(account.held.micros),
        }
    }

    /// How much of it a run with these `limits` could spend: the whole of which parents keep their share.
    pub(super) fn reach(&self, limits: &Budget) -> Amount {
        let (balance, mut left) = (self.balance(), Budget::new());
        (left.tokens, left.cost) = (balance.tokens_left, balance.cost_left);
        let reach = left.within(*limits);
        Amount { tokens: reach.tokens.map_or(0, Tokens::get), micros: reach.cost.map_or(0, Cost::micros) }
    }

    pub(super) fn reserve(&self, want: Want, spare: Amount) -> (Ticket, oneshot::Receiver<Verdict>) {
        let (waiter, verdict) = oneshot::channel();
        let books = &mut *self.0.lock();
        books.tickets += 1;
        books.ledger.reserve(books.tickets, Ask { payer: Payer::ROOT, want, spare }, waiter);
        (books.tickets, verdict)
    }

    pub(super) fn settle(&self, ticket: Ticket, spent: Amount) {
        self.0.lock().ledger.settle(ticket, spent);
    }
}

impl fmt::Debug for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Account").field(&self.balance()).finish()
    }
}
