//! Gemini's `generateContent`, for a model that checks signatures.

use serde_json::{Value, json};

use super::{ARGUMENTS, COUNTED, Verdict, has_only, list, require, tool};
use crate::server::{KEY, Seen};

fn calling(name: &Value) -> Vec<Value> {
    let call = json!({"name": name, "args": serde_json::from_str::<Value>(&ARGUMENTS.concat()).unwrap()});
    vec![
        json!({"text": "hm, so", "thought": true}),
        json!({"text": "On "}),
        json!({"text": "it.", "thoughtSignature": "of the text"}),
        json!({"functionCall": call, "thoughtSignature": "of the call"}),
        json!({"functionCall": call}),
    ]
}

pub(super) fn answer(vendor: &str, Seen { head, body }: &Seen) -> Verdict<Vec<Value>> {
    require!(head.starts_with("POST /v1/models/") && head.contains(&format!("x-goog-api-key: {KEY}")));
    if head.contains(":countTokens ") && vendor == "vertex" {
        require!(has_only(body, "contents systemInstruction tools generationConfig") && body["tools"].is_array());
        return Ok(vec![json!({"totalTokens": COUNTED})]);
    }
    if head.contains(":countTokens ") {
        let request = &body["generateContentRequest"];
        require!(
            has_only(body, "generateContentRequest") && request["model"] == "models/m" && request["tools"].is_array()
        );
        return Ok(vec![json!({"totalTokens": COUNTED})]);
    }
    require!(head.contains(":streamGenerateContent?alt=sse "));
    require!(has_only(body, "contents systemInstruction tools toolConfig generationConfig"));
    let forbids = !body["toolConfig"].is_null();
    require!(!forbids || (body["toolConfig"]["functionCallingConfig"]["mode"] == "NONE" && body["tools"].is_array()));
    require!(body["generationConfig"]["maxOutputTokens"].is_u64());
    let declarations = &body["tools"][0]["functionDeclarations"];
    for next in list(declarations) {
        require!(next["name"].as_str().unwrap().starts_with(|c: char| c.is_ascii_alphabetic() || c == '_'));
        tool(&next["name"], &next["parametersJsonSchema"])?;
    }
    let (mut contents, name, mut owed) = (list(&body["contents"]).to_vec(), &declarations[0]["name"], Vec::new());
    // The attachments of results follow them in a content of their own.
    contents.dedup_by(|next, last| {
        next["parts"][1].get("inlineData").and(last["parts"][0].get("functionResponse")).is_some()
    });
    for (position, content) in contents.iter().enumerate() {
        let parts = list(&content["parts"]);
        require!(content["role"] == ["user", "model"][position % 2] && !parts.is_empty());
        require!(parts.iter().all(|part| part["text"] != "" || part["thoughtSignature"].is_string()));
        let of = |kind| parts.iter().filter(move |part| part.get(kind).is_some());
        require!(of("functionResponse").all(|part| part["functionResponse"]["response"].is_object()));
        require!(of("functionResponse").map(|part| &part["functionResponse"]["name"]).eq(owed));
        owed = of("functionCall").map(|part| &part["functionCall"]["name"]).collect();
        if let Some(first) = of("functionCall").next() {
            require!(
                first["thoughtSignature"] == "skip_thought_signature_validator"
                    || parts == calling(&first["functionCall"]["name"])
            );
        }
    }
    require!(contents.len() % 2 == 1);

    let answers = name.is_null() || forbids || contents.last().unwrap()["parts"][0].get("functionResponse").is_some();
    let parts = if answers { vec![json!({"text": "42"})] } else { calling(name) };
    let chunk =
        |part| json!({"candidates": [{"content": {"parts": [part]}}], "usageMetadata": {"promptTokenCount": 100}});
    let mut frames: Vec<_> = parts.into_iter().map(chunk).collect();
    frames.push(
        json!({"candidates": [{"content": {"parts": [{"text": ""}]}, "finishReason": "STOP"}], "usageMetadata": {
            "promptTokenCount": 100, "cachedContentTokenCount": 60, "candidatesTokenCount": 5, "thoughtsTokenCount": 15,
        }}),
    );
    Ok(frames)
}
