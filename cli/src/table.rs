//! Rows of text in columns.

use std::ops::Range;

use crate::print;

/// A longer cell pushes the rest of its row aside, and not the whole column.
const WIDEST: usize = 40;

/// The columns in `numbers` are aligned to the right. A column with nothing in it is left out.
pub(crate) fn of<const N: usize>(
    head: [&str; N],
    numbers: Range<usize>,
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let mut rows = Vec::from_iter(rows.map(|row| row.map(|cell| print::one_line(&cell))));
    let used = Vec::from_iter((0..N).filter(|&column| rows.iter().any(|row| !row[column].is_empty())));
    rows.insert(0, head.map(str::to_owned));
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(WIDEST));
    let line = |row: &[String; N]| {
        let cell = |&column: &usize| match (&row[column], widths[column]) {
            (text, width) if numbers.contains(&column) => format!("{text:>width$}  "),
            (text, width) => format!("{text:width$}  "),
        };
        used.iter().map(cell).collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
