//! What a run has learned of one posture: how its sessions' costs grow, when they end, and how long their replies are.

use std::collections::VecDeque;

use super::terms::Amount;

/// All later turns are counted with the last of these.
const TURNS: usize = 64;
/// A further reply is longer than the longest of so many about once in as many.
const REMEMBERED_REPLIES: usize = 32;
/// What a reply is taken to be before any has been seen.
const FIRST_GUESS: u64 = 512;
/// No output limit is lowered below this.
const LOWEST_LIMIT: u64 = 256;
/// Each turn costs more than the last, so a session that has outlasted all others needs more than as much again.
const LEAST_CAUTION: f64 = 3.0;
/// A session is overlong once it has cost so many times the mean of those that have ended.
const OVERLONG: u64 = 5;
/// A turn is counted as if this much of one more session had gone on from it, so that one early ending proves little.
const PRIOR_SURVIVORS: f64 = 0.25;

/// The record of one posture's sessions, turn by turn.
///
/// The first sessions to end are the cheap ones, so their mean would be too low. A life table has no such bias: each
/// turn's cost is weighed by the part of the sessions that got so far.
#[derive(Default)]
pub(super) struct Forecast {
    turns: Vec<Turn>,
    /// The tokens of the latest replies, and of the longest reply of each of the latest sessions to end.
    replies: VecDeque<u64>,
    longest: VecDeque<u64>,
    pub(super) ended: u64,
    /// The tokens of the sessions that have ended.
    ended_tokens: u64,
}

#[derive(Clone, Copy, Default)]
struct Turn {
    /// How many sessions have paid for it.
    paid: u64,
    /// How many of them then ended.
    ended: u64,
    /// What they paid, with the bills of the children whose results they read in it.
    cost: Amount,
}

impl Turn {
    fn survival(&self) -> f64 {
        (1.0 - self.ended as f64 / (self.paid as f64 + PRIOR_SURVIVORS)).max(0.0)
    }
}

fn remember(latest: &mut VecDeque<u64>, tokens: u64) {
    if latest.len() == REMEMBERED_REPLIES {
        latest.pop_front();
    }
    latest.push_back(tokens);
}

impl Forecast {
    /// A session paid `cost` for its turn of this number, from 0.
    pub(super) fn paid(&mut self, turn: usize, cost: Amount) {
        let row = turn.min(TURNS - 1);
        if self.turns.len() <= row {
            self.turns.resize(row + 1, Turn::default());
        }
        let known = &mut self.turns[row];
        (known.paid, known.cost) = (known.paid + u64::from(turn == row), known.cost.plus(cost));
    }

    /// A reply had so many tokens.
    pub(super) fn replied(&mut self, output: u64) {
        remember(&mut self.replies, output);
    }

    /// A session ended after so many turns, having `spent` so much, and its `longest` reply had so many tokens.
    pub(super) fn end(&mut self, turns: usize, spent: Amount, longest: u64) {
        if let Some(last) = turns.checked_sub(1).and_then(|last| self.turns.get_mut(last.min(TURNS - 1))) {
            (last.ended, self.ended) = (last.ended + 1, self.ended + 1);
            self.ended_tokens = self.ended_tokens.saturating_add(spent.tokens);
            remember(&mut self.longest, longest);
        }
    }

    /// Whether a session that has `spent` so much in so many turns has outlasted most, and cost many times what they did.
    pub(super) fn is_overlong(&self, turns: usize, spent: Amount) -> bool {
        self.ended > 1
            && spent.tokens / OVERLONG > self.ended_tokens / self.ended
            && self.turns.iter().take(turns).map(Turn::survival).product::<f64>() < 0.5
    }

    /// Whether a session has ended, so that the replies so far include an answer.
    pub(super) fn has_answers(&self) -> bool {
        self.ended > 0
    }

    /// The likely tokens of a reply.
    pub(super) fn likely_output(&self) -> u64 {
        self.replies.iter().sum::<u64>().checked_div(self.replies.len() as u64).unwrap_or(FIRST_GUESS)
    }

    /// The lowest output limit that few replies would reach. Answers are often far longer than calls, so it is
    /// at least `unlearned` until a session has ended.
    pub(super) fn lowest_limit(&self, unlearned: u64) -> u64 {
        let longest = self.replies.iter().chain(&self.longest).max().map_or(0, |longest| longest.saturating_mul(2));
        longest.max(if self.has_answers() { LOWEST_LIMIT } else { unlearned })
    }

    /// What a session is likely to need from its turn of this number on, when it has `spent` so much. `next` is the
    /// likely cost of that turn, if its request is known.
    ///
    /// Nothing is known past the last turn that any session has paid for. From there a session is taken to need a few
    /// times what it will have cost by then, which gives the first figure. For the second, that is up to `caution`
    /// times, the fewer sessions have ended before that turn.
    pub(super) fn remaining(&self, turn: usize, spent: Amount, next: Option<Amount>, caution: f64) -> (Amount, Amount) {
        let (mut need, mut total, mut reached) = (Amount::default(), spent, 1.0);
        let mut row = turn.min(TURNS - 1);
        if let Some(next) = next {
            (need, total) = (next, total.plus(next));
            if row < TURNS - 1 {
                (reached, row) = (self.turns.get(row).map_or(1.0, Turn::survival), row + 1);
            }
        }
        for known in self.turns.iter().skip(row).take_while(|known| known.paid > 0) {
            let mean = known.cost.times(1.0 / known.paid as f64);
            (need, total) = (need.plus(mean.times(reached)), total.plus(mean));
            reached *= known.survival();
        }
        let outlast_all: f64 = self.turns.iter().map(Turn::survival).product();
        let with = |factor: f64| need.plus(total.times(reached * factor.max(LEAST_CAUTION)));
        (with(0.0), with(caution * outlast_all))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tokens(tokens: u64) -> Amount {
        Amount { tokens, micros: 0 }
    }

    /// A forecast of sessions that took so many turns each, at 100 tokens a turn.
    fn after(sessions: impl IntoIterator<Item = usize>) -> Forecast {
        let mut forecast = Forecast::default();
        for turns in sessions {
            (0..turns).for_each(|turn| forecast.paid(turn, tokens(100)));
            forecast.end(turns, tokens(100 * turns as u64), 0);
        }
        forecast
    }

    fn whole(forecast: &Forecast) -> u64 {
        forecast.remaining(0, tokens(0), Some(tokens(100)), 10.0).1.tokens
    }

    #[test]
    fn with_many_endings_it_comes_to_their_mean() {
        assert!((295..310).contains(&whole(&after((0..1000).map(|n| if n % 2 == 0 { 1 } else { 5 })))));
        assert!((20_000..20_700).contains(&whole(&after([200; 100]))));
    }

    #[test]
    fn sessions_that_end_at_once_do_not_make_the_others_look_cheap() {
        let mut forecast = after([1; 10]);
        (0..90).for_each(|_| forecast.paid(0, tokens(100)));
        assert!(whole(&forecast) > 800, "{}", whole(&forecast));
    }

    #[test]
    fn the_limit_is_learned_from_answers_and_forgets_an_outlier() {
        let mut forecast = Forecast::default();
        forecast.replied(3000);
        assert_eq!(forecast.lowest_limit(8192), 8192);
        forecast.paid(0, tokens(1));
        forecast.end(1, tokens(1), 3000);
        assert_eq!(forecast.lowest_limit(8192), 6000);
        (0..REMEMBERED_REPLIES).for_each(|_| forecast.replied(200));
        assert_eq!(forecast.lowest_limit(8192), 6000, "many short calls do not make it forget an answer");
        (0..REMEMBERED_REPLIES).for_each(|_| forecast.end(1, tokens(1), 200));
        assert_eq!(forecast.lowest_limit(8192), 400);
    }

    #[test]
    fn a_session_is_overlong_at_five_times_the_mean_once_two_have_ended_sooner() {
        let cases = [(vec![2; 4], 2, 1005), (vec![2; 4], 2, 1000), (vec![2; 4], 1, 1005), (vec![2], 2, 9000)];
        let verdicts = cases.map(|(ended, turns, spent)| after(ended).is_overlong(turns, tokens(spent)));
        assert_eq!(verdicts, [true, false, false, false]);
    }

    #[test]
    fn the_likely_reply_is_the_mean_of_the_latest() {
        let mut forecast = Forecast::default();
        assert_eq!(forecast.likely_output(), FIRST_GUESS);
        [100, 300].into_iter().for_each(|output| forecast.replied(output));
        assert_eq!(forecast.likely_output(), 200);
        (0..REMEMBERED_REPLIES).for_each(|_| forecast.replied(50));
        assert_eq!(forecast.likely_output(), 50);
    }

    #[test]
    fn caution_falls_with_the_chance_of_outlasting_every_session() {
        let need = |forecast: &Forecast| forecast.remaining(1, tokens(100), None, 50.0);
        assert_eq!(need(&Forecast::default()), (tokens(300), tokens(5000)));
        assert!((999..=1000).contains(&need(&after([1])).1.tokens));
    }

    #[test]
    fn the_turns_past_the_table_are_always_still_to_come() {
        let forecast = after([200; 100]);
        for turn in [TURNS - 1, TURNS, 500] {
            assert!((13_800..14_000).contains(&forecast.remaining(turn, tokens(0), Some(tokens(100)), 0.0).0.tokens));
        }
    }
}
