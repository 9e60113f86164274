//! How many items a map's budget can see through, so that a scarce one is not spread over items that cannot finish.

use depute_messages::{Balance, Usage};

/// What an item is taken to cost until one has ended.
const GUESSED_TOKENS: u64 = 20_000;
const GUESSED_MICROS: u64 = 50_000;

#[derive(Default)]
pub(super) struct Forecast {
    items: u64,
    spent: Usage,
}

impl Forecast {
    /// Notes the bill of an item that has its answer.
    pub(super) fn add(&mut self, usage: Usage) {
        self.items += 1;
        self.spent += usage;
    }

    /// Whether `balance` is likely to pay for one more item besides those that are `working`, with half as much again to spare.
    pub(super) fn has_room(&self, working: usize, balance: &Balance) -> bool {
        let fits = |left: Option<u64>, held: u64, spent: u64, guess: u64| {
            let each = spent.checked_div(self.items).map_or(guess, |mean| mean + mean / 2);
            left.is_none_or(|left| left.saturating_add(held) >= each.saturating_mul(working as u64 + 1))
        };
        let Balance { tokens_left, tokens_held, cost_left, cost_held, .. } = balance;
        working == 0
            || fits(tokens_left.map(u64::from), tokens_held.get(), self.spent.tokens.get(), GUESSED_TOKENS)
                && fits(cost_left.map(|it| it.micros()), cost_held.micros(), self.spent.cost.micros(), GUESSED_MICROS)
    }
}
