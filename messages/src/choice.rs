//! The error of each setting that is one of a few words.

/// Why a text is none of the words that a setting can be. Its message lists them.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected {0}")]
pub struct ParseChoiceError(pub(crate) &'static str);
