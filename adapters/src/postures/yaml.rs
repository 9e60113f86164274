//! Parses one YAML document within tight limits, and puts the parser's errors in a user's words.

use std::path::Path;

use depute_messages::text;
use serde::de::DeserializeOwned;
use serde_saphyr::{Error, MessageFormatter, Options, UserMessageFormatter};

use super::{Problem, within_limit};

/// A posture has a few dozen nodes. The parser's own limits take seconds to stop an alias bomb.
const MAX_NODES: usize = 10_000;

pub(super) fn parse<T: DeserializeOwned>(file: &Path, bytes: &[u8]) -> Result<T, Problem> {
    within_limit(file, bytes)?;
    match serde_saphyr::from_reader_with_options(bytes, options()) {
        Ok(Some(parsed)) => Ok(parsed),
        Ok(None) => Err(Problem::new(file, None, "it is empty; fill it in, or remove it")),
        Err(error) => Err(problem(file, 0, &error)),
    }
}

/// A part of `file` that may not be YAML, and is then `None`. Only to pass a limit is an error.
pub(super) fn attempt<T: DeserializeOwned>(file: &Path, lines_before: u64, text: &str) -> Result<Option<T>, Problem> {
    let mut options = options();
    options.strict_booleans = true;
    serde_saphyr::from_str_with_options(text, options).or_else(|error| match error.original_error() {
        Error::Budget { .. }
        | Error::AliasReplayLimitExceeded { .. }
        | Error::AliasExpansionLimitExceeded { .. }
        | Error::AliasReplayStackDepthExceeded { .. } => Err(problem(file, lines_before, &error)),
        _ => Ok(None),
    })
}

fn problem(file: &Path, lines_before: u64, error: &Error) -> Problem {
    Problem::new(file, error.location().map(|at| lines_before + at.line()), explain(error.original_error()))
}

fn options() -> Options {
    let mut options = serde_saphyr::options! { with_snippet: false };
    options.alias_limits.max_total_replayed_events = MAX_NODES;
    let budget = options.budget.get_or_insert_default();
    budget.max_nodes = MAX_NODES;
    budget.max_total_scalar_bytes = 4 << 20;
    options
}

fn explain(error: &Error) -> String {
    let plain = UserMessageFormatter.format_message(error);
    match error {
        Error::SerdeUnknownField { field, expected, .. } => {
            format!("unknown key `{}`; remove it, or use one of: {}", text::cut(field, 80), expected.join(", "))
        }
        Error::InvalidScalar { ty: "u32" | "u64", .. } => "expected a whole number such as 5000, without quotes".into(),
        Error::InvalidScalar { ty: "floating point", .. } => "expected a number such as 0.7".into(),
        Error::InvalidScalar { ty: "boolean", .. } => "expected true or false".into(),
        Error::Unexpected { expected: "mapping start", .. } => {
            "expected keys with values, as in {key: value}, with a plain space after each colon".into()
        }
        Error::Unexpected { expected: "sequence start", .. } => "expected a list, as in [one, two]".into(),
        Error::Unexpected { expected: "string scalar", .. } => "expected text; put the value in quotes".into(),
        Error::MultipleDocuments { .. } => "a second document starts here; give each posture its own file".into(),
        Error::ExternalMessage { .. } => {
            format!("not valid YAML: {plain}; indent with spaces, and quote text that holds `: ` or starts with a sign")
        }
        Error::IOError { .. } => format!("{plain}; save the file as UTF-8"),
        _ => plain.into_owned(),
    }
}
