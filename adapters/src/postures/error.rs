//! What is wrong with posture files.

use std::fmt;
use std::path::{Path, PathBuf};

use depute_messages::text;

/// A warning or an error about one file. It displays as `file:line: message`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Problem {
    file: PathBuf,
    line: Option<u64>,
    message: String,
}

impl Problem {
    pub(super) fn new(file: &Path, line: Option<u64>, message: impl AsRef<str>) -> Self {
        Self { file: file.to_owned(), line, message: text::cut(message.as_ref(), 1024).into_owned() }
    }

    /// The file, or the folder that could not be read.
    pub fn file(&self) -> &Path {
        &self.file
    }

    /// The line, from 1, if the fault is on one.
    pub fn line(&self) -> Option<u64> {
        self.line
    }

    /// The cause, and the way out.
    pub fn message(&self) -> &str {
        &self.message
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.file.display())?;
        if let Some(line) = self.line {
            write!(f, ":{line}")?;
        }
        write!(f, ": {}", self.message)
    }
}

/// Why one or more files could not be loaded. It displays as a line for each.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n"))]
pub struct LoadError(pub(super) Vec<Problem>);

impl LoadError {
    /// One problem for each bad file.
    pub fn iter(&self) -> impl Iterator<Item = &Problem> {
        self.0.iter()
    }
}

impl From<Problem> for LoadError {
    fn from(problem: Problem) -> Self {
        Self(vec![problem])
    }
}
