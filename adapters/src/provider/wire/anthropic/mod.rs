//! Anthropic's Messages.
//!
//! A thinking block is signed together with all that came before it, and is refused after anything
//! else. A hook, a compaction or a change of tools can change that. So each turn keeps a digest
//! of what it followed, and goes back without its thinking if that is no longer there.

mod reply;

use depute_messages::Attachment;
use depute_messages::chat::{Message, Role};
use depute_messages::model::ReasoningEffort;
use depute_messages::text::is_plain_name;
use serde_json::{Value, json};

use super::prompt::{Part, content, not_blank, parts, push};
use super::schema::Optional;
use super::{Counting, Decoder, Prompt, Wire, names, set, without};
use crate::fingerprint::fingerprint;
use crate::provider::family;

pub(in crate::provider) struct Anthropic;

impl Wire for Anthropic {
    fn nearest_effort(&self, _: &str, effort: ReasoningEffort) -> ReasoningEffort {
        if effort == ReasoningEffort::Minimal { ReasoningEffort::Low } else { effort }
    }

    fn encode(&self, prompt: &Prompt<'_>) -> (Value, Box<dyn Decoder>) {
        let mut tools = prompt.tools("input_schema");
        let mut system = Vec::from_iter(prompt.system().map(text));
        let mut digest = fingerprint(&json!([tools, system]).to_string());
        // Siblings share the tools, the system prompt and the examples, which are cached in that order.
        cache_up_to(system.last_mut().or(tools.last_mut()));

        let turns = prompt.messages().enumerate().skip(prompt.request.examples().len());
        let last_turn = turns.filter(|(_, message)| matches!(message, Message::Assistant(_))).last().map(|(at, _)| at);
        let mut messages = Vec::new();
        for (position, message) in prompt.messages().enumerate() {
            // A mark finds what was cached at most twenty blocks before it, and ten calls with their
            // results fill those. So the end of the last request is marked again.
            if Some(position) == last_turn {
                cache_up_to(last_block(&mut messages));
            }
            let (role, blocks) = blocks(prompt, message, &digest);
            digest = fingerprint(&json!([digest, role, blocks]).to_string());
            push(&mut messages, role, "content", blocks);
            if position + 1 == prompt.request.examples().len() {
                cache_up_to(last_block(&mut messages));
            }
        }
        // A write to the cache costs more than plain input. With no tools, only a chat is likely to have a next turn to read it.
        if prompt.has_tools() || last_turn.is_some() {
            cache_up_to(last_block(&mut messages));
        }

        let mut body = json!({ "model": prompt.model, "stream": true, "max_tokens": prompt.output_limit() });
        set(&mut body, "tools", tools);
        set(&mut body, "tool_choice", prompt.forbids_calls().then(|| json!({ "type": "none" })));
        set(&mut body, "system", system);
        body["messages"] = messages.into();
        // The scale ends at 1 here, and at 2 elsewhere.
        set(&mut body, "temperature", prompt.temperature().map(|temperature| temperature.min(1.0)));
        if let Some(schema) = prompt.answer_schema(Optional::Allowed) {
            body["output_config"] = json!({ "format": { "type": "json_schema", "schema": schema } });
        }
        set(&mut body, "top_p", prompt.top_p());
        set(&mut body, "stop_sequences", prompt.stop());
        match prompt.effort() {
            Some(ReasoningEffort::None) => body["thinking"] = json!({ "type": "disabled" }),
            Some(effort) => {
                body["output_config"]["effort"] = json!(effort);
                if family::is_claude_that_thinks_if_asked(prompt.model) {
                    body["thinking"] = json!({ "type": "adaptive" });
                }
            }
            None => {}
        }
        (body, Box::new(reply::Reader::after(digest)))
    }

    fn counting(&self, prompt: &Prompt<'_>) -> Option<Counting> {
        let body = without(self.encode(prompt).0, &["stream", "max_tokens", "temperature", "top_p", "stop_sequences"]);
        let route = vec!["messages".into(), "count_tokens".into()];
        Some(Counting { route, body, field: "input_tokens", is_exact: false })
    }
}

fn blocks(prompt: &Prompt<'_>, message: &Message, digest: &str) -> (&'static str, Vec<Value>) {
    let attached = prompt.attached(message, attachment);
    match message.role() {
        Role::User(words) => ("user", [text(not_blank(words))].into_iter().chain(attached).collect()),
        Role::Assistant(turn) => {
            let layout = prompt.layout(turn);
            let is_in_place = layout.after.as_deref() == Some(digest);
            let block = |part| match part {
                Part::Reasoning(block) => is_in_place.then_some(block),
                Part::Text(words, _) => (!words.trim().is_empty()).then(|| text(words)),
                Part::Call(call, _) => Some(
                    json!({ "type": "tool_use", "id": call_id(call.id), "name": call.name, "input": call.arguments }),
                ),
            };
            ("assistant", parts(turn, layout).into_iter().filter_map(block).collect())
        }
        Role::Tool(result) => {
            let (id, content) = (call_id(&result.call_id), content(not_blank(&result.content), "text", attached));
            let block =
                json!({ "type": "tool_result", "tool_use_id": id, "content": content, "is_error": result.is_error });
            ("user", vec![block])
        }
    }
}

fn attachment(attachment: &Attachment) -> Value {
    let source = json!({ "type": "base64", "media_type": attachment.media_type(), "data": attachment.base64() });
    json!({ "type": if attachment.dimensions().is_some() { "image" } else { "document" }, "source": source })
}

fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

fn call_id(id: &str) -> Value {
    names::call_id(id, is_plain_name).into()
}

fn last_block(messages: &mut [Value]) -> Option<&mut Value> {
    messages.last_mut()?["content"].as_array_mut()?.last_mut()
}

fn cache_up_to(block: Option<&mut Value>) {
    if let Some(block) = block {
        block["cache_control"] = json!({ "type": "ephemeral" });
    }
}
