//! The changes to a request that a server asks for by refusing it.
//!
//! Which model takes what changes with every release, and no list of names stays right. A refused
//! request is free, so the server is asked, and its refusal is read. This ends, since each change is
//! made once, each level of effort is refused once, and the output limit only falls.

use std::iter;

use depute_messages::model::ReasoningEffort;
use serde_json::Value;

use super::complaint::{self, Cause};

/// The output limit is not lowered past this, where a reply is of no use.
const LOWEST_LIMIT: u64 = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Change {
    /// Many reasoning models have a fixed temperature.
    NoTemperature,
    /// And a fixed `top_p`.
    NoTopP,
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

impl Change {
    /// How the request then differs, if that departs from what the user asked for or expects.
    fn words(self) -> Option<&'static str> {
        match self {
            Self::NoTemperature => Some("without its `temperature`"),
            Self::NoTopP => Some("without its `top_p`"),
            Self::NoReasoningBesideTools => {
                Some("with reasoning off; to keep it, name the model as openai-responses:NAME")
            }
            Self::NoSchema | Self::NoStreamOptions | Self::NoEncryptedReasoning | Self::CompletionLimit => None,
        }
    }
}

/// Each change, with the fields of the body that it is about in each format, and words of its refusal.
const SIGNS: [(Change, &[&str], &[&str]); 7] = [
    (Change::NoTemperature, &["/temperature", "/generationConfig/temperature"], &["temperature"]),
    (Change::NoTopP, &["/top_p", "/generationConfig/topP"], &["top_p", "topp"]),
    (
        Change::NoSchema,
        &["/response_format", "/text/format", "/output_config/format", "/generationConfig/responseJsonSchema"],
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

/// The names of the output limit's field.
const LIMIT_FIELD: &[&str] = &[
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "maxoutputtokens",
    "max_new_tokens",
    "maxtokens",
    "max_gen_len",
    "n_predict",
];
/// What else servers call the output limit.
const LIMIT: &[&str] = &[
    "in the completion",
    "in the output",
    "output tokens",
    "completion tokens",
    "max tokens",
    "maximum tokens you requested",
];
/// Words which show that a number in a refusal is a lower bound.
const TOO_LOW: &[&str] = &["must be greater", "should be greater", "at least", "minimum", ">="];
const TOO_HIGH: &[&str] = &[
    "too large",
    "too high",
    "too big",
    "too many",
    "exceed",
    "maximum",
    "less than",
    "at most",
    "up to",
    "fewer",
    "<=",
    "range",
    "between",
    "not be greater",
    "n't be greater",
    "no greater",
    "is greater",
    "larger than",
    "higher than",
    "more than",
];
/// What servers call the reasoning effort, or the thinking that it turns on or off.
const EFFORT: &[&str] = &[
    "effort",
    "thinking level",
    "thinking_level",
    "thinkinglevel",
    "thinking budget",
    "thinking_budget",
    "thinking.type",
    "adaptive thinking",
    "support thinking",
    "support reasoning",
    "reasoning is mandatory",
    "'reasoning'",
];
/// Words which show that the limit is too high only beside this input.
const WINDOW: &[&str] = &["context", "input", "prompt", "messages", "credits"];

/// How a request differs from the one that would be sent to a server of which nothing is known.
#[derive(Clone, Copy, Default)]
pub(super) struct Amendments {
    changes: u8,
    /// A bit for each level of reasoning effort that the model has refused.
    refused_efforts: u8,
    /// An output limit that the model takes.
    model_limit: Option<u64>,
    /// An output limit for this request alone, such as one that leaves room for its input.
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

    /// The effort to send in place of `wanted`. For a level that was refused, it is the next toward the middle
    /// that the API `has`. If `low`, `medium` or `high` was refused, the model takes none.
    pub(super) fn effort(
        self,
        wanted: ReasoningEffort,
        has: impl Fn(ReasoningEffort) -> bool,
    ) -> Option<ReasoningEffort> {
        let inward = |effort: &ReasoningEffort| match effort {
            ReasoningEffort::None => Some(ReasoningEffort::Minimal),
            ReasoningEffort::Minimal => Some(ReasoningEffort::Low),
            ReasoningEffort::Max => Some(ReasoningEffort::XHigh),
            ReasoningEffort::XHigh => Some(ReasoningEffort::High),
            _ => None,
        };
        iter::successors(Some(wanted), inward)
            .find(|&effort| has(effort) && self.refused_efforts & 1 << effort as u8 == 0)
    }

    /// These amendments and one more, if the `status` and `body` of a refusal ask for one. The refused request was
    /// `sent`, with this output `limit` and `effort`. Also returns words for the change, if the user should know of it.
    pub(super) fn after(
        self,
        status: u16,
        body: &Value,
        sent: &Value,
        limit: u64,
        effort: Option<ReasoningEffort>,
    ) -> Option<(Self, Option<&'static str>)> {
        let message = complaint::words(body).to_lowercase();
        // A limit by the minute counts the output limit too. Any other 429 is about what was sent before.
        let is_oversized = matches!(status, 400 | 413 | 429)
            && matches!(complaint::cause(Some(status), body), Some(Cause::Oversized))
            && message.contains("token");
        // First, because vLLM names both fields when it means the number.
        if is_oversized || is_too_high(status, &message, limit) {
            let half = Some(Some(limit / 2).filter(|&half| half >= LOWEST_LIMIT)?);
            // A 500 may be a passing fault, so nothing is learnt from it.
            let amended = match is_oversized || status == 500 || says(&message, WINDOW) {
                true => Self { window_limit: half, ..self },
                false => Self { model_limit: half, ..self },
            };
            return Some((amended, Some("with a lower output limit")));
        }
        let whole = matches!(status, 400 | 422).then(|| body.to_string().to_lowercase())?;
        let is_beside_tools = whole.contains("tools with reasoning_effort");
        // A setting that is merely out of range is for the user to mend.
        let is_fixed = says(&whole, &["support", "deprecated", "only"]);
        let asked = SIGNS.into_iter().map(|(change, fields, signs)| (change, fields, says(&whole, signs))).find(
            |&(change, fields, is_named)| {
                is_named
                    && !self.has(change)
                    && fields.iter().any(|field| sent.pointer(field).is_some())
                    && (is_fixed || !matches!(change, Change::NoTemperature | Change::NoTopP))
                    // Anthropic has the effort beside the schema, in `output_config`.
                    && !(change == Change::NoSchema && effort.is_some() && says(&whole, EFFORT))
            },
        );
        if let Some((change, ..)) = asked {
            return Some((Self { changes: self.changes | bit(change), ..self }, change.words()));
        }
        let refused = effort.filter(|_| says(&whole, EFFORT) && !is_beside_tools)?;
        let amended = Self { refused_efforts: self.refused_efforts | 1 << refused as u8, ..self };
        Some((amended, Some("with the next level of `reasoning_effort`, or with none")))
    }

    /// Keeps those of `accepted` that hold for every request to the model. The refusal of a schema
    /// may be of that schema alone, and one long input must not shorten the answers of all sessions.
    pub(super) fn learn(&mut self, accepted: Self) {
        self.changes |= accepted.changes & !bit(Change::NoSchema);
        self.refused_efforts |= accepted.refused_efforts;
        self.model_limit = self.model_limit.into_iter().chain(accepted.model_limit).min();
    }
}

/// `body` without its transcript, which no refusal is matched against.
pub(super) fn outline(mut body: Value) -> Value {
    for field in ["messages", "input", "contents"] {
        body.get_mut(field).map(Value::take);
    }
    body
}

/// Whether a refusal says that the output `limit` is too high.
fn is_too_high(status: u16, message: &str, limit: u64) -> bool {
    let names_field = says(message, LIMIT_FIELD);
    let in_words = (names_field || says(message, LIMIT)) && says(message, TOO_HIGH);
    // Gateways repeat the status in the message, and a small number is more likely a version.
    let is_bound = |number| (LOWEST_LIMIT..limit).contains(&number) && number != u64::from(status);
    match status {
        400 | 422 => in_words || (names_field && !says(message, TOO_LOW) && numbers(message).any(is_bound)),
        402 | 413 => in_words,
        500 => in_words && names_field,
        _ => false,
    }
}

/// The whole numbers that stand alone in `message`, and not in a name such as `gpt-4-0613`.
fn numbers(message: &str) -> impl Iterator<Item = u64> {
    let words = message.split(|c: char| !c.is_alphanumeric() && !"-_.,".contains(c));
    words.filter_map(|word| word.trim_end_matches('.').replace(',', "").parse().ok())
}

fn bit(change: Change) -> u8 {
    1 << change as u8
}

fn says(words: &str, signs: &[&str]) -> bool {
    signs.iter().any(|sign| words.contains(sign))
}
