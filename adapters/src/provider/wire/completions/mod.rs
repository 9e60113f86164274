//! OpenAI's Chat Completions, and the dialects of it that other servers speak.

mod reply;

use depute_messages::Attachment;
use depute_messages::chat::{Message, Role, Turn};
use serde_json::{Value, json};

use super::prompt::{Part, content, file_name, parts};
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
        let all = prompt
            .messages_and_later_parts(|text| json!({ "type": "text", "text": text }), |it| attachment(prompt, it));
        let all = all.flat_map(|(next, later)| {
            [Some(message(prompt, next)), (!later.is_empty()).then(|| json!({ "role": "user", "content": later }))]
        });
        for next in all.flatten() {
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

fn message(prompt: &Prompt<'_>, message: &Message) -> Value {
    match message.role() {
        Role::User(text) => {
            json!({ "role": "user", "content": content(text, "text", prompt.attached(message, |it| attachment(prompt, it))) })
        }
        Role::Assistant(turn) => assistant(prompt, turn),
        Role::Tool(result) => {
            json!({ "role": "tool", "tool_call_id": call_id(prompt, &result.call_id), "content": result.content })
        }
    }
}

/// Without `detail`, OpenAI's newer models bill an image at its full size.
fn attachment(prompt: &Prompt<'_>, attachment: &Attachment) -> Value {
    let url = attachment.data_url();
    match (attachment.dimensions(), prompt.endpoint.vendor.prefix) {
        (Some(_), _) => json!({ "type": "image_url", "image_url": { "url": url, "detail": "high" } }),
        (None, "mistral") => json!({ "type": "document_url", "document_url": url }),
        (None, _) => json!({ "type": "file", "file": { "filename": file_name(attachment), "file_data": url } }),
    }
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
