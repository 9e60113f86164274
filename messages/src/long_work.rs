//! What a session does about a full window and about its limits.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{ParseChoiceError, Tokens};

/// The settings of a posture or of a runtime for long work. Each is documented at the method of `Posture` that sets it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[expect(missing_docs, reason = "see the type")]
pub struct LongWork {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compaction: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub working_size: Option<Tokens>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub closing_answer: Option<ClosingAnswer>,
}

impl LongWork {
    /// No smaller working size leaves room for a summary and a page of a result.
    pub const LEAST_SIZE: u64 = 2000;

    /// These settings, with the gaps filled from `others`.
    #[must_use]
    pub fn or(self, others: Self) -> Self {
        Self {
            compaction: self.compaction.or(others.compaction),
            working_size: self.working_size.or(others.working_size),
            closing_answer: self.closing_answer.or(others.closing_answer),
        }
    }

    /// Whether compaction is on, and not only a rescue.
    pub fn compacts(self) -> bool {
        self.compaction == Some(true)
    }

    /// Whether nothing is set.
    pub fn is_unset(&self) -> bool {
        *self == Self::default()
    }

    /// What is out of its range.
    pub fn fault(self) -> Option<&'static str> {
        let is_tiny = self.working_size.is_some_and(|size| size < Self::LEAST_SIZE);
        is_tiny.then_some("`working_size` is too small to work in; give at least 2000 tokens")
    }
}

/// Whether a session that reaches a limit of turns, tool calls, tokens or cost is asked what it found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", try_from = "String")]
#[non_exhaustive]
pub enum ClosingAnswer {
    /// It is not asked.
    Off,
    /// It is asked at the limit, with as much of its transcript as the budget still pays for.
    On,
    /// As `On`, but a turn before its tokens or its money run out, so that it is asked with all of its transcript.
    Early,
}

impl fmt::Display for ClosingAnswer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Off => "off",
            Self::On => "on",
            Self::Early => "early",
        })
    }
}

impl FromStr for ClosingAnswer {
    type Err = ParseChoiceError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().to_ascii_lowercase().as_str() {
            "off" | "false" | "no" => Ok(Self::Off),
            "on" | "true" | "yes" => Ok(Self::On),
            "early" => Ok(Self::Early),
            _ => Err(ParseChoiceError("on, off or early")),
        }
    }
}

impl TryFrom<String> for ClosingAnswer {
    type Error = ParseChoiceError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

/// How a transcript was made shorter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CompactionKind {
    /// Results that the model had yet to read were replaced by their starts and their handles.
    SetAside,
    /// Old results were replaced by their handles.
    Cleared,
    /// Old messages were replaced by a summary and a handle.
    Summarised,
}
