//! What must hold in every format, against the strict servers.

use std::sync::Arc;

use depute_messages::Delegation;
use depute_messages::TokenUsage;
use depute_messages::chat::{Message, Reply, ToolCall, ToolResult, Turn};
use depute_messages::model::{Preamble, Request};
use depute_messages::output::Status;
use depute_messages::posture::{Example, Posture};
use depute_messages::tool::ToolSpec;
use depute_supervisor::Runtime;
use serde_json::json;

use crate::server::{Server, delta, finish, stream};
use crate::session::{request, send, task};
use crate::strict::{self, SPECS};

fn with_tool(name: &str, messages: Vec<Message>) -> Request {
    let either = [json!({"properties": {"list": {"type": "array"}}}), json!({"properties": {"any": true}})];
    let tools = vec![Arc::new(ToolSpec::new(name, "", json!({"$schema": "draft", "oneOf": either})))];
    request(Preamble { tools, temperature: Some(1.5), ..Preamble::default() }, messages)
}

/// A task, `turn` with its ids made distinct, and an empty result for each call.
fn transcript(task: &str, mut turn: Turn) -> Vec<Message> {
    turn.calls =
        turn.calls.iter().enumerate().map(|(i, call)| call.clone().id(format!("functions.read:{i}"))).collect();
    let result = |call: &ToolCall| {
        let mut result = ToolResult::ok(String::new());
        result.call_id = call.id.clone();
        Message::Tool(result)
    };
    let results: Vec<_> = turn.calls.iter().map(result).collect();
    [vec![Message::User(task.into()), Message::Assistant(turn)], results].concat()
}

#[tokio::test]
async fn a_delegation_runs_with_examples_and_its_reasoning_goes_back() {
    let reasoning = [None, Some("hm, so"), None, Some("sealed fc_2"), Some("hm, so"), Some("of the call")];
    for (spec, reasoning) in SPECS.into_iter().zip(reasoning) {
        let mut server = strict::server(spec).await;
        let example = Example::new("1+1?", "2").call(ToolCall::delegate("worker", "1+1"), "2");
        let postures = [Posture::new("lead").delegates(["worker"]).example(example), Posture::new("worker")];
        let runtime = Runtime::builder().model(server.model(spec)).postures(postures).cache(false).build().unwrap();
        let report = runtime.delegate(Delegation::new("lead", "go")).await.unwrap();
        assert_eq!((report.output.status, &*report.output.result), (Status::Success, "42"), "{spec}: {report:?}");
        assert_eq!((report.usage.requests, report.usage.tokens.get()), (4, 480), "{spec}");
        let last = server.bodies().pop().unwrap().to_string();
        assert!(last.contains("1+1?") && reasoning.is_none_or(|reasoning| last.contains(reasoning)), "{last}");
        assert!(last.matches("SubSessionID").count() >= 2 && !last.contains("broken rule"), "{last}");
    }
}

#[tokio::test]
async fn a_bill_has_all_input_and_output_and_their_cached_and_reasoning_parts() {
    for spec in SPECS {
        let mut expected = TokenUsage::new(100, 20);
        (expected.cache_read, expected.reasoning) = (60.into(), 15.into());
        expected.cache_write = if spec.starts_with("anthropic") { 30 } else { 0 }.into();
        let reply = send(&strict::server(spec).await.model(spec), &task("go")).await.unwrap();
        assert_eq!(reply.usage, Some(expected), "{spec}");
    }
}

#[tokio::test]
async fn an_awkward_tool_is_offered_in_an_accepted_form_and_called_by_its_own_name() {
    for spec in SPECS {
        let provider = strict::server(spec).await.model(spec);
        for name in ["3d-print", "files.read/é", &"x".repeat(80)] {
            let turn = send(&provider, &with_tool(name, vec![Message::User("go".into())])).await.unwrap().turn;
            assert_eq!(turn.calls.iter().map(|call| &*call.name).collect::<Vec<_>>(), [name, name], "{spec}");
            // As it comes back from a journal.
            let turn = serde_json::from_value(json!(turn)).unwrap();
            assert_eq!(send(&provider, &with_tool(name, transcript("go", turn))).await.unwrap().turn.text, "42");
        }
    }
}

#[tokio::test]
async fn another_models_turn_is_accepted_with_its_faults_and_without_its_reasoning() {
    let calls = [ToolCall::new("", "[cut"), ToolCall::new("no such tool", "")];
    let turn = Reply::text(" ").and_calls(calls).replay("other", r#"{"slots":[{"Reasoning":{"x":"private"}}]}"#).turn;
    for spec in SPECS {
        let mut server = strict::server(spec).await;
        let reply = send(&server.model(spec), &with_tool("t", transcript(" ", turn.clone()))).await;
        assert_eq!(reply.unwrap().turn.text, "42", "{spec}");
        assert!(!json!(server.bodies()).to_string().contains("private"));
    }
}

#[tokio::test]
async fn anthropics_thinking_is_left_out_once_what_came_before_it_has_changed() {
    let mut server = strict::server("anthropic:m").await;
    let provider = server.model("anthropic:m");
    let turn = send(&provider, &with_tool("t", vec![Message::User("go".into())])).await.unwrap().turn;
    for (task, blocks) in [("go", 5), ("go, as rewritten", 3)] {
        let _ = send(&provider, &with_tool("t", transcript(task, turn.clone()))).await.unwrap();
        assert_eq!(server.bodies().pop().unwrap()["messages"][1]["content"].as_array().unwrap().len(), blocks);
    }
}

#[tokio::test]
async fn a_gateways_reasoning_goes_back_in_whole_blocks_and_on_the_call_that_it_came_with() {
    let signed = json!({"google": {"thought_signature": "g"}});
    let call = json!({"index": 0, "id": "a", "function": {"name": "t", "arguments": "{}"}, "extra_content": signed});
    let sealed = json!({"type": "reasoning.encrypted", "index": 1, "data": "x"});
    let mut server = Server::answering(stream(&[
        delta(json!({"reasoning_details": [{"type": "reasoning.text", "index": 0, "text": "hm,"}]})),
        delta(json!({"reasoning_details": [{"type": "reasoning.text", "index": 0, "text": " so", "signature": "s"}, sealed]})),
        delta(json!({"tool_calls": [call]})),
        finish("tool_calls"),
    ]))
    .await;
    let provider = server.model("openrouter:anthropic/claude");
    let turn = send(&provider, &task("go")).await.unwrap().turn;
    let _ = send(&provider, &with_tool("t", transcript("go", turn))).await.unwrap();
    let body = server.bodies().pop().unwrap();
    let whole = json!({"type": "reasoning.text", "index": 0, "text": "hm, so", "signature": "s"});
    assert_eq!(body["messages"][1]["reasoning_details"], json!([whole, sealed]));
    assert_eq!(body["messages"][1]["tool_calls"][0]["extra_content"], signed);
    assert_eq!(body["cache_control"]["type"], "ephemeral");
}
