//! What lets a provider serve a prompt from its cache.

use std::sync::Arc;

use depute_messages::Delegation;
use depute_messages::chat::{Message, Reply, ToolCall, ToolResult};
use depute_messages::model::Preamble;
use depute_messages::posture::{Example, Posture};
use depute_messages::tool::ToolSpec;
use depute_supervisor::Runtime;
use serde_json::json;

use crate::session::{request, send};
use crate::strict::{self, SPECS};

#[tokio::test]
async fn the_first_requests_of_two_sessions_of_a_posture_differ_only_in_the_task() {
    for spec in SPECS {
        let mut server = strict::server(spec).await;
        let example = Example::new("1+1?", "2").call(ToolCall::delegate("worker", "1+1"), "2");
        let lead = Posture::new("lead").system("Lead.").delegates(["worker", "other"]).example(example);
        let mut sent = Vec::new();
        for task in ["first task", "second task"] {
            let postures = [lead.clone(), Posture::new("worker"), Posture::new("other")];
            let runtime = Runtime::builder().model(server.model(spec)).postures(postures).build().unwrap();
            let _ = runtime.delegate(Delegation::new("lead", task)).await.unwrap();
            sent.push(server.bodies()[0].to_string());
        }
        assert_ne!(sent[0], sent[1]);
        assert_eq!(sent[0].replace("first task", "second task"), sent[1], "{spec}");
    }
}

/// Whether the system prompt, and the last block of each message, has a cache mark.
async fn marks(has_tools: bool, transcript: Vec<Message>) -> Vec<bool> {
    let mut server = strict::server("anthropic:m").await;
    let examples = vec![Message::User("1+1?".into()), Message::Assistant(Reply::text("2").turn)];
    let tools = Vec::from_iter(has_tools.then(|| Arc::new(ToolSpec::new("t", "", json!({})))));
    let preamble = Preamble { system: "Be brief.".into(), tools, examples, ..Preamble::default() };
    let _ = send(&server.model("anthropic:m"), &request(preamble, transcript)).await.unwrap();
    let body = server.seen().body;
    let contents = body["messages"].as_array().unwrap().iter().map(|message| &message["content"]);
    let last_blocks = [&body["system"]].into_iter().chain(contents).map(|blocks| blocks.as_array().unwrap().last());
    last_blocks.map(|block| block.unwrap().get("cache_control").is_some()).collect()
}

#[tokio::test]
async fn anthropic_is_asked_to_cache_what_siblings_share_and_a_transcript_that_may_grow() {
    for has_tools in [false, true] {
        assert_eq!(marks(has_tools, vec![Message::User("go".into())]).await, [true, false, true, has_tools]);
    }
}

#[tokio::test]
async fn anthropic_is_shown_where_the_last_request_ended() {
    let mut transcript = vec![Message::User("go".into())];
    for id in ["a", "b"] {
        let mut result = ToolResult::ok("done".to_owned());
        result.call_id = id.into();
        let turn = Reply::text("").and_calls([ToolCall::new("t", "{}").id(id)]).turn;
        transcript.extend([Message::Assistant(turn), Message::Tool(result)]);
    }
    assert_eq!(marks(true, transcript).await, [true, false, true, false, false, true, false, true]);
}

#[tokio::test]
async fn anthropic_is_asked_to_cache_a_chat_that_has_no_tools() {
    let chat = vec![Message::user("hello"), Message::assistant("hi"), Message::user("and then?")];
    assert_eq!(marks(false, chat).await, [true, false, true, true, false, true]);
}
