//! Sorts what went wrong into the kinds of [`ModelError`], which decide the charge and the retry.
//!
//! A failure is free only if the request never left, or the server said that it did not serve it.
//! In doubt it counts as taken.

use std::time::Duration;

use depute_messages::model::ModelError;
use reqwest::StatusCode;
use serde_json::Value;

use super::client::BoxError;
use super::complaint::{self, Cause};
use super::endpoint::Endpoint;
use super::{descriptors, retry_after};
use crate::secrets::root_cause;

const CHECK_URL: &str = "check the base URL, which often ends in /v1";
const NAME_ANOTHER: &str =
    "name another model, with --model PROVIDER:NAME, `model` in depute.yaml or a posture, or Provider::new";

/// What went wrong, in words that may still hold credentials.
pub(super) enum Failure {
    /// The request could not be built.
    Unsendable(BoxError),
    /// There was no connection.
    Unreached(String),
    /// This process has no file descriptor left for a connection.
    NoDescriptor(String),
    /// The server turned the request down.
    Status { status: StatusCode, body: Value, pause: Option<Duration> },
    /// The server took the request, and then reported an error.
    Reported(Value),
    /// The server answered 200 with this, which is no reply: an error, a web page, or something else.
    NoStream(Value),
    /// The server answered 200 with what these words describe. It is no stream, but may be what is left of a reply.
    Unreadable(String),
    /// The server answered with a whole reply in the format of another API.
    Foreign,
    /// The request left, and the reply stopped short.
    Cut(String),
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        match error {
            _ if error.is_builder() => Self::Unsendable(error.without_url().into()),
            _ if error.is_connect() && descriptors::ran_out(&error) => {
                Self::NoDescriptor(root_cause(&error.without_url()))
            }
            _ if error.is_connect() => Self::Unreached(root_cause(&error.without_url())),
            _ => Self::Cut(root_cause(&error.without_url())),
        }
    }
}

impl Failure {
    /// The error that a frame reports. A server that has already answered 200 puts the real status there.
    pub(super) fn in_frame(frame: &Value, had_output: bool) -> Option<Self> {
        let body = match frame["type"].as_str() {
            Some("error") => frame,
            Some("response.failed") => &frame["response"],
            _ if frame["error"].is_null() => return None,
            _ => frame,
        };
        Some(match complaint::status(body) {
            Some(status) if !had_output => Self::Status { status, body: body.clone(), pause: None },
            _ => Self::Reported(body.clone()),
        })
    }

    /// The server's words, if all that went wrong is that it could not parse the model's call.
    pub(super) fn bad_call(&self) -> Option<String> {
        let (Self::Status { body, .. } | Self::Reported(body) | Self::NoStream(body)) = self else { return None };
        complaint::is_bad_call(body).then(|| complaint::words(body))
    }

    /// The error for the core, with a message that is safe to show.
    pub(super) fn explain(self, endpoint: &Endpoint, model: &str) -> ModelError {
        let (url, secrets) = (endpoint.shown_url(model), endpoint.secrets());
        match self {
            Self::Unsendable(error) => {
                ModelError::Rejected(format!("cannot make a request to {url}: {}", secrets.quote(&root_cause(&*error))))
            }
            Self::Unreached(cause) | Self::NoDescriptor(cause) => {
                ModelError::Unavailable(format!("cannot reach {url}: {}", secrets.quote(&cause)))
            }
            Self::Status { status, body, pause } => {
                let message = match secrets.quote(&complaint::words(&body)) {
                    words if words.is_empty() => format!("{url} answered {status}"),
                    words => format!("{url} answered {status}: {words}"),
                };
                by_status(status, &body, pause, message, endpoint.vendor.key_variable)
            }
            Self::Reported(body) => {
                let message = format!("{url} failed while answering: {}", secrets.quote(&complaint::words(&body)));
                match complaint::status(&body).map(|status| status.as_u16()) {
                    None | Some(408 | 429 | 500..) => ModelError::Interrupted(message),
                    Some(_) => ModelError::Unreadable(message),
                }
            }
            Self::NoStream(body) => {
                let words = complaint::words(&body);
                let what = if words.starts_with('<') { "a web page" } else { "no stream and no reply" };
                ModelError::Rejected(format!("{url} answered with {what} ({CHECK_URL}): {}", secrets.quote(&words)))
            }
            Self::Unreadable(what) => ModelError::Interrupted(format!(
                "{url} answered with no stream ({CHECK_URL}): {}",
                secrets.quote(&what)
            )),
            Self::Foreign => ModelError::Unreadable(format!(
                "{url} answered with JSON in the format of another API; name the model with that API's prefix"
            )),
            Self::Cut(cause) => {
                ModelError::Interrupted(format!("the reply from {url} was cut short: {}", secrets.quote(&cause)))
            }
        }
    }
}

fn by_status(status: StatusCode, body: &Value, pause: Option<Duration>, message: String, key: &str) -> ModelError {
    let rejected = |way_out: &str| ModelError::Rejected(format!("{message} ({way_out})"));
    match (status.as_u16(), complaint::cause(Some(status.as_u16()), body)) {
        (402, _) | (400..500, Some(Cause::Quota)) => {
            rejected(&format!("add credit, or set {key} to a key that has some"))
        }
        (401, _) | (400, Some(Cause::Key)) => rejected(&format!("set {key} to a key that this server accepts")),
        (413 | 429, Some(Cause::Oversized)) => rejected("no wait will help: lower the output limit, or send less"),
        (429, _) => ModelError::RateLimited(message, pause.or_else(|| retry_after::in_body(body))),
        (400.., Some(Cause::Context)) => ModelError::ContextFull(format!("the context window is full: {message}")),
        (500.., _) if pause.is_some() => ModelError::RateLimited(message, pause),
        (408 | 500.., _) => ModelError::Unavailable(message),
        (400..500, Some(Cause::Model)) => rejected(NAME_ANOTHER),
        (404, _) => rejected(&format!("{CHECK_URL}, or {NAME_ANOTHER}")),
        (400, Some(Cause::Effort)) => rejected("to give this model tools, name it as openai-responses:NAME"),
        (403, _) => rejected(&format!("set {key} to a key that may use this model")),
        (300..400, _) => rejected("redirects are not followed: use the final address as the base URL"),
        _ => ModelError::Rejected(message),
    }
}
