//! How a scarce budget is shared out, so that it is spent on children that finish. No I/O and no clock.
//!
//! Each rule here can only make a request wait, hold less or be refused, so none can break the ceiling.

use super::claims::Rank;
use super::ledger::{Ask, Ledger, Waiter};
use super::terms::{Amount, Denial, Grant, Payer, Reading, Settlement, Shortfall, Want};

/// The part of what is left that a journalled run has in flight, since a crash is charged all of that.
const IN_FLIGHT: f64 = 0.4;
/// A request with a lowered limit holds at most this part of what is left, so that it can be asked for again.
const LOWERED_HOLD: f64 = 0.2;
/// Once a stream has been cut, which costs its whole hold, a hold is lowered if it is above this part of what is left.
const HOLD_AFTER_A_LOSS: f64 = 0.02;
/// No limit is lowered while replies that a lowered limit cut are above this part of the spend.
const WASTE: f64 = 0.05;
/// A parent keeps back at most this part of what is left, so that it does not starve its children.
const MOST_KEPT: f64 = 0.75;

/// What the rules need to know of a run.
pub struct Sharing {
    /// How many requests can be in flight at once.
    permits: u64,
    is_journalled: bool,
    /// What the host's account has left, and what of it parents take their shares of.
    pub(super) backer: Option<(Amount, Amount)>,
    pub(super) largest_hold: Amount,
    /// Whether others have waited long for a single request in flight.
    pub(super) has_slow_request: bool,
    has_lost_reply: bool,
    /// The bills of replies that a lowered limit cut.
    wasted: Amount,
}

impl Default for Sharing {
    fn default() -> Self {
        Self::new(usize::MAX, false)
    }
}

impl Sharing {
    /// For a run that can have so many requests in flight.
    pub fn new(permits: usize, is_journalled: bool) -> Self {
        let (backer, largest_hold, has_slow_request, has_lost_reply, wasted) = Default::default();
        Self { permits: permits as u64, is_journalled, backer, largest_hold, has_slow_request, has_lost_reply, wasted }
    }

    /// Notes how the request of `grant` ended, and returns whether its session got a turn for it.
    pub(super) fn settle(&mut self, grant: Grant, Settlement { spent, output }: Settlement) -> bool {
        self.backer.iter_mut().for_each(|(left, _)| *left = left.minus(spent));
        self.has_lost_reply |= output.is_none() && spent.tokens > 0;
        let was_cut = grant.shortfall == Some(Shortfall::Lowered) && output >= Some(grant.output);
        if was_cut {
            self.wasted = self.wasted.plus(spent);
        }
        output.is_some() && !was_cut
    }
}

impl<W: Waiter> Ledger<W> {
    /// The [room](Self::room) in an account, and in the run's, no more than the host's account is thought to have.
    fn likely_room(&self, index: usize, payer: Payer) -> Amount {
        let room = self.room(index, payer);
        let Some((left, reach)) = self.sharing.backer.filter(|_| index == 0) else { return room };
        room.least(left.minus(self.share.of(reach, payer.level).most(self.claims.kept(payer, 0))))
    }

    fn least_room(&self, payer: Payer) -> Amount {
        self.path(payer.account).map(|index| self.likely_room(index, payer)).fold(Amount::UNLIMITED, Amount::least)
    }

    /// Whether the sessions that are at work are likely to need so much of an account that `ask` is to wait.
    pub(super) fn is_claimed(&self, index: usize, &Ask { payer, want, hint, .. }: &Ask) -> bool {
        let Some(others) = self.claims.others(payer, index).filter(|it| it.working + it.slow > 0) else { return false };
        let need = self.claims.need(payer, self.claims.likely(payer, &want, hint.input), others.working > 0);
        !others.claimed.plus(need).fits(self.likely_room(index, payer))
    }

    /// Whether one more hold of `amount` would let a crash take too much of an account.
    pub(super) fn risks_too_much(&self, index: usize, &Ask { payer, hint, .. }: &Ask, amount: Amount) -> bool {
        let (sharing, account) = (&self.sharing, &self.accounts[index]);
        if !sharing.is_journalled || account.holds <= usize::from(sharing.has_slow_request) {
            return false;
        }
        // A hold that waits for a permit is not on record yet, and so not at risk.
        let permitted = sharing.largest_hold.most(amount).times(sharing.permits as f64);
        let at_risk = account.held.plus(amount).least(if hint.needs_permit { permitted } else { Amount::UNLIMITED });
        !at_risk.fits(self.likely_room(index, payer).times(IN_FLIGHT))
    }

    /// A lower output limit than `output`, if holds of that size would keep sessions from working side by side.
    pub(super) fn lowered(&self, &Ask { payer, want, hint, .. }: &Ask, output: u64) -> Option<u64> {
        let sharing = &self.sharing;
        if !hint.may_lower || !sharing.wasted.fits(self.accounts[0].spent.times(WASTE)) {
            return None;
        }
        let part_of = |index: usize| {
            let at_once = self.claims.leaves(index).min(sharing.permits);
            let usable = if sharing.is_journalled { IN_FLIGHT } else { 1.0 };
            let part = if at_once > 1 { usable / at_once as f64 } else { f64::INFINITY };
            self.likely_room(index, payer).times(part.min(if sharing.has_lost_reply { HOLD_AFTER_A_LOSS } else { 2.0 }))
        };
        let part = self.path(payer.account).map(part_of).fold(Amount::UNLIMITED, Amount::least);
        if want.amount(output).fits(part) {
            return None;
        }
        let most = self.least_room(payer).times(LOWERED_HOLD);
        let fair = Want { min_output: 0, ..want }.clamp(part.times(0.5).least(most)).unwrap_or(0);
        Some(fair.max(self.claims.forecast(payer).lowest_limit()))
            .filter(|&limit| limit < output && want.amount(limit).fits(most))
    }

    /// Refuses the first request of a child that is unlikely to finish, where a sibling has run out already.
    pub(super) fn worth_starting(&self, &Ask { payer, want, hint, .. }: &Ask) -> Result<(), Denial> {
        let is_new = || matches!(self.claims.rank(payer), Rank::New { .. });
        let mut run_out = self.path(payer.account).filter(|&it| payer.session < self.accounts[it].ran_out_for);
        let need = || self.claims.need(payer, self.claims.likely(payer, &want, hint.input), false);
        match run_out.find_map(|index| is_new().then(need)?.past(self.room(index, payer))) {
            Some(dimension) => Err(Denial::Exhausted { dimension, max_input: 0, of_account: false }),
            None => Ok(()),
        }
    }

    /// Notes the accounts that cannot pay for `ask`, if that is the last try of a session that had started.
    pub(super) fn note_running_out(&mut self, &Ask { payer, want, .. }: &Ask) {
        if want.min_output < want.output && matches!(self.claims.rank(payer), Rank::Started(_)) {
            let is_short = |&index: &usize| want.clamp(self.room(index, payer)).is_err();
            for index in self.path(payer.account).filter(is_short).collect::<Vec<_>>() {
                self.accounts[index].ran_out_for = self.claims.next_key();
            }
        }
    }

    /// The most that a parent may keep back for `reading`. It keeps nothing for a request that it could never pay for.
    pub(super) fn most_to_keep(&self, payer: Payer, reading: &Reading) -> Amount {
        let (room, least) = (self.least_room(payer), Want { input: reading.least_input, ..reading.want });
        if least.amount(least.min_output).fits(room) { room.times(MOST_KEPT) } else { Amount::default() }
    }
}
