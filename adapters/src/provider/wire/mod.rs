//! The wire formats. Each turns a [`Prompt`] into a body, and the frames of a stream into a [`Draft`].
//!
//! They do no I/O. What they share is here and beside them: the transcript, the order of a turn's
//! parts, names, schemas and bills.

mod anthropic;
mod bill;
mod completions;
mod draft;
pub(super) mod extra;
mod gemini;
mod layout;
mod names;
mod prompt;
mod responses;
mod schema;
mod think;

use depute_messages::model::ReasoningEffort;
use serde_json::Value;

pub(super) use self::draft::Draft;
pub(super) use self::prompt::Prompt;
use super::format::Format;
use super::vendor::Vendor;

impl Vendor {
    /// What writes its requests and reads its replies.
    pub(super) fn wire(&self) -> &'static dyn Wire {
        match self.format {
            Format::Anthropic => &anthropic::Anthropic,
            Format::Completions => &completions::Completions,
            Format::Gemini => &gemini::Gemini,
            Format::Responses => &responses::Responses,
        }
    }
}

/// One way to talk to a model over HTTP.
pub(super) trait Wire: Sync {
    /// Whether it has a field for the texts at which a reply stops.
    fn takes_stop(&self) -> bool {
        true
    }

    /// The level that it has for `model` which is nearest to `effort`.
    fn nearest_effort(&self, _model: &str, effort: ReasoningEffort) -> ReasoningEffort {
        effort
    }

    /// The request, and a reader for its reply.
    fn encode(&self, prompt: &Prompt<'_>) -> (Value, Box<dyn Decoder>);

    /// How to have the server count the input of a request.
    fn counting(&self, _prompt: &Prompt<'_>) -> Option<Counting> {
        None
    }
}

/// Reads one reply.
pub(super) trait Decoder: Send {
    /// Adds a frame that is not an error to `draft`.
    fn frame(&mut self, frame: &Value, draft: &mut Draft<'_>);

    /// Takes only the bill of a frame that is an error, or that follows one.
    fn salvage(&mut self, _frame: &Value, _draft: &mut Draft<'_>) {}

    /// Adds a reply that came whole, from a server that does not stream. Returns whether `body` is one.
    fn whole(&mut self, body: &Value, draft: &mut Draft<'_>) -> bool;
}

/// A request for a count of tokens.
pub(super) struct Counting {
    pub(super) route: Vec<String>,
    pub(super) body: Value,
    /// Where the answer has the count.
    pub(super) field: &'static str,
    /// Whether the provider says that the count is what it bills.
    pub(super) is_exact: bool,
}

fn text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// Sets a field unless `value` is null or an empty list, both of which strict servers refuse.
fn set(object: &mut Value, field: &str, value: impl Into<Value>) {
    let value = value.into();
    if !value.is_null() && !value.as_array().is_some_and(Vec::is_empty) {
        object[field] = value;
    }
}

/// Adds to a text that arrives in fragments.
fn append(whole: &mut Value, more: &str) {
    match whole {
        Value::String(text) => text.push_str(more),
        other => *other = more.into(),
    }
}

fn without(mut body: Value, fields: &[&str]) -> Value {
    if let Some(body) = body.as_object_mut() {
        body.retain(|field, _| !fields.contains(&field.as_str()));
    }
    body
}
