//! What reaches the server, and over which connection.

use std::sync::Arc;

use depute_adapters::provider::Provider;
use depute_messages::chat::{Message, Reply, ToolCall, ToolResult};
use depute_messages::model::Preamble;
use depute_messages::tool::ToolSpec;
use serde_json::json;
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::runtime;

use crate::server::{self, DONE, KEY, Server, finish, frames, say, status, stream};
use crate::session::{request, send, task};

#[tokio::test]
async fn a_bare_request_has_a_limit_and_no_tools_or_system_message() {
    let mut server = Server::agreeable().await;
    let _ = send(&server.provider(), &task("go")).await.unwrap();
    let expected = json!({
        "model": "mock", "messages": [{"role": "user", "content": "go"}], "max_tokens": 100,
        "stream": true, "stream_options": {"include_usage": true},
    });
    assert_eq!(server.seen().body, expected);
}

#[tokio::test]
async fn a_model_name_reaches_the_wire_unchanged() {
    let mut server = Server::agreeable().await;
    for (model, limit) in [
        ("llama3:8b", "max_tokens"),
        ("org/model:free", "max_tokens"),
        ("qwen-max", "max_tokens"),
        ("ft:gpt-4.1:org::id", "max_tokens"),
        ("o3-mini-high", "max_completion_tokens"),
        ("openai/gpt-5", "max_completion_tokens"),
        ("gpt-5-mini", "max_completion_tokens"),
    ] {
        let provider = Provider::builder(&format!("openai:{model}")).base_url(&server.url).api_key(KEY).build();
        let _ = send(&provider.unwrap(), &task("go")).await.unwrap();
        let body = server.seen().body;
        assert_eq!((&body["model"], &body[limit]), (&json!(model), &json!(100)));
        assert_eq!(body.as_object().unwrap().len(), 5, "{body}");
    }
}

#[tokio::test]
async fn each_form_of_base_url_reaches_the_same_path_with_a_key_or_none() {
    let mut server = Server::agreeable().await;
    for (suffix, query) in [("", ""), ("/", ""), ("/chat/completions", ""), ("?v=2", "?v=2")] {
        for key in ["", "key\n"] {
            let provider = Provider::builder("openai:m").base_url(format!("{}{suffix}", server.url)).api_key(key);
            let _ = send(&provider.build().unwrap(), &task("go")).await.unwrap();
            let head = server.seen().head;
            assert!(head.starts_with(&format!("POST /v1/chat/completions{query} ")), "{head}");
            let authorization = head.lines().find_map(|line| line.strip_prefix("authorization: "));
            assert_eq!(authorization, (!key.is_empty()).then_some("Bearer key"));
        }
    }
}

#[tokio::test]
async fn credentials_in_the_url_take_the_place_of_the_key() {
    let mut server = Server::agreeable().await;
    let provider = Provider::builder("openai:m").base_url(server.url.replace("//", "//me:pw@")).api_key(KEY);
    let _ = send(&provider.build().unwrap(), &task("go")).await.unwrap();
    let head = server.seen().head;
    assert!(head.contains("authorization: Basic bWU6cHc=") && !head.contains(KEY), "{head}");
}

#[tokio::test]
async fn a_transcript_goes_back_with_an_object_for_every_calls_arguments() {
    let written = [r#"{"path":"a"}"#, r#"{"path":"cu"#, "", "[1]"];
    let calls = written.iter().enumerate().map(|(i, arguments)| ToolCall::new("read", arguments).id(i.to_string()));
    let mut messages = vec![Message::User("go".into()), Message::Assistant(Reply::text("on it").and_calls(calls).turn)];
    for i in 0..written.len() {
        let mut result = ToolResult::ok("text".into());
        result.call_id = i.to_string();
        messages.push(Message::Tool(result));
    }
    let tools = vec![Arc::new(ToolSpec::new("read", "Reads.", json!({"type": "object"})))];
    let preamble = Preamble { system: "Be brief.".into(), tools, temperature: Some(0.5), ..Preamble::default() };

    let mut server = Server::agreeable().await;
    let _ = send(&server.provider(), &request(preamble, messages)).await.unwrap();
    let body = server.seen().body;
    let messages = &body["messages"];
    assert_eq!(messages[0], json!({"role": "system", "content": "Be brief."}));
    assert_eq!(messages[2]["content"], "on it");
    let sent = [0, 1, 2, 3].map(|i| messages[2]["tool_calls"][i]["function"]["arguments"].as_str().unwrap());
    assert_eq!(sent, [written[0], "{}", "{}", "{}"]);
    assert_eq!(messages[6], json!({"role": "tool", "tool_call_id": "3", "content": "text"}));
    assert_eq!(body["tools"][0]["function"]["parameters"], json!({"type": "object", "properties": {}}));
    assert_eq!(body["temperature"], 0.5);
}

#[tokio::test]
async fn a_base_url_gets_the_version_that_the_vendors_own_clients_add() {
    let mut server = Server::answering(status(500, &[], "")).await;
    for (spec, path, expected) in [
        ("anthropic:m", "", "/v1/messages"),
        ("anthropic:m", "/anthropic", "/anthropic/v1/messages"),
        ("anthropic:m", "/v1/messages", "/v1/messages"),
        ("ollama:m", "/", "/v1/chat/completions"),
        ("gemini:models/m", "", "/v1beta/models/m:streamGenerateContent?alt=sse"),
        ("gemini:../m?x", "/v1?a=b", "/v1/models/..%2Fm%3Fx:streamGenerateContent?a=b&alt=sse"),
    ] {
        let provider = Provider::builder(spec).base_url(server.url.replace("/v1", path)).api_key(KEY).build();
        send(&provider.unwrap(), &task("go")).await.unwrap_err();
        assert_eq!(server.seen().head.split(' ').nth(1), Some(expected));
    }
}

#[tokio::test]
async fn a_temperature_that_the_model_does_not_take_is_left_out_from_then_on() {
    let mut server = Server::with(|seen| match seen.body["temperature"].as_f64() {
        Some(9.0) => status(400, &[], "Invalid 'temperature': decimal above maximum value."),
        Some(_) => status(400, &[], "Unsupported value: 'temperature' does not support 0.5 with this model."),
        None => stream(&[say("ok"), finish("stop")]),
    })
    .await;
    let provider = server.provider();
    let at = |temperature| request(Preamble { temperature, ..Preamble::default() }, vec![Message::User("go".into())]);
    assert!(send(&provider, &at(Some(9.0))).await.is_err());
    for _ in 0..2 {
        assert_eq!(send(&provider, &at(Some(0.5))).await.unwrap().turn.text, "ok");
    }
    let sent: Vec<_> = server.bodies().iter().map(|body| body["temperature"].as_f64()).collect();
    assert_eq!(sent, [Some(9.0), Some(0.5), None, None]);
}

#[test]
fn a_provider_works_on_a_second_runtime_while_the_first_is_idle_or_gone() {
    let host = runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let listener = host.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    host.spawn(async move {
        // These connections stay open, so that the client pools them.
        let mut open = Vec::new();
        loop {
            let mut socket = BufReader::new(listener.accept().await.unwrap().0);
            server::read(&mut socket).await;
            let body = frames(&[say("ok"), finish("stop")]) + DONE;
            let response = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len());
            socket.write_all(response.as_bytes()).await.unwrap();
            open.push(socket);
        }
    });

    let provider = Provider::builder("openai:m").base_url(url).api_key(KEY).build().unwrap();
    let use_a_runtime = || {
        let runtime = runtime::Builder::new_current_thread().enable_all().build().unwrap();
        assert_eq!(runtime.block_on(send(&provider, &task("go"))).unwrap().turn.text, "ok");
        runtime
    };
    // The first request of all keeps no connection.
    let _idle = [use_a_runtime(), use_a_runtime()];
    drop(use_a_runtime());
    use_a_runtime();
}
