//! Replies that are easy to misread: a 200 that is no stream, reasoning in the text, odd fragments, and no end.

use std::sync::Arc;

use depute_messages::chat::{Finish, Message, ToolCall, ToolResult};
use depute_messages::model::{Model, ModelError, Preamble, Progress, Request};
use depute_messages::tool::ToolSpec;
use serde_json::{Value, json};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use crate::server::{DONE, Server, delta, finish, frames, read, say, status, stream};
use crate::session::{Heard, outcome, request, send, task};

fn with_tools(messages: Vec<Message>) -> Request {
    let tools = ["read_file", "list_dir"].map(|name| Arc::new(ToolSpec::new(name, "", json!({"type": "object"}))));
    request(Preamble { tools: tools.into(), ..Preamble::default() }, messages)
}

#[tokio::test]
async fn a_200_that_is_no_reply_is_free_and_gives_its_cause() {
    for (body, cause) in [
        (r#"{"error": "No such route"}"#, "No such route"),
        (r#"[{"error": {"message": "No such route"}}]"#, "No such route"),
        (r#"{"code": 1001, "msg": "No such route", "success": false}"#, "No such route"),
        ("\n<!doctype html><title>Sign in</title>", "a web page"),
        ("Ollama is running", "Ollama is running"),
        ("error: invalid api key\n", "invalid api key"),
        ("", "empty"),
    ] {
        let got = outcome(status(200, &[&format!("content-length: {}", body.len())], body)).await;
        assert!(
            matches!(&got, Err(ModelError::Rejected(why)) if why.contains(cause) && why.contains("base URL")),
            "{got:?}"
        );
    }
    let limited = outcome(status(200, &[], json!({"error": {"code": 429, "message": "slow down"}}))).await;
    assert!(matches!(limited, Err(ModelError::RateLimited(..))), "{limited:?}");
    let full =
        outcome(stream(&[]) + "error: {\"message\": \"it exceeds the available context size\"}\n\n" + DONE).await;
    assert!(matches!(full, Err(ModelError::ContextFull(_))), "{full:?}");
}

#[tokio::test]
async fn a_200_that_may_have_been_billed_is_charged() {
    for body in [r#"{"choices": [{"message": {"content": "ha"#, r#"{"content": [], "usage": {}}"#, ": keep-alive\n\n"] {
        let got = outcome(status(200, &[], body)).await;
        assert!(matches!(got, Err(ModelError::Interrupted(_) | ModelError::Unreadable(_))), "{body}: {got:?}");
        assert_eq!(matches!(got, Err(ModelError::Unreadable(_))), body.contains("usage"), "only that would come again");
    }
}

#[tokio::test]
async fn a_whole_reply_in_place_of_a_stream_is_used_in_each_format() {
    let call = json!({"function": {"name": "list_dir", "arguments": "{}"}});
    let chat = json!({"choices": [{"message": {"content": "so", "tool_calls": [call, call]}, "finish_reason": "tool_calls"}],
        "usage": {"prompt_tokens": 7, "completion_tokens": 2}});
    let (usage, call) = (
        json!({"input_tokens": 7, "output_tokens": 2}),
        json!({"type": "function_call", "name": "list_dir", "arguments": "{}"}),
    );
    let responses = json!({"status": "completed", "error": null, "usage": usage,
        "output": [{"type": "message", "content": [{"text": "so"}]}, call, call]});
    let call = json!({"type": "tool_use", "name": "list_dir", "input": {}});
    let anthropic =
        json!({"content": [{"type": "text", "text": "so"}, call, call], "stop_reason": "tool_use", "usage": usage});
    let call = json!({"functionCall": {"name": "list_dir"}});
    let gemini = json!({"candidates": [{"content": {"parts": [{"text": "so"}, call, call]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 7, "candidatesTokenCount": 2}});
    for (spec, body) in [
        ("openai:m", chat),
        ("xai:m", responses),
        ("anthropic:m", anthropic),
        ("gemini:m", json!([gemini])),
        ("gemini:m", gemini),
    ] {
        let server = Server::answering(status(200, &[], format!("{body:#}"))).await;
        let reply = send(&server.model(spec), &task("go")).await.unwrap();
        assert_eq!((&*reply.turn.text, reply.finish, reply.usage.unwrap().total().get()), ("so", Finish::Complete, 9));
        assert_eq!(*reply.turn.calls, [ToolCall::new("list_dir", "{}"), ToolCall::new("list_dir", "{}")], "{spec}");
    }
}

#[tokio::test]
async fn a_leading_think_block_is_no_part_of_the_answer_and_goes_back_as_it_came() {
    let call = delta(json!({"tool_calls": [{"id": "a", "function": {"name": "list_dir", "arguments": "{}"}}]}));
    let pieces = [say("<th"), say("ink>hm</th"), say("ink>\n"), say("\nso"), call, finish("tool_calls")];
    let (mut server, heard) = (Server::answering(stream(&pieces)).await, Heard::default());
    let turn = server.provider().complete(&task("go"), Progress(&heard)).await.unwrap().turn;
    assert_eq!((&*turn.text, heard.0.lock().unwrap().0.concat()), ("so", "so".to_owned()));

    let messages = vec![Message::User("go".into()), Message::Assistant(turn), Message::Tool(ToolResult::default())];
    let _ = send(&server.provider(), &with_tools(messages)).await.unwrap();
    assert_eq!(server.bodies()[1]["messages"][1]["content"], "<think>hm</think>\n\nso");
}

#[tokio::test]
async fn a_stop_reason_that_is_not_known_is_no_complete_reply() {
    let anthropic = |reason| json!({"type": "message_delta", "delta": {"stop_reason": reason}});
    for (spec, frames, reason) in [
        (
            "anthropic:m",
            vec![anthropic("schema_enforcement_failed"), anthropic("end_turn")],
            "schema_enforcement_failed",
        ),
        ("openai:m", vec![say("so"), finish("stopped_by_policy")], "stopped_by_policy"),
        ("xai:m", vec![json!({"type": "response.completed", "response": {"status": "cancelled"}})], "cancelled"),
        ("gemini:m", vec![json!({"candidates": [{"finishReason": "ESCALATION"}]})], "ESCALATION"),
    ] {
        let reply = send(&Server::answering(stream(&frames)).await.model(spec), &task("go")).await.unwrap();
        assert_eq!(reply.finish, Finish::Refused(reason.into()), "{spec}");
    }
    for reason in ["eos", "STOP", "end_turn", "function_call"] {
        assert_eq!(outcome(stream(&[say("so"), finish(reason)])).await.unwrap().finish, Finish::Complete);
    }
}

#[tokio::test]
async fn a_call_is_put_together_from_split_names_and_placeholders() {
    const REAL: &str = r#"{"path":{}}"#;
    type Fragments = &'static [(&'static str, &'static str)];
    let cases: [(Fragments, Fragments); 11] = [
        (&[("read_file", "{ }"), ("", " {}\n"), ("", REAL)], &[("read_file", REAL)]),
        (&[("read_file", REAL), ("", " {\n} "), ("", "{}")], &[("read_file", REAL)]),
        (&[("read_", ""), ("file", REAL)], &[("read_file", REAL)]),
        (&[("re", ""), ("ad_f", ""), ("ile", ""), ("", REAL)], &[("read_file", REAL)]),
        (&[("read_file", "{}"), ("", REAL)], &[("read_file", REAL)]),
        (&[("read_file", "{"), ("", "}"), ("", REAL)], &[("read_file", REAL)]),
        (&[("read_file", REAL), ("", "{}")], &[("read_file", REAL)]),
        (&[("read_file", "{\"path\":"), ("", "{}"), ("", "}")], &[("read_file", REAL)]),
        (&[("read_file", "{\"path\":"), ("", "{}")], &[("read_file", "{\"path\":{}")]),
        (&[("list_dir", "{}"), ("", "{}")], &[("list_dir", "{}")]),
        (&[("list_dir", ""), ("read_file", REAL)], &[("list_dir", ""), ("read_file", REAL)]),
    ];
    for (fragments, calls) in cases {
        for index in [json!(0), Value::Null] {
            let fragment = |&(name, arguments)| {
                delta(json!({"tool_calls": [{"index": index, "function": {"name": name, "arguments": arguments}}]}))
            };
            let frames: Vec<_> = fragments.iter().map(fragment).chain([finish("tool_calls")]).collect();
            let provider = Server::answering(stream(&frames)).await.provider();
            let turn = send(&provider, &with_tools(vec![Message::User("go".into())])).await.unwrap().turn;
            assert_eq!(turn.calls.iter().map(|it| (&*it.name, &*it.arguments)).collect::<Vec<_>>(), calls, "{index}");
        }
    }
}

#[tokio::test]
async fn a_reply_without_end_is_given_up_soon_after_its_limit() {
    let long = "on and ".repeat(10_000);
    let arguments = delta(json!({"tool_calls": [{"index": 0, "function": {"arguments": long}}]}));
    let details = |detail| delta(json!({"reasoning_details": [detail]}));
    for (spec, frame, most) in [
        ("openai:m", say(&long), 1 << 20),
        ("openai:m", arguments, 17 << 20),
        ("openai:m", delta(json!({"reasoning": long})), 1 << 20),
        ("openai:m", details(json!({"type": "reasoning.text", "text": long})), 1 << 20),
        ("xai:m", json!({"type": "response.reasoning_text.delta", "delta": long}), 1 << 20),
        ("gemini:m", json!({"candidates": [{"content": {"parts": [{"thought": true, "text": long}]}}]}), 1 << 20),
    ] {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let provider = depute_adapters::provider::Provider::builder(spec).base_url(url).api_key("").build().unwrap();
        tokio::spawn(async move {
            let mut socket = BufReader::new(listener.accept().await.unwrap().0);
            read(&mut socket).await;
            let (mut next, frame) = (stream(&[]), frames(&[frame]));
            while socket.write_all(next.as_bytes()).await.is_ok() {
                next.clone_from(&frame);
            }
        });
        let heard = Heard::default();
        assert_eq!(provider.complete(&task("go"), Progress(&heard)).await.unwrap().finish, Finish::Length);
        assert!((1..most).contains(&heard.0.lock().unwrap().1), "{spec}");
    }
}

#[tokio::test]
async fn a_200_that_cannot_be_read_is_charged_and_gives_its_cause() {
    for (body, cause) in [("", "empty"), ("{\"response\":\"a\"}\n{\"done\":true}\n", "lines of JSON")] {
        let got = outcome(status(200, &["content-type: application/x-ndjson"], body)).await;
        assert!(
            matches!(&got, Err(ModelError::Interrupted(why)) if why.contains(cause) && why.contains("base URL")),
            "{got:?}"
        );
    }
}

#[tokio::test]
async fn a_whole_reply_needs_no_finish_reason() {
    let full = json!({"prompt_tokens": 7, "completion_tokens": 100});
    for (usage, finish) in [(Value::Null, Finish::Complete), (full, Finish::Length)] {
        let body = json!({"choices": [{"message": {"content": "so"}}], "usage": usage});
        assert_eq!(outcome(status(200, &[], body)).await.unwrap().finish, finish);
    }
}

#[tokio::test]
async fn encrypted_reasoning_counts_toward_the_size_of_a_reply() {
    let frame = delta(json!({"reasoning_details": [{"type": "reasoning.encrypted", "data": "x".repeat(1 << 20)}]}));
    assert_eq!(outcome(stream(&vec![frame; 18])).await.unwrap().finish, Finish::Length);
}

#[tokio::test]
async fn reasoning_that_the_details_repeat_is_heard_once() {
    let both = delta(json!({"reasoning": "hm", "reasoning_details": [{"type": "reasoning.text", "text": "hm"}]}));
    let (server, heard) = (Server::answering(stream(&[both, finish("stop")])).await, Heard::default());
    let _ = server.provider().complete(&task("go"), Progress(&heard)).await.unwrap();
    assert_eq!(heard.0.lock().unwrap().1, 2);
}
