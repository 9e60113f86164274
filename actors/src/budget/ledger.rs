//! The ledger: a tree of accounts, the holds on them, and the requests that wait. No I/O and no clock.
//!
//! At every account, what is spent plus what is held stays within the limit, so long as nothing
//! is settled for more than was held. That is decided here. Who goes first under that ceiling, and with what output
//! limit, is decided in `sharing.rs`, which can only make a request wait or hold less.

use std::collections::BTreeMap;

use depute_messages::{Budget, Cost, Tokens, Usage};

use super::claims::{Claims, Rank};
use super::sharing::Sharing;
use super::terms::{
    Amount, Child, Denial, Dimension, Grant, Hint, Limit, Payer, Settlement, Share, Shortfall, Ticket, Want,
};

/// Whoever waits for a verdict.
pub(super) trait Waiter {
    fn answer(self, verdict: Result<Grant, Denial>);

    /// It has been put in a queue.
    fn queued(&mut self) {}
}

/// A request for a hold.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ask {
    pub(super) payer: Payer,
    pub(super) want: Want,
    pub(super) hint: Hint,
    /// What it must leave in each account, besides what the sessions above it keep back.
    pub(super) spare: Amount,
}

pub(super) struct Account<W> {
    parent: Option<usize>,
    level: u32,
    pub(super) tokens: Option<u64>,
    pub(super) micros: Option<u64>,
    pub(super) spent: Amount,
    pub(super) held: Amount,
    /// How many holds `held` is the sum of.
    pub(super) holds: usize,
    /// The sessions with lower keys than this were alive when one that had started could not be paid for.
    pub(super) ran_out_for: usize,
    tool_calls_left: Option<u64>,
    delegations_left: Option<u64>,
    /// The first of these is always blocked by a hold on this account, or by the claim of a session that is at work.
    queue: BTreeMap<(Rank, Ticket), (Ask, W)>,
}

enum TicketState {
    Held { payer: Payer, amount: Amount, grant: Grant },
    Waiting { account: usize, rank: Rank },
}

enum Decision {
    Answer(Result<Grant, Denial>),
    Wait { account: usize, for_claims: bool },
}

pub(super) struct Ledger<W> {
    pub(super) accounts: Vec<Account<W>>,
    pub(super) claims: Claims,
    pub(super) sharing: Sharing,
    tickets: BTreeMap<Ticket, TicketState>,
    /// How many requests wait, in all the queues.
    pub(super) waiting: usize,
    pub(super) share: Share,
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
            holds: 0,
            ran_out_for: 0,
            tool_calls_left: limits.tool_calls.map(|limit| limit.saturating_sub(spent.tool_calls)),
            delegations_left: limits.delegations.map(|limit| limit.saturating_sub(spent.delegations)),
            queue: BTreeMap::new(),
        }
    }
}

impl<W: Waiter> Ledger<W> {
    pub(super) fn new(limits: &Budget, share: Share) -> Self {
        Self::after(limits, share, &Usage::default(), Sharing::default())
    }

    /// The ledger of a run that `spent` so much before it was resumed.
    pub(super) fn after(limits: &Budget, share: Share, spent: &Usage, sharing: Sharing) -> Self {
        let accounts = vec![Account::new(None, 0, limits, spent)];
        Self { accounts, claims: Claims::new(), sharing, tickets: BTreeMap::new(), waiting: 0, share }
    }

    /// Takes one delegation from `payer` and its ancestors.
    pub(super) fn delegate(&mut self, payer: Payer) -> bool {
        self.take(payer, |account| &mut account.delegations_left)
    }

    /// Takes one tool call from `payer` and its ancestors.
    pub(super) fn call_tool(&mut self, payer: Payer) -> bool {
        self.take(payer, |account| &mut account.tool_calls_left)
    }

    /// Whether it is the run that leaves `payer` the least of `limit`, and no child's own budget.
    pub(super) fn is_run_tightest(&self, payer: Payer, limit: Limit) -> bool {
        let left = |index: usize| match limit {
            Limit::Spending(Dimension::Tokens) => self.likely_room(index, payer).tokens,
            Limit::Spending(Dimension::Cost) => self.likely_room(index, payer).micros,
            Limit::Delegations => self.accounts[index].delegations_left.unwrap_or(u64::MAX),
            Limit::ToolCalls => self.accounts[index].tool_calls_left.unwrap_or(u64::MAX),
        };
        self.path(payer.account).all(|index| index == 0 || left(index) > left(0))
    }

    /// Books a child of `parent`, which is live until it [leaves](Self::leave).
    pub(super) fn join(&mut self, parent: Payer, child: &Child) -> Payer {
        let mut account = parent.account;
        if !matches!(child.limits, Budget { tokens: None, cost: None, tool_calls: None, delegations: None, .. }) {
            account = self.accounts.len();
            self.accounts.push(Account::new(Some(parent.account), parent.level, &child.limits, &child.spent));
        }
        self.claims.join(parent, account, child)
    }

    /// A child has ended, with a result of so many bytes.
    pub(super) fn leave(&mut self, payer: Payer, result_bytes: usize) {
        self.claims.leave(payer, result_bytes);
        self.serve_upwards(payer.account);
    }

    /// Answers `waiter` now, or once enough holds have settled and enough claims have gone.
    pub(super) fn reserve(&mut self, ticket: Ticket, ask: Ask, waiter: W) {
        let place = (self.claims.priority(ask.payer), ticket);
        self.carry_out(self.decide(place, &ask), place, ask, waiter);
        self.serve_upwards(ask.payer.account);
    }

    /// Releases a hold and books what was spent, or withdraws a request that waits. A second time does nothing.
    pub(super) fn settle(&mut self, ticket: Ticket, settlement: Settlement) {
        let payer = match self.tickets.remove(&ticket) {
            Some(TicketState::Held { payer, amount, grant }) => {
                self.along(payer.account, |account| {
                    (account.held, account.holds) = (account.held.minus(amount), account.holds - 1);
                    account.spent = account.spent.plus(settlement.spent);
                });
                let is_turn = self.sharing.settle(grant, settlement);
                self.claims.settle(payer, settlement, is_turn);
                Some(payer)
            }
            Some(TicketState::Waiting { account, rank }) => self.dequeue(account, (rank, ticket)).map(|it| it.0.payer),
            None => None,
        };
        payer.into_iter().for_each(|payer| self.serve_upwards(payer.account));
    }

    /// Requests have been waiting for a while, so a session that is slow gives way, or all if nothing is in flight.
    /// If it has also been long, one gives up its whole claim, since it may be waiting for those that wait for it.
    pub(super) fn lapse(&mut self, is_long: bool) {
        let is_stalled = self.accounts[0].holds == 0;
        self.sharing.lapses = self.sharing.lapses.saturating_add(1);
        self.claims.lapse(if is_stalled { usize::MAX } else { 1 }, is_stalled && is_long);
        (0..self.accounts.len()).rev().for_each(|account| self.serve(account));
    }

    fn serve_upwards(&mut self, from: usize) {
        let mut next = Some(from).filter(|_| self.waiting > 0);
        while let Some(account) = next {
            self.serve(account);
            next = self.accounts[account].parent;
        }
    }

    /// Answers those that wait at `account`, in order, until one is still blocked there.
    pub(super) fn serve(&mut self, account: usize) {
        self.claims.refresh();
        while let Some((&place, (ask, _))) = self.accounts[account].queue.first_key_value() {
            let decision = self.decide(place, ask);
            if let Decision::Wait { account: blocker, for_claims } = decision
                && blocker == account
            {
                if for_claims {
                    self.claims.note_scarcity();
                }
                return;
            }
            if let Some((ask, waiter)) = self.dequeue(account, place) {
                self.carry_out(decision, place, ask, waiter);
            }
        }
    }

    /// What settled spending leaves in an account for `payer`, and that is not kept back from it.
    pub(super) fn room(&self, index: usize, payer: Payer) -> Amount {
        let (account, kept) = (&self.accounts[index], self.claims.kept(payer, index));
        let room = |limit: Option<u64>, spent: u64, kept: u64| {
            limit.map_or(u64::MAX, |limit| {
                let kept = kept.max(self.share.kept(limit, payer.level - account.level));
                limit.saturating_sub(kept).saturating_sub(spent)
            })
        };
        Amount {
            tokens: room(account.tokens, account.spent.tokens, kept.tokens),
            micros: room(account.micros, account.spent.micros, kept.micros),
        }
    }

    fn decide(&self, place: (Rank, Ticket), ask: &Ask) -> Decision {
        let (Ask { payer, want, .. }, path) = (*ask, || self.path(ask.payer.account));
        if want.price.is_none() && path().any(|index| self.accounts[index].micros.is_some()) {
            return Decision::Answer(Err(Denial::Unpriced));
        }
        let room = |index| self.room(index, payer).minus(ask.spare);
        let least = path().map(room).fold(Amount::UNLIMITED, Amount::least);
        let affordable = match want.clamp(least).and_then(|output| self.worth_starting(ask).map(|()| output)) {
            Ok(output) => output,
            Err(denial) => return Decision::Answer(Err(denial)),
        };
        let (output, shortfall) = match self.lowered(ask, affordable) {
            Some(lowered) => (lowered, Some(Shortfall::Lowered)),
            None if affordable == want.output => (affordable, None),
            None => (affordable, want.amount(affordable + 1).past(least).map(Shortfall::Budget)),
        };
        let amount = want.amount(output);
        for index in path() {
            let account = &self.accounts[index];
            let is_behind = account.queue.first_key_value().is_some_and(|(&first, _)| first < place);
            if is_behind || !account.held.plus(amount).fits(room(index)) || self.risks_too_much(index, ask, amount) {
                return Decision::Wait { account: index, for_claims: false };
            }
            if self.is_claimed(index, ask) {
                return Decision::Wait { account: index, for_claims: true };
            }
        }
        let is_guess = shortfall == Some(Shortfall::Lowered) && !self.claims.forecast(payer).has_answers();
        Decision::Answer(Ok(Grant { output, shortfall, is_guess, kept: self.claims.kept(payer, 0) }))
    }

    fn carry_out(&mut self, decision: Decision, (rank, ticket): (Rank, Ticket), ask: Ask, mut waiter: W) {
        let payer = ask.payer;
        match decision {
            Decision::Answer(Ok(grant)) => {
                let amount = ask.want.amount(grant.output);
                self.along(payer.account, |it| (it.held, it.holds) = (it.held.plus(amount), it.holds + 1));
                self.tickets.insert(ticket, TicketState::Held { payer, amount, grant });
                self.sharing.grant(grant, amount);
                let likely = self.claims.likely(payer, &ask.want, ask.hint.input);
                self.claims.start(payer, Some(likely), self.least_room(payer));
                waiter.answer(Ok(grant));
            }
            Decision::Answer(Err(denial)) => {
                self.note_running_out(&ask);
                waiter.answer(Err(denial));
            }
            Decision::Wait { account, .. } => {
                waiter.queued();
                self.accounts[account].queue.insert((rank, ticket), (ask, waiter));
                self.tickets.insert(ticket, TicketState::Waiting { account, rank });
                self.claims.queue(payer, true);
                self.waiting += 1;
            }
        }
    }

    fn dequeue(&mut self, account: usize, place: (Rank, Ticket)) -> Option<(Ask, W)> {
        let (ask, waiter) = self.accounts[account].queue.remove(&place)?;
        self.tickets.remove(&place.1);
        self.claims.queue(ask.payer, false);
        self.waiting -= 1;
        Some((ask, waiter))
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
