//! Reads the body of an error, in any provider's shape.

use reqwest::StatusCode;
use serde_json::Value;

/// What the status alone does not tell.
#[derive(Clone, Copy)]
pub(super) enum Cause {
    Key,
    /// Credit or a quota is used up, for longer than is worth waiting.
    Quota,
    /// The request alone is over the limit for a minute.
    Oversized,
    Context,
    /// No model has that name, or it has been retired.
    Model,
    /// The model takes no tools over Chat Completions, even with reasoning off.
    Effort,
}

/// Codes and phrases, in lower case. The word "quota" is not one: Gemini says it of a limit that lifts in a minute.
const SIGNS: [(Cause, &[&str]); 6] = [
    (Cause::Key, &["api_key_invalid", "api key not valid", "incorrect api key"]),
    (
        Cause::Quota,
        &[
            "insufficient_quota",
            "exceeded_current_quota",
            "billing_error",
            "credit balance is too low",
            "insufficient balance",
            "api usage limits",
            "spend_limit",
            "spending limit",
            "spending cap",
            "credits are depleted",
            "perday",
            "per day",
            "per-day",
        ],
    ),
    (
        Cause::Context,
        &[
            "context_length_exceeded",
            "maximum context length",
            "maximum prompt length",
            "exceeds the context window",
            "prompt is too long",
            "exceed context limit",
            "exceeds the maximum number of tokens allowed",
            "exceeds the available context size",
            "longer than the model's context length",
            "exceeded model token limit",
            "exceed_context_size",
            "context overflow",
            "context the overflows",
            "input is too long",
            "input too long",
            "prompt too long",
            "too many total text bytes",
            "reduce the length of the messages",
        ],
    ),
    (Cause::Oversized, &["request too large"]),
    (
        Cause::Model,
        &[
            "model_not_found",
            "model not found",
            "no such model",
            "unknown model",
            "invalid model",
            "not a valid model",
            "is not found for api version",
            "supported api model names",
            "model not exist",
            "try pulling it",
            "model_decommissioned",
            "model is deprecated",
            "model is no longer available",
            "has been retired",
        ],
    ),
    (Cause::Effort, &["tools with reasoning_effort"]),
];

/// A message that has one of these and one of `EXCESS` also tells of a full window.
const WINDOW: [&str; 9] = [
    "context length",
    "context window",
    "context size",
    "context limit",
    "n_ctx",
    "max_model_len",
    "maximum model length",
    "input length",
    "input tokens",
];
const EXCESS: [&str; 9] = [
    "exceed",
    "greater than",
    "longer than",
    "larger than",
    "too long",
    "too large",
    "too many",
    "not enough",
    "not fit",
];
/// With one of these, the same words tell of a limit that lifts.
const TRANSIENT: [&str; 3] = ["rate limit", "per minute", "try again"];

/// Codes and phrases by which a server says that the model made a call that it could not parse.
const BAD_CALL: [&str; 5] = [
    "tool_use_failed",
    "malformed_function_call",
    "error parsing tool call",
    "failed to parse tool call",
    "tool call validation failed",
];

/// Whether `body` tells of a call that the server could not parse.
pub(super) fn is_bad_call(body: &Value) -> bool {
    says(&format!("{} {}", detail(body)["code"], words(body)).to_lowercase(), &BAD_CALL)
}

/// The cause that `body` gives. An error inside a stream may have no `status`.
pub(super) fn cause(status: Option<u16>, body: &Value) -> Option<Cause> {
    let said = body.to_string().to_lowercase();
    let named = SIGNS.into_iter().find(|(_, signs)| says(&said, signs)).map(|(cause, _)| cause);
    named.or_else(|| {
        let message = words(body).to_lowercase();
        let is_transient = matches!(status, Some(502..=504 | 529)) || says(&message, &TRANSIENT);
        (!is_transient && says(&message, &WINDOW) && says(&message, &EXCESS)).then_some(Cause::Context)
    })
}

fn says(words: &str, signs: &[&str]) -> bool {
    signs.iter().any(|sign| words.contains(sign))
}

/// The error object, which servers send bare, under `error`, or as the first of a list.
pub(super) fn detail(body: &Value) -> &Value {
    let body = body.get(0).unwrap_or(body);
    body.get("error").filter(|error| error.is_object()).unwrap_or(body)
}

/// The server's message, or else all that it sent.
pub(super) fn words(body: &Value) -> String {
    let detail = detail(body);
    let message = [&detail["message"], &detail["error"], &detail["detail"], &detail["msg"], detail]
        .into_iter()
        .find_map(Value::as_str);
    message.map_or_else(|| body.to_string(), str::to_owned)
}

/// The status that an error inside a stream stands for.
pub(super) fn status(body: &Value) -> Option<StatusCode> {
    let detail = detail(body);
    let named = |name: &Value| match name.as_str()? {
        "invalid_request_error" | "invalid_prompt" | "context_length_exceeded" => Some(400),
        "authentication_error" => Some(401),
        "billing_error" | "insufficient_quota" => Some(402),
        "rate_limit_error" | "rate_limit_exceeded" => Some(429),
        "api_error" | "server_error" => Some(500),
        "overloaded_error" | "server_is_overloaded" => Some(529),
        _ => None,
    };
    let code = detail["code"].as_u64().filter(|code| (400..600).contains(code));
    let code = code.or_else(|| named(&detail["code"])).or_else(|| named(&detail["type"]));
    let code = code.or_else(|| matches!(cause(None, body), Some(Cause::Context | Cause::Model)).then_some(400));
    let code = code.or_else(|| words(body).to_lowercase().contains("rate limit").then_some(429))?;
    StatusCode::from_u16(code.try_into().ok()?).ok()
}
