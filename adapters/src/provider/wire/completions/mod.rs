//! OpenAI's Chat Completions, and the dialects of it that other servers speak.

mod reply;

use depute_messages::chat::{Message, Turn};
use serde_json::{Value, json};

use super::prompt::{Part, parts};
use super::schema::Optional;
use super::{Decoder, Prompt, Wire, names, set};
use crate::provider::amend::Change;
use crate::provider::family;
use crate::provider::vendor::Quirk;

/// OpenAI's limit.
const LONGEST_ID: usize = 40;

pub(in crate::provider) struct Completions;

impl Wire for Completions {
    fn encode(&self, prompt: &Prompt<'_>) -> (Value, Box<dyn Decoder>) {
        let system = prompt.system().map(|system| json!({ "role": "system", "content": system }));
        let mut messages = Vec::from_iter(system);
        for next in prompt.messages().filter_map(|next| message(prompt, next)) {
            let follows_result = next["role"] == "user" && messages.last().is_some_and(|last| last["role"] == "tool");
            if follows_result && family::wants_answer_after_result(prompt.model, prompt.endpoint.vendor.prefix) {
                messages.push(json!({ "role": "assistant", "content": "OK" }));
            }
            messages.push(next);
        }
        let mut body = json!({ "model": prompt.model, "stream": true, limit_field(prompt): prompt.output_limit() });
        body["messages"] = messages.into();
        if !prompt.needs(Change::NoStreamOptions) {
            body["stream_options"] = json!({ "include_usage": true });
        }
        let tools = prompt.tools("parameters").into_iter().map(|tool| json!({ "type": "function", "function": tool }));
        set(&mut body, "tools", tools.collect::<Value>());
        set(&mut body, "tool_choice", prompt.forbids_calls().then_some("none"));
        if prompt.needs(Change::NoReasoningBesideTools) && prompt.has_tools() {
            body["reasoning_effort"] = "none".into();
        } else if let Some(effort) = prompt.effort() {
            match prompt.endpoint.vendor.has(Quirk::NestedEffort) {
                true => body["reasoning"] = json!({ "effort": effort }),
                false => body["reasoning_effort"] = json!(effort),
            }
        }
        set(&mut body, "top_p", prompt.top_p());
        set(&mut body, "stop", prompt.stop());
        set(&mut body, "temperature", prompt.temperature());
        set(&mut body, "prompt_cache_key", prompt.cache_key());
        if let Some(schema) = prompt.answer_schema(Optional::Refused) {
            let format = json!({ "name": "answer", "strict": true, "schema": schema });
            body["response_format"] = json!({ "type": "json_schema", "json_schema": format });
        }
        if prompt.endpoint.vendor.serves_claude(prompt.model) {
            body["cache_control"] = json!({ "type": "ephemeral" });
        }
        (body, Box::new(reply::Reader::offered(prompt.tool_names())))
    }
}

/// OpenAI's reasoning models refuse `max_tokens`, also behind a gateway. Other servers may not know
/// the newer field, and ignoring it would leave the output unbounded.
fn limit_field(prompt: &Prompt<'_>) -> &'static str {
    let reasons = family::is_openai_reasoner(prompt.model) || prompt.needs(Change::CompletionLimit);
    let newer = reasons || prompt.endpoint.is_openai() || prompt.endpoint.vendor.has(Quirk::CompletionLimit);
    if newer { "max_completion_tokens" } else { "max_tokens" }
}

fn message(prompt: &Prompt<'_>, message: &Message) -> Option<Value> {
    Some(match message {
        Message::User(text) => json!({ "role": "user", "content": text }),
        Message::Assistant(turn) => assistant(prompt, turn),
        Message::Tool(result) => {
            json!({ "role": "tool", "tool_call_id": call_id(prompt, &result.call_id), "content": result.content })
        }
        _ => return None,
    })
}

fn assistant(prompt: &Prompt<'_>, turn: &Turn) -> Value {
    let layout = prompt.layout(turn);
    let mut message = json!({ "role": "assistant", "content": format!("{}{}", layout.think, turn.text) });
    if prompt.endpoint.vendor.has(Quirk::ReasoningRequired) && !turn.calls.is_empty() {
        message["reasoning_content"] = " ".into();
    }
    let mut calls = Vec::new();
    for part in parts(turn, layout) {
        match part {
            Part::Call(call, extra_content) => {
                let function = json!({ "name": call.name, "arguments": call.arguments.to_string() });
                let mut call = json!({ "id": call_id(prompt, call.id), "type": "function", "function": function });
                set(&mut call, "extra_content", extra_content);
                calls.push(call);
            }
            Part::Reasoning(Value::Object(fields)) => {
                for (field, value) in fields {
                    match field.as_str() {
                        reply::THINKING => message["content"] = thinking_and_text(&value, &turn.text),
                        _ => message[field] = value,
                    }
                }
            }
            Part::Reasoning(_) | Part::Text(..) => {}
        }
    }
    set(&mut message, "tool_calls", calls);
    message
}

/// Mistral has reasoning inside the content.
fn thinking_and_text(thinking: &Value, text: &str) -> Value {
    let thinking = json!({ "type": "thinking", "thinking": [{ "type": "text", "text": thinking }] });
    let text = (!text.is_empty()).then(|| json!({ "type": "text", "text": text }));
    [thinking].into_iter().chain(text).collect()
}

fn call_id(prompt: &Prompt<'_>, id: &str) -> Value {
    let is_taken = |id: &str| match prompt.endpoint.vendor.has(Quirk::NineCharacterIds) {
        true => id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric()),
        // A gateway may carry a signature in a long id.
        false => id.len() <= LONGEST_ID || !prompt.endpoint.is_openai(),
    };
    names::call_id(id, is_taken).into()
}
