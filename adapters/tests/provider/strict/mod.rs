//! A server for each format that answers 400 to what its provider refuses.
//!
//! All play one model. Offered a tool, it reasons, says a word and calls the first tool twice. Given
//! results, or no tool that it may call, it answers. A request that has its calls without their reasoning is refused.

mod anthropic;
mod completions;
mod gemini;
mod responses;

use serde_json::{Value, json};

use crate::server::{Seen, Server, status, stream};

/// A model in each format, and in each dialect with rules of its own.
pub(crate) const SPECS: [&str; 6] =
    ["openai:gpt-5", "deepseek:m", "mistral:m", "openai-responses:m", "anthropic:m", "gemini:gemini-3-flash"];

/// What every count of tokens comes to.
pub(crate) const COUNTED: u64 = 77;
/// The arguments of each call, in the two halves that they are streamed in.
const ARGUMENTS: [&str; 2] = [r#"{"posture":"worker","#, r#""task":"add"}"#];

type Verdict<T = ()> = Result<T, String>;

macro_rules! require {
    ($rule:expr) => {
        match $rule {
            true => {}
            false => return Err(format!("broken rule: {}", stringify!($rule))),
        }
    };
}
use require;

/// The frames of a reply, or the one object of a count.
pub(crate) fn answer(spec: &str, seen: &Seen) -> Verdict<Vec<Value>> {
    match spec.split(':').next().unwrap() {
        "anthropic" => anthropic::answer(seen),
        vendor @ ("gemini" | "vertex") => gemini::answer(vendor, seen),
        "openai-responses" => responses::answer(seen),
        vendor => completions::answer(vendor, seen),
    }
}

pub(crate) async fn server(spec: &'static str) -> Server {
    Server::with(move |seen| match answer(spec, seen) {
        Ok(frames) if frames.len() == 1 => status(200, &[], &frames[0]),
        Ok(frames) => stream(&frames),
        Err(why) => status(400, &[], json!({"error": {"message": why}})),
    })
    .await
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn has_only(object: &Value, fields: &str) -> bool {
    object.as_object().is_some_and(|object| object.keys().all(|key| fields.split(' ').any(|field| field == key)))
}

fn is_word(value: &Value) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    value.as_str().is_some_and(|text| (1..=64).contains(&text.len()) && text.chars().all(is_plain))
}

fn is_object_text(value: &Value) -> bool {
    value.as_str().is_some_and(|text| serde_json::from_str::<Value>(text).is_ok_and(|value| value.is_object()))
}

fn tool(name: &Value, schema: &Value) -> Verdict {
    require!(is_word(name) && schema["type"] == "object" && schema["properties"].is_object());
    require!(["anyOf", "oneOf", "allOf", "$schema"].iter().all(|keyword| schema.get(keyword).is_none()));
    let mut properties = schema["properties"].as_object().unwrap().values();
    require!(properties.all(|inner| inner.is_object() && (inner["type"] != "array" || inner["items"].is_object())));
    Ok(())
}

/// The rules for an enforced schema, if there is one.
fn enforced(schema: &Value, all_required: bool) -> Verdict {
    if let Some(properties) = schema["properties"].as_object() {
        require!(schema["additionalProperties"] == false);
        require!(!all_required || list(&schema["required"]).len() == properties.len());
        properties.values().try_for_each(|inner| enforced(inner, all_required))?;
    }
    require!(["minimum", "maxLength", "format"].iter().all(|keyword| schema.get(keyword).is_none()));
    Ok(())
}
