//! Anthropic's Messages, for a model that ties its thinking to what came before it.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde_json::{Value, json};

use super::{ARGUMENTS, COUNTED, Verdict, enforced, has_only, is_word, list, require, tool};
use crate::server::{KEY, Seen};

/// The signature of thinking that follows the first `messages`. Cache marks are no part of it.
fn signature(body: &Value, messages: usize) -> String {
    let before = json!([body["tools"], body["system"], list(&body["messages"])[..messages]]).to_string();
    let before = before.replace(r#","cache_control":{"type":"ephemeral"}"#, "");
    BuildHasherDefault::<DefaultHasher>::default().hash_one(before).to_string()
}

pub(super) fn answer(Seen { head, body }: &Seen) -> Verdict<Vec<Value>> {
    require!(head.contains(&format!("x-api-key: {KEY}")) && head.contains("anthropic-version: 2023-06-01"));
    require!(body.to_string().matches("cache_control").count() <= 4);
    list(&body["tools"]).iter().try_for_each(|next| tool(&next["name"], &next["input_schema"]))?;
    enforced(&body["output_config"]["format"]["schema"], false)?;
    let (messages, mut owed) = (list(&body["messages"]), Vec::<&Value>::new());
    for (position, message) in messages.iter().enumerate() {
        require!(message["role"] == ["user", "assistant"][position % 2] && !list(&message["content"]).is_empty());
        for block in list(&message["content"]) {
            match block["type"].as_str().unwrap() {
                "text" => require!(!block["text"].as_str().unwrap().trim().is_empty()),
                "tool_result" => require!(!owed.is_empty() && *owed.remove(0) == block["tool_use_id"]),
                "image" | "document" => require!(message["role"] == "user" && block["source"]["type"] == "base64"),
                "tool_use" => {
                    require!(is_word(&block["id"]) && is_word(&block["name"]) && block["input"].is_object());
                    require!(!owed.contains(&&block["id"]));
                    owed.push(&block["id"]);
                }
                "thinking" => {
                    require!(
                        *block
                            == json!({"type": "thinking", "thinking": "hm, so", "signature": signature(body, position)})
                    );
                    let kinds: Vec<_> = list(&message["content"]).iter().map(|block| &block["type"]).collect();
                    require!(kinds == ["thinking", "text", "tool_use", "redacted_thinking", "tool_use"]);
                }
                _ => require!(*block == json!({"type": "redacted_thinking", "data": "sealed"})),
            }
        }
        require!(message["role"] == "assistant" || owed.is_empty());
    }
    require!(messages.len() % 2 == 1);
    let forbids = !body["tool_choice"].is_null();
    require!(!forbids || (body["tool_choice"] == json!({"type": "none"}) && body["tools"].is_array()));
    if head.starts_with("POST /v1/messages/count_tokens ") {
        require!(has_only(body, "model messages system tools tool_choice output_config"));
        return Ok(vec![json!({"input_tokens": COUNTED})]);
    }
    require!(head.starts_with("POST /v1/messages ") && body["max_tokens"].is_u64());
    require!(has_only(body, "model messages system tools tool_choice output_config stream max_tokens temperature"));
    require!(body["temperature"].as_f64().is_none_or(|temperature| temperature <= 1.0));

    let name = &body["tools"][0]["name"];
    let text = |text| (json!({"type": "text", "text": ""}), vec![json!({"type": "text_delta", "text": text})]);
    let halves = ARGUMENTS.map(|half| json!({"type": "input_json_delta", "partial_json": half}));
    let call = (json!({"type": "tool_use", "id": "same", "name": name, "input": {}}), halves.to_vec());
    let mut thinking = ["hm,", " so"].map(|thought| json!({"type": "thinking_delta", "thinking": thought})).to_vec();
    thinking.push(json!({"type": "signature_delta", "signature": signature(body, messages.len())}));
    let (blocks, reason) = if name.is_null()
        || forbids
        || messages.last().unwrap()["content"][0]["type"] == "tool_result"
    {
        (vec![text("42")], "end_turn")
    } else {
        let redacted = (json!({"type": "redacted_thinking", "data": "sealed"}), Vec::new());
        (
            vec![(json!({"type": "thinking", "thinking": ""}), thinking), text("On it."), call.clone(), redacted, call],
            "tool_use",
        )
    };
    let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30, "output_tokens": 1});
    let mut frames = vec![json!({"type": "message_start", "message": {"usage": usage}}), json!({"type": "ping"})];
    for (index, (block, deltas)) in blocks.into_iter().enumerate() {
        frames.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        frames
            .extend(deltas.iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})));
        frames.push(json!({"type": "content_block_stop", "index": index}));
    }
    let usage = json!({"input_tokens": null, "output_tokens": 20, "output_tokens_details": {"thinking_tokens": 15}});
    frames.push(json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}));
    frames.push(json!({"type": "message_stop"}));
    Ok(frames)
}
