//! The changes to a request that a server asks for by refusing it.
//!
//! Which model takes what changes with every release, and no list of names stays right. A refused
//! request is free, so the server is asked, and its refusal is read. This ends, since each change is
//! made once and the output limit only falls.

use serde_json::Value;

use super::complaint;
use super::failure::Failure;

/// The output limit is not lowered past this, where a reply is of no use.
const LOWEST_LIMIT: u64 = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Change {
    /// Many reasoning models have a fixed temperature.
    NoTemperature,
    /// The prompt states the answer's schema anyway.
    NoSchema,
    /// Servers that refuse the request for a bill send one unasked.
    NoStreamOptions,
    /// Models that do not reason refuse to be asked for it.
    NoEncryptedReasoning,
    /// Some of OpenAI's models take tools over Chat Completions only with reasoning off.
    NoReasoningBesideTools,
    /// `max_completion_tokens` in place of `max_tokens`.
    CompletionLimit,
}

/// Each change, with the fields of the body that it is about in each format, and words of its refusal.
const SIGNS: [(Change, &[&str], &[&str]); 6] = [
    (Change::NoTemperature, &["/temperature", "/generationConfig/temperature"], &["temperature"]),
    (
        Change::NoSchema,
        &["/response_format", "/text/format", "/output_config", "/generationConfig/responseJsonSchema"],
        &[
            "response_format",
            "text.format",
            "output_config",
            "output format",
            "schema",
            "mime type",
            "json mode",
            "grammar",
        ],
    ),
    (Change::NoStreamOptions, &["/stream_options"], &["stream_options"]),
    (Change::NoEncryptedReasoning, &["/include"], &["encrypted content is not supported", "\"include\""]),
    (Change::NoReasoningBesideTools, &["/tools/0/function"], &["tools with reasoning_effort"]),
    (Change::CompletionLimit, &["/max_tokens"], &["max_completion_tokens"]),
];

/// What servers call the output limit.
const LIMIT: &[&str] = &[
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "maxoutputtokens",
    "max_new_tokens",
    "in the completion",
    "in the output",
    "output tokens",
];
const TOO_HIGH: &[&str] = &["too large", "exceed", "maximum", "less than", "at most", "<=", "range"];
/// Words which show that the limit is too high only beside this input.
const WINDOW: &[&str] = &["context", "input", "prompt", "messages"];

/// How a request differs from the one that would be sent to a server of which nothing is known.
#[derive(Clone, Copy, Default)]
pub(super) struct Amendments {
    changes: u8,
    /// An output limit that the model takes.
    model_limit: Option<u64>,
    /// An output limit that leaves room for this request's input.
    window_limit: Option<u64>,
}

impl Amendments {
    pub(super) fn has(self, change: Change) -> bool {
        self.changes & bit(change) != 0
    }

    /// The output limit to send in place of `wanted`. It is never higher, so it stays within the hold.
    pub(super) fn limit(self, wanted: u64) -> u64 {
        self.model_limit.into_iter().chain(self.window_limit).fold(wanted, u64::min)
    }

    /// These and one more, if the refusal of `sent`, whose output limit was `limit`, asks for one.
    pub(super) fn after(self, failure: &Failure, sent: &Value, limit: u64) -> Option<Self> {
        let Failure::Status { status, body, .. } = failure else { return None };
        let whole = matches!(status.as_u16(), 400 | 422).then(|| body.to_string().to_lowercase())?;
        let message = complaint::words(body).to_lowercase();
        // First, because vLLM names both fields when it means the number.
        if says(&message, LIMIT) && says(&message, TOO_HIGH) {
            let half = Some(Some(limit / 2).filter(|&half| half >= LOWEST_LIMIT)?);
            return Some(match says(&message, WINDOW) {
                true => Self { window_limit: half, ..self },
                false => Self { model_limit: half, ..self },
            });
        }
        // A temperature that is merely out of range is for the user to mend.
        let is_fixed = says(&whole, &["support", "deprecated", "only"]);
        let (change, ..) = SIGNS.into_iter().find(|&(change, fields, signs)| {
            !self.has(change)
                && fields.iter().any(|field| sent.pointer(field).is_some())
                && says(&whole, signs)
                && (change != Change::NoTemperature || is_fixed)
        })?;
        Some(Self { changes: self.changes | bit(change), ..self })
    }

    /// Keeps those of `accepted` that hold for every request to the model. The refusal of a schema
    /// may be of that schema alone, and one long input must not shorten the answers of all sessions.
    pub(super) fn learn(&mut self, accepted: Self) {
        self.changes |= accepted.changes & !bit(Change::NoSchema);
        self.model_limit = self.model_limit.into_iter().chain(accepted.model_limit).min();
    }
}

fn bit(change: Change) -> u8 {
    1 << change as u8
}

fn says(words: &str, signs: &[&str]) -> bool {
    signs.iter().any(|sign| words.contains(sign))
}
