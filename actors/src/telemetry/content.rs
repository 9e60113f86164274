//! Prompts and replies as the JSON that the GenAI conventions give them, for a host that asks.

use std::borrow::Cow;

use depute_messages::chat::{Message, ToolCall};
use depute_messages::text;
use serde_json::{Value, json};

/// The most of any one text that a span holds.
const MAX_TEXT_BYTES: usize = 16 * 1024;

pub(super) fn cut(text: &str) -> Cow<'_, str> {
    text::cut(text, MAX_TEXT_BYTES)
}

pub(super) fn instructions(system: &str) -> Option<String> {
    (!system.is_empty()).then(|| parts(system, &[]).to_string())
}

pub(super) fn input<'a>(messages: impl IntoIterator<Item = &'a Message>) -> String {
    let message = |message: &Message| match message {
        Message::User(text) => Some(json!({"role": "user", "parts": parts(text, &[])})),
        Message::Assistant(turn) => Some(json!({"role": "assistant", "parts": parts(&turn.text, &turn.calls)})),
        Message::Tool(result) => {
            let part = json!({"type": "tool_call_response", "id": result.call_id, "response": cut(&result.content)});
            Some(json!({"role": "tool", "parts": [part]}))
        }
        _ => None,
    };
    messages.into_iter().filter_map(message).collect::<Value>().to_string()
}

pub(super) fn output(text: &str, calls: &[ToolCall], finish: &str) -> String {
    json!([{"role": "assistant", "parts": parts(text, calls), "finish_reason": finish}]).to_string()
}

fn parts(text: &str, calls: &[ToolCall]) -> Value {
    let text = (!text.is_empty()).then(|| json!({"type": "text", "content": cut(text)}));
    let call = |call: &ToolCall| {
        let arguments = cut(&call.arguments);
        let arguments = serde_json::from_str(&arguments).unwrap_or_else(|_| Value::from(arguments));
        json!({"type": "tool_call", "id": call.id, "name": call.name, "arguments": arguments})
    };
    text.into_iter().chain(calls.iter().map(call)).collect()
}
