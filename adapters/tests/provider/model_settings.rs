//! A posture's settings in each format, and what a provider says that it cannot do of them.

use depute_adapters::provider::Provider;
use depute_messages::chat::Message;
use depute_messages::model::{Caveat, Model, ModelError, ModelSettings, Preamble, Request};
use serde_json::{Value, json};

use crate::server::{KEY, Server, finish, say, status, stream};
use crate::session::{request, send};

fn settings(settings: Value) -> ModelSettings {
    serde_json::from_value(settings).unwrap()
}

fn asking(given: Value) -> Request {
    request(Preamble { settings: settings(given), ..Preamble::default() }, vec![Message::User("go".into())])
}

async fn body(spec: &str, given: Value) -> Value {
    let mut server = Server::answering(status(400, &[], "no")).await;
    send(&server.model(spec), &asking(given)).await.unwrap_err();
    server.seen().body
}

fn official(spec: &str) -> Provider {
    Provider::builder(spec).api_key(KEY).build().unwrap()
}

#[tokio::test]
async fn each_format_has_the_settings_in_its_own_fields() {
    for (spec, effort, top_p, stop) in [
        ("openai:m", ("/reasoning_effort", json!("high")), "/top_p", Some("/stop")),
        ("openrouter:m", ("/reasoning/effort", json!("high")), "/top_p", Some("/stop")),
        ("openai-responses:m", ("/reasoning/effort", json!("high")), "/top_p", None),
        ("anthropic:m", ("/output_config/effort", json!("high")), "/top_p", Some("/stop_sequences")),
        ("anthropic:claude-opus-4-8", ("/thinking/type", json!("adaptive")), "/top_p", Some("/stop_sequences")),
        (
            "gemini:gemini-3.8-flash",
            ("/generationConfig/thinkingConfig/thinkingLevel", json!("HIGH")),
            "/generationConfig/topP",
            Some("/generationConfig/stopSequences"),
        ),
        (
            "gemini:gemini-2.5-pro",
            ("/generationConfig/thinkingConfig/thinkingBudget", json!(24_576)),
            "/generationConfig/topP",
            None,
        ),
    ] {
        let texts = Vec::from_iter(stop.map(|_| "END"));
        let body =
            body(spec, json!({"reasoning_effort": "high", "top_p": 0.5, "stop": texts, "extra_body": {"seed": 7}}))
                .await;
        assert_eq!((body.pointer(effort.0), body.pointer(top_p)), (Some(&effort.1), Some(&json!(0.5))), "{spec}");
        assert!(stop.is_none_or(|stop| body.pointer(stop) == Some(&json!(["END"]))) && body["seed"] == 7, "{body}");
    }
}

#[tokio::test]
async fn an_extra_object_is_merged_and_keeps_the_output_limit() {
    let body = body("gemini:m", json!({"extra_body": {"generation_config": {"topK": 3}}})).await;
    assert_eq!(body["generationConfig"], json!({"maxOutputTokens": 100, "topK": 3}));
    assert!(body.get("generation_config").is_none());
}

#[tokio::test]
async fn an_extra_body_may_not_replace_what_depute_relies_on() {
    let mut server = Server::agreeable().await;
    for extra in [
        json!({"max_tokens": 1_000_000}),
        json!({"Max_Completion_Tokens": null}),
        json!({"n": 5}),
        json!({"messages": []}),
        json!({"stream": false}),
        json!({"model": "dearer"}),
        json!({"tools": []}),
        json!({"tools": [{"type": "function", "function": {"name": "other"}}]}),
        json!({"generationConfig": null}),
        json!({"generation_config": {"candidate_count": 2}}),
        json!({"options": {"num_predict": -1}}),
        json!({"sampling_params": {"n": 4}}),
    ] {
        let request = asking(json!({"extra_body": extra}));
        assert!(matches!(server.provider().caveats(request.settings())[..], [Caveat::Unsupported(_)]), "{extra}");
        assert!(matches!(send(&server.provider(), &request).await, Err(ModelError::Rejected(_))));
    }
    assert!(server.bodies().is_empty());
}

#[test]
fn what_a_provider_bills_outside_the_hold_is_a_caveat() {
    let caveats = |spec, given| official(spec).caveats(&settings(given));
    for extra in [
        json!({"web_search_options": {}}),
        json!({"web_search_options": {"mode": "off"}}),
        json!({"web_search": {"enable": true}}),
        json!({"enableSearch": true}),
        json!({"data_sources": [{"type": "azure_search"}]}),
        json!({"plugins": [{"id": "web"}]}),
        json!({"tools": [{"googleSearch": {}}]}),
    ] {
        assert!(matches!(caveats("openai:m", json!({"extra_body": extra}))[..], [Caveat::Unbounded(_)]), "{extra}");
    }
    let dearer = json!({"extra_body": {"service_tier": "priority"}});
    for (spec, given) in [("openai:m", dearer), ("xai:grok-3-mini", json!({})), ("openrouter:x-ai/grok-4.3", json!({}))]
    {
        assert!(matches!(caveats(spec, given)[..], [Caveat::Overruns(_)]), "{spec}");
    }
    for spec in ["openrouter:openai/gpt-4o:online", "openai:gpt-4o-search-preview", "groq:groq/compound-mini"] {
        assert!(matches!(caveats(spec, json!({}))[..], [Caveat::Overruns(_)]), "{spec}");
    }
    let harmless = json!({"extra_body": {"service_tier": "flex", "enable_search": false, "disable_search": true,
        "search_parameters": {"mode": "off"}, "web_search": {"enable": false}}});
    assert_eq!(caveats("xai:grok-4-fast-non-reasoning", harmless), []);
}

#[test]
fn a_setting_that_an_api_lacks_is_a_caveat() {
    let stop = settings(json!({"stop": ["END"]}));
    assert!(
        matches!(&official("openai:m").caveats(&stop)[..], [Caveat::Unsupported(why)] if why.contains("openai-chat:"))
    );
    assert_eq!(official("openai-chat:m").caveats(&stop), []);
    for (spec, effort) in [("anthropic:m", "minimal"), ("gemini:gemini-3.8-flash", "none"), ("gemini:m", "max")] {
        assert!(matches!(
            official(spec).caveats(&settings(json!({"reasoning_effort": effort})))[..],
            [Caveat::Adjusted(_)]
        ));
    }
}

#[tokio::test]
async fn a_refused_level_of_effort_gives_way_to_the_next_and_is_remembered() {
    for (taken, tried) in
        [("high", json!(["max", "xhigh", "high", "high"])), ("", json!(["max", "xhigh", "high", null, null]))]
    {
        let mut server = Server::with(move |seen| match seen.body["reasoning_effort"].as_str() {
            Some(effort) if effort != taken => {
                status(400, &[], json!({"error": {"message": "Unsupported: 'reasoning_effort'"}}))
            }
            _ => stream(&[say("ok"), finish("stop")]),
        })
        .await;
        let provider = server.provider();
        for _ in 0..2 {
            let _ = send(&provider, &asking(json!({"reasoning_effort": "max"}))).await.unwrap();
        }
        assert_eq!(server.bodies().iter().map(|body| body["reasoning_effort"].clone()).collect::<Value>(), tried);
    }
}

#[test]
fn a_model_that_reasons_has_room_to() {
    let limit = |spec, given| official(spec).default_max_output_tokens(&settings(given)).map(u64::from);
    for spec in [
        "openai:gpt-6-luna",
        "anthropic:claude-sonnet-5-5",
        "gemini:gemini-3.8-flash",
        "groq:openai/gpt-oss-120b",
        "ollama:qwen3:8b",
    ] {
        assert_eq!(limit(spec, json!({})), Some(32_000), "{spec}");
        assert_eq!(limit(spec, json!({"reasoning_effort": "none"})), None);
    }
    assert_eq!(limit("openai:gpt-4o", json!({})), None);
    assert_eq!(limit("openai:deployment", json!({"reasoning_effort": "low"})), Some(32_000));
}
