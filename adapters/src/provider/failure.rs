//! Sorts what went wrong into the kinds of [`ModelError`], which decide the charge and the retry.
//!
//! A failure is free only if the request never left, or the server said that it did not serve it.
//! In doubt it counts as taken.

use std::error::Error;
use std::iter;
use std::time::Duration;

use depute_messages::model::ModelError;
use genai::BoxError;
use reqwest::StatusCode;
use serde_json::Value;

use super::endpoint::Endpoint;
use super::retry_after;

/// What went wrong, in words that may still hold credentials.
pub(super) enum Failure {
    /// The request could not be built.
    Unsendable(BoxError),
    /// There was no connection.
    Unreached(String),
    /// The server turned the request down.
    Status { status: StatusCode, body: Value, pause: Option<Duration> },
    /// The server took the request, and then reported an error.
    Reported(Value),
    /// The request left, and the reply stopped short.
    Cut(String),
}

impl Failure {
    /// Reads an error from genai's stream.
    pub(super) fn of(error: genai::Error, had_output: bool) -> Self {
        match error {
            genai::Error::WebStream { error, .. } => match error.downcast::<genai::Error>() {
                Ok(inner) => Self::of(*inner, had_output),
                Err(error) => match error.downcast_ref::<reqwest::Error>() {
                    Some(http) if http.is_builder() => Self::Unsendable(error),
                    Some(http) if http.is_connect() => Self::Unreached(root_cause(&*error)),
                    _ => Self::Cut(root_cause(&*error)),
                },
            },
            genai::Error::HttpError { status, body, headers, .. } => {
                let body = serde_json::from_str(&body).unwrap_or(Value::String(body));
                Self::Status { status, body, pause: retry_after::read(&headers) }
            }
            // A gateway that has already answered 200 puts the real status in the stream.
            genai::Error::ChatResponse { body, .. } => match status_in(&body) {
                Some(status) if !had_output => Self::Status { status, body, pause: None },
                _ => Self::Reported(body),
            },
            genai::Error::StreamParse { serde_error, .. } => Self::Cut(format!("a chunk is not JSON: {serde_error}")),
            other => Self::Cut(root_cause(&other)),
        }
    }

    /// The error for the core, with a message that is safe to show.
    pub(super) fn explain(self, endpoint: &Endpoint) -> ModelError {
        let (url, secrets) = (endpoint.shown_url(), endpoint.secrets());
        match self {
            Self::Unsendable(error) => {
                ModelError::Rejected(format!("cannot make a request to {url}: {}", secrets.quote(&root_cause(&*error))))
            }
            Self::Unreached(cause) => ModelError::Unavailable(format!("cannot reach {url}: {}", secrets.quote(&cause))),
            Self::Status { status, body, pause } => {
                let message = match secrets.quote(&words(&body)) {
                    words if words.is_empty() => format!("{url} answered {status}"),
                    words => format!("{url} answered {status}: {words}"),
                };
                by_status(status, &body, pause, message, endpoint.vendor.key_variable)
            }
            Self::Reported(body) => {
                ModelError::Interrupted(format!("{url} failed while answering: {}", secrets.quote(&words(&body))))
            }
            Self::Cut(cause) => {
                ModelError::Interrupted(format!("the reply from {url} was cut short: {}", secrets.quote(&cause)))
            }
        }
    }
}

fn by_status(status: StatusCode, body: &Value, pause: Option<Duration>, message: String, key: &str) -> ModelError {
    let rejected = |way_out: &str| ModelError::Rejected(format!("{message} ({way_out})"));
    match status.as_u16() {
        429 if is_out_of_quota(body) => rejected(&format!("add credit, or set {key} to a key that has some")),
        429 => ModelError::RateLimited(message, pause),
        500.. => ModelError::Unavailable(message),
        401 => rejected(&format!("set {key} to a key that this server accepts")),
        404 => rejected("check the model's name and the base URL, which often ends in /v1"),
        300..=399 => rejected("redirects are not followed: use the final address as the base URL"),
        _ => ModelError::Rejected(message),
    }
}

/// The error object, which servers send bare, under `error`, or as the first of a list.
fn detail(body: &Value) -> &Value {
    let body = body.get(0).unwrap_or(body);
    body.get("error").filter(|error| error.is_object()).unwrap_or(body)
}

/// The server's message, or else all that it sent.
fn words(body: &Value) -> String {
    let detail = detail(body);
    let message = [&detail["message"], &detail["error"], &detail["detail"], detail].into_iter().find_map(Value::as_str);
    message.map_or_else(|| body.to_string(), str::to_owned)
}

/// It goes by the code, since some providers word a limit that lifts in a minute as a quota too.
fn is_out_of_quota(body: &Value) -> bool {
    let detail = detail(body);
    detail["code"] == "insufficient_quota" || detail["type"] == "insufficient_quota"
}

fn status_in(error: &Value) -> Option<StatusCode> {
    let code = error["code"].as_u64().filter(|code| (400..600).contains(code))?;
    StatusCode::from_u16(code.try_into().ok()?).ok()
}

/// The outer errors say only that a request failed, and quote its URL with the query.
fn root_cause(error: &(dyn Error + 'static)) -> String {
    iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}
