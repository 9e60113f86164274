//! Text and numbers, made to fit a column.

use std::time::Duration;

use depute::{Cost, Tokens};
use unicode_width::UnicodeWidthChar;

use crate::print;

/// Foreign text as part of one row, on which it can do nothing.
pub(super) fn plain(text: &str) -> String {
    // Terminals disagree on the width of what a joiner or a variation selector makes of its neighbours.
    let text = text.replace(['\u{200d}', '\u{fe0e}', '\u{fe0f}'], "");
    print::in_order(text.split_whitespace().collect::<Vec<_>>().join(" "))
}

pub(super) fn width(text: &str) -> usize {
    text.chars().filter_map(UnicodeWidthChar::width).sum()
}

/// `text` in at most so many columns.
pub(super) fn cut(text: &str, columns: usize) -> String {
    if width(text) <= columns {
        return text.to_owned();
    }
    let mut used = 0;
    let kept = text.chars().take_while(|character| {
        used += character.width().unwrap_or(0);
        used < columns
    });
    kept.chain((columns > 0).then_some('…')).collect()
}

/// `text` in exactly so many columns.
pub(super) fn fit(text: &str, columns: usize) -> String {
    let text = cut(text, columns);
    let padding = " ".repeat(columns - width(&text));
    text + &padding
}

/// In five columns, below 10,000 billion.
pub(super) fn tokens(tokens: Tokens) -> String {
    let count = tokens.get();
    let units = [(1_000_000_000, 'G'), (1_000_000, 'M'), (1_000, 'k')];
    match units.into_iter().find(|&(unit, _)| count >= unit) {
        None => count.to_string(),
        Some((unit, letter)) if count / unit >= 100 => format!("{}{letter}", count / unit),
        Some((unit, letter)) => format!("{}.{}{letter}", count / unit, count % unit / (unit / 10)),
    }
}

/// In seven columns, below $1,000.
pub(super) fn cost(cost: Cost) -> String {
    let dollars = cost.micros() as f64 / 1e6;
    match cost.micros() {
        1..100 => "<$.0001".to_owned(),
        0..1_000_000 => format!("${dollars:.4}"),
        _ => format!("${dollars:.2}"),
    }
}

/// In five columns, below 100 hours.
pub(super) fn time(time: Duration) -> String {
    match time.as_secs() {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m{:02}", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}", seconds / 3600, seconds / 60 % 60),
    }
}
