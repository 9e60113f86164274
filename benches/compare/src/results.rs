//! The medians, as a table or as JSON.

use std::{array, fmt};

use serde_json::Value;

use crate::catalog::RATIOS;
use crate::contestants::Name;
use crate::race::PATIENCE;

pub const NOTES: &str = "\
Medians; less is better, but in pool_speedup. The floor is two bare ractor actors for each agent.
runifold runs siblings one at a time, so for memory, cancel and overshoot it has as many roots on one budget.
rig and the floor have no token limit, and keep no bill to settle on cancel.";

#[derive(Clone, Copy)]
pub enum Figure {
    Is(f64),
    /// It ran out of time, at this size or a smaller one.
    TooSlow,
    /// The contestant has no part in the measurement, or this machine cannot take it.
    Absent,
}

impl Figure {
    pub fn value(self) -> Option<f64> {
        if let Self::Is(value) = self { Some(value) } else { None }
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match *self {
            Self::Is(value @ ..10.0) => format!("{value:.2}"),
            Self::Is(value @ ..100.0) => format!("{value:.1}"),
            Self::Is(value) => format!("{value:.0}"),
            Self::TooSlow => format!("over {} s", PATIENCE.as_secs()),
            Self::Absent => "-".to_owned(),
        })
    }
}

#[derive(Clone)]
pub struct Row {
    pub key: &'static str,
    pub about: String,
    /// In the order of [`Name::ALL`].
    pub figures: [Figure; Name::ALL.len()],
}

/// `rows`, and then each ratio whose two rows are among them.
fn with_ratios(rows: &[Row]) -> impl Iterator<Item = Row> {
    let figures = |key| rows.iter().find(|row| row.key == key).map(|row| row.figures);
    let ratios = RATIOS.iter().filter_map(move |&(key, over, under)| {
        let (numerators, denominators) = (figures(over)?, figures(under)?);
        let figures = array::from_fn(|index| match (numerators[index], denominators[index]) {
            (Figure::Is(numerator), Figure::Is(denominator)) => Figure::Is(numerator / denominator),
            _ => Figure::Absent,
        });
        Some(Row { key, about: format!("{over} ÷ {under}"), figures })
    });
    rows.iter().cloned().chain(ratios)
}

pub fn table(rows: &[Row]) -> String {
    let names = Name::ALL.map(|name| format!("{name:>11}")).concat();
    let line = |Row { key, about, figures }| {
        format!("{key:<20}{}   {about}\n", figures.map(|figure| format!("{figure:>11}")).concat())
    };
    format!("{:<20}{names}\n{}", "", with_ratios(rows).map(line).collect::<String>())
}

/// Every key has every contestant, with `null` where there is no figure.
pub fn json(rows: &[Row]) -> String {
    let figures =
        |row: &Row| Value::from_iter(Name::ALL.map(Name::as_str).into_iter().zip(row.figures.map(Figure::value)));
    format!("{:#}", with_ratios(rows).map(|row| (row.key, figures(&row))).collect::<Value>())
}
