//! A refusal that says what to change is answered by changing it.

use std::sync::Arc;

use depute_messages::chat::Message;
use depute_messages::model::{ModelError, Preamble, Request};
use depute_messages::tool::ToolSpec;
use serde_json::{Value, json};

use crate::server::{Server, finish, say, status, stream};
use crate::session::{request, send, task};

const NO_TOOLS: &str = "Function tools with reasoning_effort are not supported for this model.";

/// A server that refuses a body with the words that `objection` has for it.
async fn objecting(objection: impl Fn(&Value) -> Option<&'static str> + Send + 'static) -> Server {
    Server::with(move |seen| match objection(&seen.body) {
        Some(message) => status(400, &[], json!({"error": {"message": message}})),
        None => stream(&[say("ok"), finish("stop")]),
    })
    .await
}

fn sent(server: &mut Server, field: &str) -> Value {
    server.bodies().iter().map(|body| body[field].clone()).collect()
}

fn with_tool() -> Request {
    let tools = vec![Arc::new(ToolSpec::new("read", "", json!({"type": "object"})))];
    request(Preamble { tools, ..Preamble::default() }, vec![Message::User("go".into())])
}

fn wordy(words: &str) -> Request {
    let mut request = task(words);
    request.output_limit = 8192;
    request
}

#[tokio::test]
async fn reasoning_is_turned_off_beside_tools_once_the_model_asks() {
    let mut server =
        objecting(|body| (body["tools"].is_array() && body["reasoning_effort"] != "none").then_some(NO_TOOLS)).await;
    let provider = server.model("openai:gpt-5.6");
    for request in [with_tool(), with_tool(), task("go")] {
        assert_eq!(send(&provider, &request).await.unwrap().turn.text, "ok");
    }
    assert_eq!(sent(&mut server, "reasoning_effort"), json!([null, "none", "none", null]));
}

#[tokio::test]
async fn a_model_that_takes_no_tools_even_so_is_pointed_to_responses() {
    let mut server = objecting(|_| Some(NO_TOOLS)).await;
    let got = send(&server.provider(), &with_tool()).await;
    assert!(matches!(&got, Err(ModelError::Rejected(why)) if why.contains("openai-responses:NAME")), "{got:?}");
    assert_eq!(server.bodies().len(), 2);
}

#[tokio::test]
async fn a_deployment_that_asks_for_the_newer_limit_field_gets_it_from_then_on() {
    let refusal = "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.";
    let mut server = objecting(move |body| body.get("max_tokens").map(|_| refusal)).await;
    let provider = server.model("openai:production");
    for _ in 0..2 {
        assert_eq!(send(&provider, &task("go")).await.unwrap().turn.text, "ok");
    }
    assert_eq!(sent(&mut server, "max_completion_tokens"), json!([null, 100, 100]));
}

#[tokio::test]
async fn a_limit_that_overfills_the_window_is_halved_for_that_request_alone() {
    for refusal in [
        "The maximum context length is 9000 tokens. You requested 14192 (6000 in the messages, 8192 in the completion)",
        "'max_tokens' or 'max_completion_tokens' is too large: 8192. The maximum context length is 9000 tokens",
        "The maximum context length is 9000 tokens. However, you requested 8192 output tokens",
    ] {
        let overfills = |body: &Value| body["messages"][0]["content"] == "long" && body["max_tokens"] != 2048;
        let mut server = objecting(move |body| overfills(body).then_some(refusal)).await;
        let provider = server.provider();
        for words in ["long", "short"] {
            assert_eq!(send(&provider, &wordy(words)).await.unwrap().turn.text, "ok");
        }
        assert_eq!(sent(&mut server, "max_tokens"), json!([8192, 4096, 2048, 8192]), "{refusal}");
    }
}

#[tokio::test]
async fn a_models_own_limit_is_remembered_and_never_raises_a_lower_one() {
    let mut server = objecting(|body| (body["max_tokens"] == 8192).then_some("max_tokens is too large")).await;
    let provider = server.provider();
    for request in [wordy("go"), wordy("go"), task("go")] {
        assert_eq!(send(&provider, &request).await.unwrap().turn.text, "ok");
    }
    assert_eq!(sent(&mut server, "max_tokens"), json!([8192, 4096, 4096, 100]));
}

#[tokio::test]
async fn an_input_that_leaves_no_room_still_ends_as_a_full_context() {
    let mut server = objecting(|_| Some("input length and `max_tokens` exceed context limit")).await;
    let got = send(&server.model("anthropic:m"), &wordy("go")).await;
    assert!(matches!(got, Err(ModelError::ContextFull(_))), "{got:?}");
    assert_eq!(sent(&mut server, "max_tokens"), json!([8192, 4096, 2048, 1024, 512, 256, 128]));
}

#[tokio::test]
async fn a_limit_is_lowered_whatever_the_words_and_the_status_of_its_refusal() {
    for (code, message) in [
        (413, "Request too large for this model on tokens per minute (TPM): Limit 8000, Requested 9400"),
        (429, "Request too large for this model on tokens per min (TPM): Limit 8000, Requested 9400"),
        (400, "max_tokens=8192 cannot be greater than max_model_len=4096."),
        (400, "The maximum tokens you requested exceeds the model limit of 4096."),
        (400, "Invalid max_tokens value, must not be above 4096"),
        (422, "max_tokens: the cap is 4,096."),
        (402, "This request requires more credits, or fewer max_tokens."),
        (200, "max_tokens is too large"),
    ] {
        let mut server = Server::with(move |seen| match seen.body["max_tokens"] == 8192 {
            true => status(code, &[], json!({"error": {"message": message, "type": "invalid_request_error"}})),
            false => stream(&[say("ok"), finish("stop")]),
        })
        .await;
        assert_eq!(send(&server.provider(), &wordy("go")).await.unwrap().turn.text, "ok");
        assert_eq!(sent(&mut server, "max_tokens"), json!([8192, 4096]), "{message}");
    }
}

#[tokio::test]
async fn a_refusal_that_a_lower_limit_would_not_help_leaves_it_alone() {
    for (code, message) in [
        (429, "This request would exceed the rate limit of 8,000 output tokens per minute."),
        (400, "`max_tokens` must be greater than `thinking.budget_tokens`."),
        (400, "max_tokens must be greater than 1024"),
        (400, "max_tokens must be at least 1024 above the budget"),
        (400, "Error code: 400 - gpt-4-0613 takes no max_tokens with 2 images"),
        (500, "upstream timeout exceeded while generating output tokens"),
    ] {
        let mut server = Server::answering(status(code, &[], json!({"error": {"message": message}}))).await;
        send(&server.provider(), &wordy("go")).await.unwrap_err();
        assert_eq!(sent(&mut server, "max_tokens"), json!([8192]), "{message}");
    }
}

#[tokio::test]
async fn a_limit_that_a_server_fault_lowered_is_not_remembered() {
    let mut server = Server::with(|seen| match seen.body["max_tokens"] == 8192 {
        true => status(500, &[], "max_tokens is too large"),
        false => stream(&[say("ok"), finish("stop")]),
    })
    .await;
    let provider = server.provider();
    for _ in 0..2 {
        assert_eq!(send(&provider, &wordy("go")).await.unwrap().turn.text, "ok");
    }
    assert_eq!(sent(&mut server, "max_tokens"), json!([8192, 4096, 8192, 4096]));
}
