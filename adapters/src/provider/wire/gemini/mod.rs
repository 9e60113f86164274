//! Gemini's `generateContent`.

mod reply;

use std::collections::HashMap;

use depute_messages::Attachment;
use depute_messages::chat::Role;
use depute_messages::model::ReasoningEffort;
use serde_json::{Value, json};

use super::prompt::{Part, not_blank, parts, push};
use super::schema::Optional;
use super::{Counting, Decoder, Prompt, Wire, set};
use crate::provider::family;
use crate::provider::format::{gemini_name, gemini_route};
use crate::provider::vendor::Quirk;

/// The signature that Google documents for a call that its model did not write.
const UNSIGNED: &str = "skip_thought_signature_validator";

pub(in crate::provider) struct Gemini;

impl Wire for Gemini {
    fn nearest_effort(&self, model: &str, effort: ReasoningEffort) -> ReasoningEffort {
        match family::is_gemini_with_budget(model) {
            true => effort.min(ReasoningEffort::High),
            false => effort.clamp(ReasoningEffort::Minimal, ReasoningEffort::XHigh),
        }
    }

    fn encode(&self, prompt: &Prompt<'_>) -> (Value, Box<dyn Decoder>) {
        let mut config = json!({ "maxOutputTokens": prompt.output_limit() });
        set(&mut config, "temperature", prompt.temperature());
        set(&mut config, "topP", prompt.top_p());
        set(&mut config, "stopSequences", prompt.stop());
        set(&mut config, "thinkingConfig", prompt.effort().map(|effort| thinking(prompt.model, effort)));
        if let Some(schema) = prompt.answer_schema(Optional::Allowed) {
            config["responseMimeType"] = "application/json".into();
            config["responseJsonSchema"] = schema;
        }
        let mut body = json!({ "generationConfig": config });
        set(&mut body, "systemInstruction", prompt.system().map(|system| json!({ "parts": [{ "text": system }] })));
        if prompt.has_tools() {
            // `parameters` takes only a subset of OpenAPI, and refuses every keyword beyond it.
            body["tools"] = json!([{ "functionDeclarations": prompt.tools("parametersJsonSchema") }]);
        }
        set(
            &mut body,
            "toolConfig",
            prompt.forbids_calls().then(|| json!({ "functionCallingConfig": { "mode": "NONE" } })),
        );
        body["contents"] = contents(prompt).into();
        (body, Box::new(reply::Reader))
    }

    fn counting(&self, prompt: &Prompt<'_>) -> Option<Counting> {
        let (model, mut body) = (prompt.model, self.encode(prompt).0);
        if !prompt.endpoint.vendor.has(Quirk::CountsBareRequest) {
            body["model"] = format!("models/{}", gemini_name(model)).into();
            body = json!({ "generateContentRequest": body });
        }
        Some(Counting { route: gemini_route(model, "countTokens"), body, field: "totalTokens", is_exact: false })
    }
}

fn thinking(model: &str, effort: ReasoningEffort) -> Value {
    if !family::is_gemini_with_budget(model) {
        return json!({ "thinkingLevel": effort.to_string().to_uppercase() });
    }
    let tokens = match effort {
        ReasoningEffort::None => 0,
        ReasoningEffort::Minimal => 512,
        ReasoningEffort::Low => 1024,
        ReasoningEffort::Medium => 8192,
        _ => 24_576,
    };
    json!({ "thinkingBudget": tokens })
}

fn contents(prompt: &Prompt<'_>) -> Vec<Value> {
    let mut contents = Vec::new();
    // A result names its function, and has an id only if the model gave the call one.
    let mut headings = HashMap::new();
    let text = |text: &str| json!({ "text": not_blank(text) });
    let inline = |it: &Attachment| json!({ "inlineData": { "mimeType": it.media_type(), "data": it.base64() } });
    // Only newer models take attachments inside a result.
    for (message, later) in prompt.messages_and_later_parts(text, inline) {
        match message.role() {
            Role::User(words) => {
                push(
                    &mut contents,
                    "user",
                    "parts",
                    [text(words)].into_iter().chain(prompt.attached(message, inline)).collect(),
                );
            }
            Role::Assistant(turn) => {
                let is_foreign = turn.replay_for(prompt.name).is_none();
                let mut stand_in =
                    (is_foreign && !gemini_name(prompt.model).starts_with("gemini-2")).then_some(UNSIGNED);
                let written = parts(turn, prompt.layout(turn)).into_iter().filter_map(|part| {
                    let (mut part, marks) = match part {
                        Part::Reasoning(part) => return Some(part),
                        Part::Text("", Value::Null) => return None,
                        Part::Text(text, marks) => (json!({ "text": text }), marks),
                        Part::Call(call, marks) => {
                            let mut function = json!({ "name": call.name });
                            set(&mut function, "id", marks.get("id").map(|_| call.id));
                            headings.insert(call.id, function.clone());
                            function["args"] = call.arguments;
                            let mut part = json!({ "functionCall": function });
                            // Only the first call of a turn is checked.
                            set(&mut part, "thoughtSignature", stand_in.take());
                            (part, marks)
                        }
                    };
                    set(&mut part, "thoughtSignature", marks["thoughtSignature"].clone());
                    Some(part)
                });
                push(&mut contents, "model", "parts", written.collect());
            }
            Role::Tool(result) => {
                let mut response = headings.remove(result.call_id.as_str()).unwrap_or_default();
                let field = if result.is_error { "error" } else { "output" };
                response["response"] = json!({ field: result.content });
                push(&mut contents, "user", "parts", vec![json!({ "functionResponse": response })]);
            }
        }
        contents.extend((!later.is_empty()).then(|| json!({ "role": "user", "parts": later })));
    }
    contents
}
