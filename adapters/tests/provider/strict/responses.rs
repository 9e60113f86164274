//! OpenAI's Responses.

use serde_json::{Value, json};

use super::{ARGUMENTS, COUNTED, Verdict, enforced, has_only, is_object_text, is_word, list, require, tool};
use crate::server::{KEY, Seen};

fn reasoning(id: &str) -> Value {
    json!({"type": "reasoning", "id": format!("rs_{id}"), "summary": [], "encrypted_content": format!("sealed {id}")})
}

pub(super) fn answer(Seen { head, body }: &Seen) -> Verdict<Vec<Value>> {
    require!(head.contains(&format!("authorization: Bearer {KEY}")));
    for next in list(&body["tools"]) {
        require!(next["type"] == "function" && next["strict"] == false);
        tool(&next["name"], &next["parameters"])?;
    }
    enforced(&body["text"]["format"]["schema"], true)?;
    let (input, mut owed) = (list(&body["input"]), Vec::<&Value>::new());
    for (position, item) in input.iter().enumerate() {
        match item["type"].as_str() {
            Some("function_call") => {
                require!(
                    is_word(&item["name"]) && is_object_text(&item["arguments"]) && !owed.contains(&&item["call_id"])
                );
                if let Some(id) = item["id"].as_str() {
                    require!(input[position - 1] == reasoning(id));
                }
                owed.push(&item["call_id"]);
            }
            Some("function_call_output") => require!(!owed.is_empty() && *owed.remove(0) == item["call_id"]),
            Some("reasoning") => require!(input.get(position + 1).is_some_and(|next| next["id"].is_string())),
            _ if item["role"] == "assistant" => {
                require!(item["content"][0]["type"] == "output_text");
                require!(item["content"][0]["text"] != "On it." || item["phase"] == "commentary");
            }
            _ => require!(owed.is_empty()),
        }
    }
    require!(owed.is_empty());
    if head.starts_with("POST /v1/responses/input_tokens ") {
        require!(has_only(body, "model input tools tool_choice text"));
        return Ok(vec![json!({"input_tokens": COUNTED})]);
    }
    require!(head.starts_with("POST /v1/responses "));
    require!(has_only(body, "model input tools tool_choice text stream store include temperature max_output_tokens"));
    require!(body["max_output_tokens"].is_u64() && body["store"] == false);
    require!(body["include"] == json!(["reasoning.encrypted_content"]));

    let done = |item| json!({"type": "response.output_item.done", "item": item});
    let message = |text, phase| {
        let item =
            json!({"type": "message", "id": "msg", "phase": phase, "content": [{"type": "output_text", "text": text}]});
        [json!({"type": "response.output_text.delta", "delta": text}), done(item)]
    };
    let forbids = !body["tool_choice"].is_null();
    require!(!forbids || (body["tool_choice"] == "none" && body["tools"].is_array()));
    let name = &body["tools"][0]["name"];
    let mut frames = vec![json!({"type": "response.created", "response": {"error": null}})];
    if name.is_null() || forbids || input.last().unwrap()["type"] == "function_call_output" {
        frames.extend(message("42", "final_answer"));
    } else {
        frames.extend(message("On it.", "commentary"));
        for id in ["fc_1", "fc_2"] {
            frames.push(done(reasoning(id)));
            frames
                .extend(ARGUMENTS.map(|half| json!({"type": "response.function_call_arguments.delta", "delta": half})));
            let arguments = ARGUMENTS.concat();
            frames.push(done(
                json!({"type": "function_call", "id": id, "call_id": "same", "name": name, "arguments": arguments}),
            ));
        }
    }
    frames.push(json!({"type": "response.completed", "response": {"status": "completed", "usage": {
        "input_tokens": 100, "output_tokens": 20, "total_tokens": 120,
        "input_tokens_details": {"cached_tokens": 60}, "output_tokens_details": {"reasoning_tokens": 15},
    }}}));
    Ok(frames)
}
