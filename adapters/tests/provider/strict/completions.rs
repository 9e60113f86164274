//! Chat Completions at OpenAI, DeepSeek and Mistral.

use serde_json::{Value, json};

use super::{ARGUMENTS, Verdict, enforced, has_only, is_object_text, is_word, list, require, tool};
use crate::server::{KEY, Seen, delta, finish, say};

pub(super) fn answer(vendor: &str, Seen { head, body }: &Seen) -> Verdict<Vec<Value>> {
    require!(head.starts_with("POST /v1/chat/completions ") && head.contains(&format!("authorization: Bearer {KEY}")));
    let limit = if vendor == "openai" { "max_completion_tokens" } else { "max_tokens" };
    require!(has_only(
        body,
        &format!("model messages stream stream_options tools tool_choice temperature response_format {limit}")
    ));
    require!(body[limit].is_u64() && body["tools"] != json!([]));
    if vendor == "mistral" && body.get("stream_options").is_some() {
        return Err("stream_options: Extra inputs are not permitted".into());
    }
    if vendor == "deepseek" && body.get("response_format").is_some() {
        return Err("This response_format type is unavailable now".into());
    }
    list(&body["tools"])
        .iter()
        .try_for_each(|next| tool(&next["function"]["name"], &next["function"]["parameters"]))?;
    enforced(&body["response_format"]["json_schema"]["schema"], true)?;

    let mut owed: Vec<&Value> = Vec::new();
    for message in list(&body["messages"]) {
        if message["role"] == "tool" {
            require!(!owed.is_empty() && *owed.remove(0) == message["tool_call_id"]);
            continue;
        }
        require!(owed.is_empty() && message["tool_calls"] != json!([]));
        for call in list(&message["tool_calls"]) {
            require!(is_word(&call["function"]["name"]) && is_object_text(&call["function"]["arguments"]));
            require!(
                vendor != "mistral" || call["id"].as_str().unwrap().len() == 9 && !call["id"].to_string().contains('_')
            );
            require!(vendor != "deepseek" || message["reasoning_content"].is_string());
            require!(
                vendor != "deepseek" || message["content"] != "On it." || message["reasoning_content"] == "hm, so"
            );
            require!(!owed.contains(&&call["id"]));
            owed.push(&call["id"]);
        }
    }
    require!(owed.is_empty());

    let forbids = !body["tool_choice"].is_null();
    require!(!forbids || (body["tool_choice"] == "none" && body["tools"].is_array()));
    let is_abrupt = |pair: &[Value]| pair[0]["role"] == "tool" && pair[1]["role"] == "user";
    require!(vendor != "mistral" || !list(&body["messages"]).windows(2).any(is_abrupt));
    let name = &body["tools"][0]["function"]["name"];
    let mut frames = Vec::new();
    if name.is_null() || forbids || list(&body["messages"]).last().unwrap()["role"] == "tool" {
        frames.extend([say("4"), say("2"), finish("stop")]);
    } else {
        let thoughts = ["hm,", " so"].into_iter().filter(|_| vendor == "deepseek");
        frames.extend(thoughts.map(|thought| delta(json!({"reasoning_content": thought}))));
        frames.push(say("On it."));
        for index in 0..2 {
            let opening = json!({"index": index, "id": "same", "function": {"name": name, "arguments": ARGUMENTS[0]}});
            let rest = json!({"index": index, "function": {"arguments": ARGUMENTS[1]}});
            frames.extend([opening, rest].map(|fragment| delta(json!({"tool_calls": [fragment]}))));
        }
        frames.push(finish("tool_calls"));
    }
    frames.push(json!({"choices": [], "usage": {
        "prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120,
        "prompt_tokens_details": {"cached_tokens": 60}, "completion_tokens_details": {"reasoning_tokens": 15},
    }}));
    Ok(frames)
}
