//! The ledger: a tree of accounts, the holds on them, and the requests that wait. No I/O and no clock.
//!
//! At every account, what is spent plus what is held stays within the limit, so long as nothing
//! is settled for more than was held.

use std::collections::BTreeMap;

use depute_messages::{Budget, Cost, Tokens, Usage};

use super::terms::{Amount, Denial, Payer, Share, Ticket, Verdict, Want};

/// Whoever waits for a verdict.
pub(super) trait Waiter {
    fn answer(self, verdict: Verdict);

    /// It has been put in a queue.
    fn queued(&mut self) {}
}

/// A request for a hold.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ask {
    pub(super) payer: Payer,
    pub(super) want: Want,
    /// What it must leave in each account, besides the shares of the sessions above it.
    pub(super) spare: Amount,
}

pub(super) struct Account<W> {
    parent: Option<usize>,
    level: u32,
    pub(super) tokens: Option<u64>,
    pub(super) micros: Option<u64>,
    pub(super) spent: Amount,
    pub(super) held: Amount,
    tool_calls_left: Option<u64>,
    delegations_left: Option<u64>,
    /// The first of these is always blocked by holds on this account, so a settlement will come.
    queue: BTreeMap<Ticket, (Ask, W)>,
}

enum TicketState {
    Held { account: usize, amount: Amount },
    Waiting { account: usize },
}

enum Decision {
    Answer(Verdict),
    Wait { account: usize },
}

pub(super) struct Ledger<W> {
    pub(super) accounts: Vec<Account<W>>,
    tickets: BTreeMap<Ticket, TicketState>,
    share: Share,
}

impl<W> Account<W> {
    fn new(parent: Option<usize>, level: u32, limits: &Budget, spent: &Usage) -> Self {
        Self {
            parent,
            level,
            tokens: limits.tokens.map(Tokens::get),
            micros: limits.cost.map(Cost::micros),
            spent: spent.into(),
            held: Amount::default(),
            tool_calls_left: limits.tool_calls.map(|limit| limit.saturating_sub(spent.tool_calls)),
            delegations_left: limits.delegations.map(|limit| limit.saturating_sub(spent.delegations)),
            queue: BTreeMap::new(),
        }
    }

    /// What settled spending leaves for `ask`.
    fn room(&self, ask: &Ask, share: Share) -> Amount {
        let levels = ask.payer.level - self.level;
        let room = |limit: Option<u64>, spent: u64, spare: u64| {
            limit.map_or(u64::MAX, |limit| {
                (limit - share.kept(limit, levels)).saturating_sub(spent).saturating_sub(spare)
            })
        };
        Amount {
            tokens: room(self.tokens, self.spent.tokens, ask.spare.tokens),
            micros: room(self.micros, self.spent.micros, ask.spare.micros),
        }
    }
}

impl<W: Waiter> Ledger<W> {
    pub(super) fn new(limits: &Budget, share: Share) -> Self {
        Self::after(limits, share, &Usage::default())
    }

    /// The ledger of a run that `spent` so much before it was resumed.
    pub(super) fn after(limits: &Budget, share: Share, spent: &Usage) -> Self {
        Self { accounts: vec![Account::new(None, 0, limits, spent)], tickets: BTreeMap::new(), share }
    }

    /// Takes one delegation from `payer` and its ancestors, and says where the child is booked.
    pub(super) fn delegate(&mut self, payer: Payer, limits: &Budget) -> Option<Payer> {
        self.take(payer, |account| &mut account.delegations_left).then_some(())?;
        Some(self.reopen(payer, limits, &Usage::default()))
    }

    /// Books a child whose subtree `spent` so much before a resume, which its ancestors have counted.
    pub(super) fn reopen(&mut self, payer: Payer, limits: &Budget, spent: &Usage) -> Payer {
        if let Budget { tokens: None, cost: None, tool_calls: None, delegations: None, .. } = limits {
            return payer;
        }
        self.accounts.push(Account::new(Some(payer.account), payer.level, limits, spent));
        Payer { account: self.accounts.len() - 1, ..payer }
    }

    /// Takes one tool call from `payer` and its ancestors.
    pub(super) fn call_tool(&mut self, payer: Payer) -> bool {
        self.take(payer, |account| &mut account.tool_calls_left)
    }

    /// Answers `waiter` now, or once enough holds have settled.
    pub(super) fn reserve(&mut self, ticket: Ticket, ask: Ask, waiter: W) {
        self.carry_out(self.decide(ticket, &ask), ticket, ask, waiter);
    }

    /// Releases a hold and books `spent`, or withdraws a request that waits. A second time does nothing.
    pub(super) fn settle(&mut self, ticket: Ticket, spent: Amount) {
        match self.tickets.remove(&ticket) {
            Some(TicketState::Held { account, amount }) => {
                self.along(account, |account| {
                    account.held = account.held.minus(amount);
                    account.spent = account.spent.plus(spent);
                });
                let mut next = Some(account);
                while let Some(account) = next {
                    self.serve(account);
                    next = self.accounts[account].parent;
                }
            }
            Some(TicketState::Waiting { account }) => {
                self.accounts[account].queue.remove(&ticket);
                self.serve(account);
            }
            None => {}
        }
    }

    /// Answers those that wait at `account`, in order, until one is still blocked there.
    pub(super) fn serve(&mut self, account: usize) {
        while let Some((&ticket, (ask, _))) = self.accounts[account].queue.first_key_value() {
            let decision = self.decide(ticket, ask);
            if matches!(decision, Decision::Wait { account: blocker } if blocker == account) {
                return;
            }
            self.tickets.remove(&ticket);
            if let Some((ask, waiter)) = self.accounts[account].queue.remove(&ticket) {
                self.carry_out(decision, ticket, ask, waiter);
            }
        }
    }

    fn decide(&self, ticket: Ticket, ask: &Ask) -> Decision {
        let path = || self.path(ask.payer.account).map(|index| (index, &self.accounts[index]));
        if ask.want.price.is_none() && path().any(|(_, account)| account.micros.is_some()) {
            return Decision::Answer(Err(Denial::Unpriced));
        }
        let room = path().map(|(_, account)| account.room(ask, self.share)).reduce(Amount::least).unwrap_or_default();
        let verdict = ask.want.clamp(room);
        let Ok(output) = verdict else { return Decision::Answer(verdict) };
        let amount = ask.want.amount(output);
        let blocks = |account: &Account<W>| {
            let someone_is_ahead = account.queue.first_key_value().is_some_and(|(&first, _)| first < ticket);
            someone_is_ahead || !account.held.plus(amount).fits(account.room(ask, self.share))
        };
        match path().find(|(_, account)| blocks(account)) {
            Some((account, _)) => Decision::Wait { account },
            None => Decision::Answer(verdict),
        }
    }

    fn carry_out(&mut self, decision: Decision, ticket: Ticket, ask: Ask, mut waiter: W) {
        match decision {
            Decision::Answer(verdict) => {
                if let Ok(output) = verdict {
                    let (account, amount) = (ask.payer.account, ask.want.amount(output));
                    self.along(account, |account| account.held = account.held.plus(amount));
                    self.tickets.insert(ticket, TicketState::Held { account, amount });
                }
                waiter.answer(verdict);
            }
            Decision::Wait { account } => {
                waiter.queued();
                self.accounts[account].queue.insert(ticket, (ask, waiter));
                self.tickets.insert(ticket, TicketState::Waiting { account });
            }
        }
    }

    fn take(&mut self, payer: Payer, left: fn(&mut Account<W>) -> &mut Option<u64>) -> bool {
        let mut enough = true;
        self.along(payer.account, |account| enough &= *left(account) != Some(0));
        if enough {
            self.along(payer.account, |account| *left(account) = left(account).map(|count| count - 1));
        }
        enough
    }

    pub(super) fn path(&self, from: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(from), |&account| self.accounts[account].parent)
    }

    fn along(&mut self, from: usize, mut change: impl FnMut(&mut Account<W>)) {
        let mut next = Some(from);
        while let Some(account) = next {
            change(&mut self.accounts[account]);
            next = self.accounts[account].parent;
        }
    }
}
