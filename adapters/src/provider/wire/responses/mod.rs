//! OpenAI's Responses. Nothing is stored at the provider, so reasoning travels encrypted with the transcript.

mod reply;

use depute_messages::Attachment;
use depute_messages::chat::{Role, Turn};
use serde_json::{Value, json};

use super::prompt::{Part, content, file_name, parts};
use super::schema::Optional;
use super::{Counting, Decoder, Prompt, Wire, names, set, without};
use crate::provider::amend::Change;

const LONGEST_ID: usize = 64;
/// OpenAI refuses a lower output limit.
const LOWEST_LIMIT: u64 = 16;

pub(in crate::provider) struct Responses;

impl Wire for Responses {
    fn takes_stop(&self) -> bool {
        false
    }

    fn encode(&self, prompt: &Prompt<'_>) -> (Value, Box<dyn Decoder>) {
        let system = prompt.system().map(|system| json!({ "role": "system", "content": system }));
        let mut input = Vec::from_iter(system);
        for message in prompt.messages() {
            let content = |text| content(text, "input_text", prompt.attached(message, attachment));
            match message.role() {
                Role::User(text) => input.push(json!({ "role": "user", "content": content(text) })),
                Role::Assistant(turn) => input.extend(assistant(prompt, turn)),
                Role::Tool(result) => input.push(json!({
                    "type": "function_call_output", "call_id": call_id(&result.call_id), "output": content(&result.content),
                })),
            }
        }
        let limit = prompt.output_limit().max(if prompt.endpoint.is_openai() { LOWEST_LIMIT } else { 0 });
        let mut body = json!({ "model": prompt.model, "stream": true, "store": false, "max_output_tokens": limit });
        body["input"] = input.into();
        if !prompt.needs(Change::NoEncryptedReasoning) {
            body["include"] = json!(["reasoning.encrypted_content"]);
        }
        let mut tools = prompt.tools("parameters");
        for tool in &mut tools {
            tool["type"] = "function".into();
            // The default is strict, which makes every optional argument required.
            tool["strict"] = false.into();
        }
        set(&mut body, "tools", tools);
        set(&mut body, "tool_choice", prompt.forbids_calls().then_some("none"));
        set(&mut body, "temperature", prompt.temperature());
        set(&mut body, "top_p", prompt.top_p());
        set(&mut body, "reasoning", prompt.effort().map(|effort| json!({ "effort": effort })));
        set(&mut body, "prompt_cache_key", prompt.cache_key());
        if let Some(schema) = prompt.answer_schema(Optional::Refused) {
            body["text"] =
                json!({ "format": { "type": "json_schema", "name": "answer", "strict": true, "schema": schema } });
        }
        (body, Box::<reply::Reader>::default())
    }

    fn counting(&self, prompt: &Prompt<'_>) -> Option<Counting> {
        let body = without(
            self.encode(prompt).0,
            &["stream", "store", "max_output_tokens", "include", "temperature", "top_p", "prompt_cache_key"],
        );
        let route = vec!["responses".into(), "input_tokens".into()];
        // A lower output limit is raised, here or by a gateway. The margin of an inexact count pays for that.
        let is_exact = prompt.request.settings().extra_body.is_empty() && prompt.output_limit() >= LOWEST_LIMIT;
        Some(Counting { route, body, field: "input_tokens", is_exact })
    }
}

/// Without `detail`, OpenAI's newer models bill an image at its full size.
fn attachment(attachment: &Attachment) -> Value {
    match attachment.dimensions() {
        Some(_) => json!({ "type": "input_image", "image_url": attachment.data_url(), "detail": "high" }),
        None => json!({ "type": "input_file", "filename": file_name(attachment), "file_data": attachment.data_url() }),
    }
}

fn assistant(prompt: &Prompt<'_>, turn: &Turn) -> Vec<Value> {
    let item = |part| {
        let (mut item, marks) = match part {
            Part::Reasoning(item) => return Some(item),
            Part::Text("", Value::Null) => return None,
            Part::Text(text, marks) => {
                let content = json!([{ "type": "output_text", "text": text, "annotations": [] }]);
                (json!({ "type": "message", "role": "assistant", "status": "completed", "content": content }), marks)
            }
            Part::Call(call, marks) => {
                let (id, arguments) = (call_id(call.id), call.arguments.to_string());
                (json!({ "type": "function_call", "call_id": id, "name": call.name, "arguments": arguments }), marks)
            }
        };
        for field in reply::MARKS {
            set(&mut item, field, marks[field].clone());
        }
        Some(item)
    };
    let mut items: Vec<_> = parts(turn, prompt.layout(turn)).into_iter().filter_map(item).collect();
    // Reasoning is refused without the item that it led to.
    while items.pop_if(|item| item["type"] == "reasoning").is_some() {}
    items
}

fn call_id(id: &str) -> Value {
    names::call_id(id, |id| id.len() <= LONGEST_ID).into()
}
