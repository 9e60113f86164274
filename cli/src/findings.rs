//! Warnings and errors about postures and the configuration, and how they are printed.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::path::Path;

use depute::Posture;
use depute::postures::Problem;
use serde::Serialize;

use crate::print;

/// How many kinds of warning a command shows that has other work to do.
const SHOWN: usize = 10;

/// A warning or an error, and where it is.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, thiserror::Error)]
pub(crate) struct Finding {
    /// Empty if no file is at fault.
    file: String,
    line: Option<u64>,
    message: String,
}

impl Finding {
    pub(crate) fn new(file: impl Display, message: impl Display) -> Self {
        Self { file: file.to_string(), line: None, message: message.to_string() }
    }

    pub(crate) fn about(posture: &Posture, message: impl Display) -> Self {
        Self::new(posture.file().map_or_else(|| posture.name().into(), Path::to_string_lossy), message)
    }

    pub(crate) fn on_line(self, line: Option<u64>) -> Self {
        Self { line, ..self }
    }
}

impl From<&Problem> for Finding {
    fn from(problem: &Problem) -> Self {
        Self::new(problem.file().display(), problem.message()).on_line(problem.line())
    }
}

impl Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { file, line, message } = self;
        f.write_str(&print::one_line(&match line {
            Some(line) => format!("{file}:{line}: {message}"),
            None if file.is_empty() => message.clone(),
            None => format!("{file}: {message}"),
        }))
    }
}

/// Prints each warning once, since a collection repeats it in most of its files.
pub(crate) fn summarise(warnings: &[Finding]) {
    let mut alike = BTreeMap::new();
    for warning in warnings {
        alike.entry(&warning.message).and_modify(|(others, _)| *others += 1).or_insert((0, warning));
    }
    let mut alike: Vec<_> = alike.into_values().collect();
    alike.sort_by_key(|&(others, _)| Reverse(others));
    for (others, first) in alike.iter().take(SHOWN) {
        let more = if *others > 0 { format!(" (and {others} more like it)") } else { String::new() };
        print::warning(format_args!("{first}{more}"));
    }
    if alike.len() > SHOWN {
        print::warning(format_args!("{} other warnings; `depute check` lists them all", alike.len() - SHOWN));
    }
}
