//! A posture's `extra_body`: which fields it may have, and how they join a request.
//!
//! One list serves all formats, since a gateway may pass a field of one format on to a server of another.
//! Names are compared without case and `_`, since Google takes both `topK` and `top_k`.

use depute_messages::model::Caveat;
use serde_json::{Map, Value};

/// The fields that the ceiling, the transcript, the tools or the stream rely on.
const RESERVED: &str = "model messages input contents system system_instruction instructions prompt \
    previous_response_id conversation thread cached_content continuation_token \
    functions function_call tool_choice tool_config stream stream_options background \
    n best_of candidate_count num_generations num_return_sequences \
    max_tokens max_completion_tokens max_output_tokens max_new_tokens max_gen_len n_predict num_predict";
/// The objects that hold such fields in some format.
const NESTING: &str = "generation_config options parameters sampling_params extra_body";
/// The fields that have the provider run tools or further requests, and bill for them. So does any that is about search.
const BILLED: &str = "tools data_sources enable_code_interpreter plugins compound_custom mcp_servers container \
    connectors context_management compaction";
/// The fields that can raise the price of a token, or bill output that the limit does not cover.
const DEARER: &str =
    "service_tier speed inference_geo models fallbacks prediction audio modalities response_modalities";
/// The values with which such a field changes nothing, or costs less.
const HARMLESS: [&str; 6] = ["auto", "default", "standard", "standard_only", "flex", "global"];

pub(in crate::provider) fn caveats(extra: &Map<String, Value>) -> Vec<Caveat> {
    let mut found = Vec::new();
    for (field, value) in extra {
        let is = |names: &str| names.split(' ').any(|name| is_same(name, field));
        // In any other object, a provider would ignore `mode` or `enable` and still search.
        let is_off = matches!(value, Value::Null | Value::Bool(false))
            || value == "off"
            || (is("search_parameters") && value["mode"] == "off")
            || (is("web_search") && value["enable"] == false);
        let is_search = field.to_ascii_lowercase().contains("search") && !is("disable_search");
        if is(RESERVED) || (is(NESTING) && !value.is_object()) || (is("tools") && !are_providers_tools(value)) {
            found.push(Caveat::Unsupported(format!(
                "`extra_body` may not set `{field}`, since the budget, the tools or the stream rely on it"
            )));
        } else if (is(BILLED) || is_search) && !is_off {
            found.push(Caveat::Unbounded(format!(
                "`{field}` in `extra_body` has the provider run and bill work that no limit can bound"
            )));
        } else if is(DEARER) && !is_off && !value.as_str().is_some_and(|it| HARMLESS.contains(&it)) {
            found.push(Caveat::Overruns(format!(
                "`{field}` in `extra_body` can make a request cost more than the model's price, which is what is held"
            )));
        } else if let Some(inner) = value.as_object().filter(|_| is(NESTING) || is("venice_parameters")) {
            found.extend(caveats(inner));
        }
    }
    found
}

/// Whether `tools` lists only tools that the provider runs. A function would be one that depute cannot call.
fn are_providers_tools(tools: &Value) -> bool {
    let is_function = |tool: &Value| {
        let marks = ["function", "functionDeclarations", "function_declarations", "input_schema", "parameters"];
        !tool.is_object() || tool["type"] == "function" || marks.iter().any(|mark| tool.get(mark).is_some())
    };
    tools.as_array().is_some_and(|tools| !tools.is_empty() && !tools.iter().any(is_function))
}

/// Adds `extra` to `body`. Objects are merged, `tools` and `include` are added to, and any other value is replaced.
pub(in crate::provider) fn merge(body: &mut Map<String, Value>, extra: &Map<String, Value>) {
    for (field, value) in extra {
        match (body.iter_mut().find(|(name, _)| is_same(name, field)), value) {
            (Some((_, Value::Object(old))), Value::Object(new)) => merge(old, new),
            (Some((name, Value::Array(old))), Value::Array(new)) if name == "tools" || name == "include" => {
                old.extend(new.iter().cloned());
            }
            (Some((_, old)), _) => old.clone_from(value),
            (None, _) => _ = body.insert(field.clone(), value.clone()),
        }
    }
}

fn is_same(one: &str, other: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes().filter(|&byte| byte != b'_').map(|byte| byte.to_ascii_lowercase())
    }
    letters(one).eq(letters(other))
}
