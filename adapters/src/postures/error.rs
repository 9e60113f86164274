//! Why posture files could not be loaded.

use std::fmt;
use std::path::{Path, PathBuf};

/// What is wrong with one or more posture files. It displays as a line for each: `file:line: message`.
///
/// The fields tell of the first, and [`iter`](Self::iter) of all.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct LoadError {
    /// The file, or the folder that could not be read.
    pub file: PathBuf,
    /// The line, from 1, if the fault is on one.
    pub line: Option<u64>,
    /// The cause, and the way out.
    pub message: String,
    others: Vec<LoadError>,
}

impl LoadError {
    pub(super) fn new(file: &Path, line: Option<u64>, message: impl Into<String>) -> Self {
        Self { file: file.to_owned(), line, message: message.into(), others: Vec::new() }
    }

    pub(super) fn of_all(errors: Vec<Self>) -> Option<Self> {
        let mut errors = errors.into_iter();
        errors.next().map(|first| Self { others: errors.collect(), ..first })
    }

    /// One error for each bad file, starting with this one.
    pub fn iter(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(&self.others)
    }
}

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.file.display())?;
        if let Some(line) = self.line {
            write!(f, ":{line}")?;
        }
        write!(f, ": {}", self.message)?;
        self.others.iter().try_for_each(|other| write!(f, "\n{other}"))
    }
}
