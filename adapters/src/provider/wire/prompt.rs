//! A request as every wire format sees it: acceptable names and schemas, and turns with their parts in order.

use std::borrow::Cow;

use depute_messages::Attachment;
use depute_messages::chat::{Message, ToolCall, Turn};
use depute_messages::model::{ReasoningEffort, Request};
use serde_json::{Value, json};

use super::layout::{Layout, Slot};
use super::{names, schema, set};
use crate::fingerprint::fingerprint;
use crate::provider::amend::{Amendments, Change};
use crate::provider::endpoint::Endpoint;
use crate::provider::family;

pub(in crate::provider) struct Prompt<'a> {
    pub(in crate::provider) endpoint: &'a Endpoint,
    /// The model as the server knows it.
    pub(in crate::provider) model: &'a str,
    /// The name under which the model keeps reasoning with a turn.
    pub(in crate::provider) name: &'a str,
    pub(in crate::provider) request: &'a Request,
    pub(in crate::provider) amendments: Amendments,
}

/// One part of an earlier turn, with the provider's marks on it.
pub(super) enum Part<'a> {
    Text(&'a str, Value),
    Call(Call<'a>, Value),
    Reasoning(Value),
}

pub(super) struct Call<'a> {
    pub(super) id: &'a str,
    pub(super) name: Cow<'a, str>,
    /// Always an object.
    pub(super) arguments: Value,
}

impl<'a> Prompt<'a> {
    pub(super) fn system(&self) -> Option<&'a str> {
        Some(self.request.system()).filter(|system| !system.trim().is_empty())
    }

    /// The examples, and then the transcript.
    pub(super) fn messages(&self) -> impl Iterator<Item = &'a Message> {
        self.request.examples().iter().chain(self.request.messages())
    }

    /// The attachments of `message`, each as the `part` of a wire format.
    pub(super) fn attached(&self, message: &Message, part: impl Fn(&Attachment) -> Value) -> Vec<Value> {
        self.request.attachments_of(message).map(part).collect()
    }

    /// Each message, and after the last result of a turn, the attachments of all its results. Each of those follows its marker.
    /// It is for the formats that take none in a result.
    pub(super) fn messages_and_later_parts(
        &self,
        text: impl Fn(&str) -> Value,
        part: impl Fn(&Attachment) -> Value,
    ) -> impl Iterator<Item = (&'a Message, Vec<Value>)> {
        let (mut messages, mut later, request) = (self.messages().peekable(), Vec::new(), self.request);
        let is_result = |message: &Message| matches!(message, Message::Tool(_));
        std::iter::from_fn(move || {
            let message = messages.next()?;
            let attached = request.attachments_of(message).filter(|_| is_result(message));
            later.extend(attached.flat_map(|it| [text(&it.to_string()), part(it)]));
            let is_last = !messages.peek().is_some_and(|next| is_result(next));
            Some((message, if is_last { std::mem::take(&mut later) } else { Vec::new() }))
        })
    }

    /// Each tool's name and description, and its schema under `field`.
    pub(super) fn tools(&self, field: &str) -> Vec<Value> {
        let tools = self.request.declared_tools().map(|spec| {
            let mut tool = json!({ "name": names::tool(&spec.name) });
            set(&mut tool, "description", Some(spec.description.as_str()).filter(|text| !text.is_empty()));
            tool[field] = schema::of_arguments(&spec.parameters);
            tool
        });
        tools.collect()
    }

    pub(super) fn has_tools(&self) -> bool {
        self.request.declared_tools().len() > 0
    }

    /// Whether tools are declared, so that the provider's cache stays good, and none may be called.
    pub(super) fn forbids_calls(&self) -> bool {
        self.has_tools() && self.request.tools().len() == 0
    }

    /// Turns the name that a tool was offered under back into its own.
    pub(super) fn restore_name(&self, name: &mut String) {
        if let Some(tool) = self.request.tools().find(|tool| names::tool(&tool.name) == *name) {
            (*tool.name).clone_into(name);
        }
    }

    /// Some servers read zero as no limit.
    pub(in crate::provider) fn output_limit(&self) -> u64 {
        self.amendments.limit(self.request.max_output_tokens().get().clamp(1, i32::MAX as u64))
    }

    /// Whether output may be billed that is never streamed. A deployment's name hides its model, but
    /// only a reasoning model insists on the newer field for the limit.
    pub(in crate::provider) fn reasons_unseen(&self) -> bool {
        let is_asked_to = self.effort().is_some_and(|effort| effort != ReasoningEffort::None);
        is_asked_to || family::reasons_unseen(self.model) || self.needs(Change::CompletionLimit)
    }

    pub(super) fn temperature(&self) -> Option<f64> {
        self.request.temperature().filter(|_| !self.needs(Change::NoTemperature))
    }

    pub(super) fn top_p(&self) -> Option<f64> {
        self.request.settings().top_p.filter(|_| !self.needs(Change::NoTopP))
    }

    pub(super) fn stop(&self) -> Value {
        self.request.settings().stop.clone().into()
    }

    /// The reasoning effort to send: the nearest to the posture's that the API has, and the server has not refused.
    pub(in crate::provider) fn effort(&self) -> Option<ReasoningEffort> {
        let nearest = |effort| self.endpoint.vendor.wire().nearest_effort(self.model, effort);
        self.amendments.effort(nearest(self.request.settings().reasoning_effort?), |effort| nearest(effort) == effort)
    }

    /// The names under which the tools are offered.
    pub(super) fn tool_names(&self) -> Vec<String> {
        self.request.tools().map(|tool| names::tool(&tool.name).into_owned()).collect()
    }

    pub(super) fn needs(&self, change: Change) -> bool {
        self.amendments.has(change)
    }

    /// The schema for the server to enforce, if it can. Most servers enforce one with a grammar
    /// that leaves no way to call a tool, so beside tools it goes only to those known to do better.
    pub(super) fn answer_schema(&self, optional: schema::Optional) -> Option<Value> {
        let beside_tools = self.endpoint.is_official() && (self.endpoint.vendor.schema_beside_tools)(self.model);
        let usable = !self.needs(Change::NoSchema) && (beside_tools || !self.has_tools());
        schema::of_answer(self.request.output_schema().filter(|_| usable)?, optional)
    }

    /// What sends the requests of one posture to the same cache at OpenAI.
    pub(super) fn cache_key(&self) -> Option<String> {
        self.endpoint.is_openai().then(|| fingerprint(self.request.system()))
    }

    /// What this model kept with `turn`. An example, or another model's turn, has nothing.
    pub(super) fn layout(&self, turn: &Turn) -> Layout {
        turn.replay_for(self.name).and_then(|stored| serde_json::from_str(stored).ok()).unwrap_or_default()
    }
}

/// The text and calls of `turn`, in the places that `layout` has for them. A text may be empty.
pub(super) fn parts(turn: &Turn, layout: Layout) -> Vec<Part<'_>> {
    let mut slots = layout.slots;
    if !slots.iter().any(|slot| matches!(slot, Slot::Text(..))) {
        let first_call = slots.iter().position(|slot| matches!(slot, Slot::Call(_)));
        slots.insert(first_call.unwrap_or(slots.len()), Slot::Text(0, Value::Null));
    }
    let last_text = slots.iter().rposition(|slot| matches!(slot, Slot::Text(..)));
    let (mut text, mut calls) = (turn.text.as_str(), turn.calls.iter().map(call));
    let mut parts = Vec::new();
    for (position, slot) in slots.into_iter().enumerate() {
        match slot {
            Slot::Text(bytes, marks) => {
                // The text may have been rewritten, so the last place takes all that is left.
                let bytes = if Some(position) == last_text { text.len() } else { text.floor_char_boundary(bytes) };
                parts.push(Part::Text(&text[..bytes], marks));
                text = &text[bytes..];
            }
            Slot::Call(marks) => parts.extend(calls.next().map(|call| Part::Call(call, marks))),
            Slot::Reasoning(reasoning) => parts.push(Part::Reasoning(reasoning)),
        }
    }
    parts.extend(calls.map(|call| Part::Call(call, Value::Null)));
    parts
}

/// A server may refuse a transcript for a malformed call that its own model wrote. The call's result
/// already tells the model what was wrong, so it goes back in a form that passes.
fn call(call: &ToolCall) -> Call<'_> {
    let arguments = Value::Object(serde_json::from_str(&call.arguments).unwrap_or_default());
    Call { id: &call.id, name: names::tool(&call.name), arguments }
}

/// A content that is `words` alone, or with `attached` parts, a list that starts with them as a part of the type `kind`.
pub(super) fn content(words: &str, kind: &str, attached: Vec<Value>) -> Value {
    if attached.is_empty() {
        words.into()
    } else {
        [json!({ "type": kind, "text": words })].into_iter().chain(attached).collect()
    }
}

/// What OpenAI's APIs want a PDF to be called.
pub(super) fn file_name(pdf: &Attachment) -> String {
    format!("{}.pdf", pdf.handle())
}

/// `text`, or a stand-in for the providers that refuse a blank one.
pub(super) fn not_blank(text: &str) -> &str {
    if text.trim().is_empty() { "(empty)" } else { text }
}

/// Adds `parts` to the last message if it has this `role`, since the results of a turn's calls must share one.
pub(super) fn push(messages: &mut Vec<Value>, role: &str, field: &str, parts: Vec<Value>) {
    match messages.last_mut().filter(|last| last["role"] == role).and_then(|last| last[field].as_array_mut()) {
        Some(earlier) => earlier.extend(parts),
        None if parts.is_empty() => {}
        None => messages.push(json!({ "role": role, field: parts })),
    }
}
