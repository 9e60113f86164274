//! How a scarce budget is shared out, so that it is spent on children that finish. No I/O and no clock.
//!
//! Each rule here can only make a request wait, hold less or be refused, so none can break the ceiling.

use super::claims::Rank;
use super::ledger::{Ask, Ledger, Waiter};
use super::terms::{Amount, Denial, Grant, Outcome, Payer, Reading, Settlement, Shortfall, Want};

/// The part of what is left that a journalled run may have in flight: always, and if its budget is ample.
const IN_FLIGHT: (f64, f64) = (1.0 / 3.0, 0.8);
/// It may have this much more once requests have had to wait for a while, so that a few slow ones do not stall the rest.
const IN_FLIGHT_BESIDE_SLOW: f64 = 0.1;
const FEW: usize = 16;
/// A request with a lowered limit holds at most this part of what is left, so that it can be asked for again.
const LOWERED_HOLD: f64 = 0.2;
/// Once a stream has been cut, which costs its whole hold, a hold is lowered if it is above this part of what is left.
const HOLD_AFTER_A_LOSS: f64 = 0.02;
/// A lowered limit may still take this much of the request's part of what is left.
const SPARE_OUTPUT: f64 = 0.1;
/// Until a posture has given an answer, a lower limit is a guess, and at least this.
const GUESSED_LIMIT: u64 = 2048;
/// Each time that requests have waited for a while, one more guess may be in flight, up to so many.
const GUESSES: u32 = 3;
/// No limit is lowered while replies that a lowered limit cut are above this part of the spend.
const WASTE: f64 = 0.05;
/// A parent keeps back at most this part of what is left, so that it does not starve its children.
const MOST_KEPT: f64 = 0.75;
/// And at most this part for the output of its answer.
const KEPT_FOR_ANSWER: f64 = 0.04;

/// What the rules need to know of a run.
pub struct Sharing {
    /// How many requests can be in flight at once.
    permits: u64,
    is_journalled: bool,
    /// The part of what is left that may be in flight if the budget is ample.
    most_in_flight: f64,
    /// What the host's account has left, and what of it parents take their shares of.
    pub(super) backer: Option<(Amount, Amount)>,
    largest_hold: Amount,
    /// How often requests have waited for a while.
    pub(super) lapses: u32,
    /// How many requests with a guessed limit are in flight.
    guesses: u32,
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
        let (backer, largest_hold, lapses, guesses, has_lost_reply, wasted) = Default::default();
        Self {
            permits: permits as u64,
            is_journalled,
            most_in_flight: IN_FLIGHT.1,
            backer,
            largest_hold,
            lapses,
            guesses,
            has_lost_reply,
            wasted,
        }
    }

    /// For the budget of a map, which does not know how much its items will need, and so is never taken for ample.
    pub(super) fn of_map(is_journalled: bool) -> Self {
        Self { most_in_flight: IN_FLIGHT.0, ..Self::new(usize::MAX, is_journalled) }
    }

    /// Notes that `grant` holds `amount`.
    pub(super) fn grant(&mut self, grant: Grant, amount: Amount) {
        self.largest_hold = self.largest_hold.most(amount);
        self.guesses += u32::from(grant.is_guess);
    }

    /// Notes how the request of `grant` ended, and returns whether its session got a turn for it.
    pub(super) fn settle(&mut self, grant: Grant, Settlement { spent, outcome }: Settlement) -> bool {
        self.backer.iter_mut().for_each(|(left, _)| *left = left.minus(spent));
        self.has_lost_reply |= outcome == Outcome::Lost;
        self.guesses -= u32::from(grant.is_guess);
        let output = outcome.output();
        let was_cut = grant.shortfall == Some(Shortfall::Lowered) && output >= Some(grant.output);
        if was_cut {
            self.wasted = self.wasted.plus(spent);
        }
        output.is_some() && !was_cut
    }
}

impl<W: Waiter> Ledger<W> {
    /// The [room](Self::room) in an account, and in the run's, no more than the host's account is thought to have.
    pub(super) fn likely_room(&self, index: usize, payer: Payer) -> Amount {
        let room = self.room(index, payer);
        let Some((left, reach)) = self.sharing.backer.filter(|_| index == 0) else { return room };
        room.least(left.minus(self.share.of(reach, payer.level).most(self.claims.kept(payer, 0))))
    }

    pub(super) fn least_room(&self, payer: Payer) -> Amount {
        self.path(payer.account).map(|index| self.likely_room(index, payer)).fold(Amount::UNLIMITED, Amount::least)
    }

    /// Whether the sessions that are at work are likely to need so much of an account that `ask` is to wait.
    pub(super) fn is_claimed(&self, index: usize, &Ask { payer, want, hint, .. }: &Ask) -> bool {
        let Some(others) = self.claims.others(payer, index).filter(|it| it.working + it.slow > 0) else { return false };
        let likely = self.claims.likely(payer, &want, hint.input);
        // If all the others are slow, it goes on for as long as it leaves them what they need.
        let need = if others.working > 0 { self.claims.need(payer, likely, self.least_room(payer)) } else { likely };
        !others.claimed.plus(need).fits(self.likely_room(index, payer))
    }

    /// How much of an account may be in flight. A crash is charged all of that, so with a journal it is only a part
    /// of what is left, or else what the account's sessions would not need if each were like the one that asks.
    fn usable(&self, index: usize, &Ask { payer, want, hint, .. }: &Ask) -> Amount {
        let room = self.likely_room(index, payer);
        if !self.sharing.is_journalled {
            return room;
        }
        let need = self.claims.need(payer, self.claims.likely(payer, &want, hint.input), Amount::UNLIMITED);
        room.minus(need.times(self.claims.leaves(index) as f64))
            .least(room.times(self.sharing.most_in_flight))
            .most(room.times(IN_FLIGHT.0))
    }

    /// Whether one more hold of `amount` would let a crash take too much of an account.
    pub(super) fn risks_too_much(&self, index: usize, ask: &Ask, amount: Amount) -> bool {
        let (sharing, account) = (&self.sharing, &self.accounts[index]);
        if !sharing.is_journalled || account.holds == 0 {
            return false;
        }
        // A hold that waits for a permit is not on record yet, and so not at risk.
        let permitted = sharing.largest_hold.most(amount).times(sharing.permits as f64);
        let at_risk =
            account.held.plus(amount).least(if ask.hint.needs_permit { permitted } else { Amount::UNLIMITED });
        let beside_slow = if sharing.lapses > 0 && account.holds < FEW { IN_FLIGHT_BESIDE_SLOW } else { 0.0 };
        !at_risk.fits(self.usable(index, ask).plus(self.likely_room(index, ask.payer).times(beside_slow)))
    }

    /// A lower output limit than `output`, if holds of that size would keep sessions from working side by side.
    pub(super) fn lowered(&self, ask: &Ask, output: u64) -> Option<u64> {
        let (sharing, &Ask { payer, want, hint, .. }) = (&self.sharing, ask);
        if !hint.may_lower || !sharing.wasted.fits(self.accounts[0].spent.times(WASTE)) {
            return None;
        }
        let forecast = self.claims.forecast(payer);
        // A cut stream costs its whole hold, which is more than a wrong guess wastes.
        if !forecast.has_answers() && !sharing.has_lost_reply && sharing.guesses >= sharing.lapses.min(GUESSES) {
            return None;
        }
        let part_of = |index: usize| {
            let part = match self.claims.leaves(index).min(sharing.permits) {
                0 | 1 => Amount::UNLIMITED,
                at_once => self.usable(index, ask).times(1.0 / at_once as f64),
            };
            let after_a_loss = sharing.has_lost_reply.then(|| self.likely_room(index, payer).times(HOLD_AFTER_A_LOSS));
            part.least(after_a_loss.unwrap_or(part))
        };
        let part = self.path(payer.account).map(part_of).fold(Amount::UNLIMITED, Amount::least);
        if want.amount(output).fits(part) {
            return None;
        }
        let most = self.least_room(payer).times(LOWERED_HOLD);
        let output_for = |amount: Amount| Want { input: 0, min_output: 0, ..want }.clamp(amount).unwrap_or(0);
        let learned = forecast.lowest_limit(GUESSED_LIMIT);
        // A cut wastes the input too, so there is little to gain from a limit that is cheap beside that.
        let limit =
            learned.max(output_for(part.least(most).times(SPARE_OUTPUT))).max(output_for(want.amount(0).times(0.5)));
        (limit < output && want.amount(limit).fits(most)).then_some(limit)
    }

    /// Refuses the first request of a child that is unlikely to finish, where a sibling has run out already.
    pub(super) fn worth_starting(&self, &Ask { payer, want, hint, .. }: &Ask) -> Result<(), Denial> {
        let is_new = || matches!(self.claims.rank(payer), Rank::New { .. });
        let mut run_out = self.path(payer.account).filter(|&it| payer.session < self.accounts[it].ran_out_for);
        let need = || self.claims.need(payer, self.claims.likely(payer, &want, hint.input), Amount::default());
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

    /// Keeps back from the descendants of `payer` what it needs for `reading`, unless it could never pay for that.
    pub(super) fn keep(&mut self, payer: Payer, mut reading: Reading) {
        let (room, want) = (self.least_room(payer), reading.want);
        let is_payable =
            Want { input: reading.least_input, ..want }.amount(want.min_output).fits(room.times(MOST_KEPT));
        reading.want.output = Want { input: 0, ..want }.clamp(room.times(KEPT_FOR_ANSWER)).unwrap_or(want.min_output);
        self.claims.keep(payer, reading, room.times(if is_payable { MOST_KEPT } else { 0.0 }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_reply_that_no_lowered_limit_cut_is_a_turn() {
        let spent = Amount { tokens: 100, micros: 0 };
        for (shortfall, outcome, is_turn, wasted) in [
            (None, Outcome::Replied(50), true, 0),
            (Some(Shortfall::Lowered), Outcome::Replied(49), true, 0),
            (Some(Shortfall::Lowered), Outcome::Replied(50), false, 100),
            (None, Outcome::Lost, false, 0),
        ] {
            let (mut sharing, grant) =
                (Sharing::default(), Grant { output: 50, shortfall, is_guess: true, kept: spent });
            sharing.grant(grant, spent);
            assert_eq!(sharing.settle(grant, Settlement { spent, outcome }), is_turn);
            assert_eq!((sharing.wasted.tokens, sharing.guesses), (wasted, 0));
            assert_eq!(sharing.has_lost_reply, outcome == Outcome::Lost);
        }
    }
}
