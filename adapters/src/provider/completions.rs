//! What is particular to Chat Completions, where genai's handling of it will not do.
//!
//! Going out, genai rewrites model names: it drops `ns::`, and reads `-high` or `-max` as a reasoning
//! effort. Coming back, it reports calls, usage and the finish reason only after `[DONE]`, repeats a
//! call whose index skips a number, and drops refusals and calls with no index. So the name is set in
//! the body directly, and those parts of a reply are read from the raw frames.

use std::collections::HashMap;
use std::mem;

use depute_messages::TokenUsage;
use depute_messages::chat::ToolCall;
use genai::chat::{ChatFrameSink, FrameCtx, RawFrameRef};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::endpoint::Endpoint;
use super::stream::Ending;

/// The model that genai is told of: a name that it reads nothing into.
pub(super) const STAND_IN: &str = "model";

/// The fields that replace genai's in the body of a request.
pub(super) fn overrides(endpoint: &Endpoint, model: &str, output_limit: u64) -> Value {
    // OpenAI's reasoning models refuse `max_tokens`, also behind a gateway. Other servers may not know
    // the newer field, and ignoring it would leave the output unbounded.
    let reasons = ["gpt-5", "gpt-6", "o1", "o3", "o4"].iter().any(|family| model.starts_with(family));
    let limit = if reasons || endpoint.is_official() { "max_completion_tokens" } else { "max_tokens" };
    // Some servers read zero as no limit.
    json!({ "model": model, limit: output_limit.clamp(1, i32::MAX as u64) })
}

/// Listens to the frames of one reply.
#[derive(Default)]
pub(super) struct Tap(Mutex<Heard>);

impl Tap {
    /// What the frames so far add up to.
    pub(super) fn ending(&self) -> Ending {
        mem::take(&mut self.0.lock().ending)
    }
}

impl ChatFrameSink for Tap {
    fn on_frame(&self, _: &FrameCtx, frame: RawFrameRef<'_>) {
        // genai reports a frame that is not JSON.
        if let Some(chunk) = frame.json() {
            self.0.lock().chunk(&chunk);
        }
    }
}

#[derive(Default)]
struct Heard {
    ending: Ending,
    /// The position in `ending.calls` of the latest call with each of the server's indexes.
    positions: HashMap<Option<u64>, usize>,
}

impl Heard {
    fn chunk(&mut self, chunk: &Value) {
        let choice = &chunk["choices"][0];
        for fragment in choice["delta"]["tool_calls"].as_array().into_iter().flatten() {
            self.fragment(fragment);
        }
        if let Some(refusal) = text(&choice["delta"]["refusal"]) {
            self.ending.refusal.push_str(refusal);
        }
        if let Some(reason) = text(&choice["finish_reason"]) {
            self.ending.reason = Some(reason.to_owned().into());
        }
        // Some servers send a running total with every chunk.
        self.ending.usage = usage(&chunk["usage"]).or(self.ending.usage);
    }

    fn fragment(&mut self, fragment: &Value) {
        let index = fragment["index"].as_u64();
        let (id, name) = (text(&fragment["id"]), text(&fragment["function"]["name"]));
        let calls = &mut self.ending.calls;
        // Some servers give every call the same index, or none. A name then starts the next call,
        // unless the id shows that it is only being repeated.
        let continues = |call: &ToolCall| match (name, id) {
            (Some(_), _) if call.name.is_empty() => true,
            (Some(_), Some(id)) => call.id.is_empty() || call.id == id,
            (Some(_), None) => index.is_some(),
            (None, _) => true,
        };
        let position = self.positions.get(&index).copied().filter(|&at| calls.get(at).is_some_and(continues));
        let position = position.unwrap_or_else(|| {
            calls.push(ToolCall::new("", ""));
            calls.len() - 1
        });
        self.positions.insert(index, position);

        let call = &mut calls[position];
        for (field, value) in [(&mut call.id, id), (&mut call.name, name)] {
            if field.is_empty() {
                field.push_str(value.unwrap_or_default());
            }
        }
        match &fragment["function"]["arguments"] {
            Value::Null => {}
            Value::String(more) => call.arguments.push_str(more),
            whole => call.arguments.push_str(&whole.to_string()),
        }
    }
}

fn text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

/// A bill that can be believed. No prompt is empty, so zero is from a server that does not count.
fn usage(usage: &Value) -> Option<TokenUsage> {
    let count = |value: &Value| value.as_u64().filter(|&count| count <= u64::from(u32::MAX));
    let input = count(&usage["prompt_tokens"]).filter(|&input| input > 0)?;
    // Some servers bill reasoning in the total alone.
    let rest = count(&usage["total_tokens"]).unwrap_or(0).saturating_sub(input);
    let mut bill = TokenUsage::new(input, count(&usage["completion_tokens"])?.max(rest));

    let details = &usage["prompt_tokens_details"];
    let read = count(&details["cached_tokens"]).unwrap_or(0).min(input);
    bill.cache_read = read.into();
    bill.cache_write = count(&details["cache_write_tokens"]).unwrap_or(0).min(input - read).into();
    Some(bill)
}
