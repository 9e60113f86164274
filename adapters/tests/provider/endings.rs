//! How a reply ends, in each format.

use depute_messages::chat::Finish;
use depute_messages::model::ModelError;
use serde_json::{Value, json};

use crate::server::{KEY, Server, say, status, stream};
use crate::session::{send, task};
use crate::strict;

const MALFORMED: &str = "MALFORMED_FUNCTION_CALL";

#[tokio::test]
async fn a_stream_cut_anywhere_before_its_finish_is_interrupted() {
    // With the count of the frames that follow the one with the finish reason.
    for (spec, after) in [("openai:gpt-5", 1), ("openai-responses:m", 0), ("anthropic:m", 1), ("gemini:m", 0)] {
        let mut server = strict::server(spec).await;
        let _ = send(&server.model(spec), &task("go")).await.unwrap();
        let frames = strict::answer(spec, &server.seen()).unwrap();
        for kept in 0..frames.len() - after {
            let got = send(&Server::answering(stream(&frames[..kept])).await.model(spec), &task("go")).await;
            assert!(matches!(got, Err(ModelError::Interrupted(_))), "{spec} after {kept}: {got:?}");
        }
    }
}

#[tokio::test]
async fn each_stop_reason_has_its_finish_and_keeps_the_text() {
    let anthropic = |reason| {
        let text = json!({"type": "content_block_delta", "index": 0, "delta": {"text": "so"}});
        ("anthropic:m", [text, json!({"type": "message_delta", "delta": {"stop_reason": reason}})])
    };
    let gemini = |last: Value| ("gemini:m", [json!({"candidates": [{"content": {"parts": [{"text": "so"}]}}]}), last]);
    let responses = |kind, response: Value| {
        let text = json!({"type": "response.output_text.delta", "delta": "so"});
        ("openai-responses:m", [text, json!({"type": kind, "response": response})])
    };
    let incomplete = |reason| responses("response.incomplete", json!({"incomplete_details": {"reason": reason}}));
    let refusal = json!({"output": [{"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}]});
    let refused = |why: &str| Finish::Refused(why.into());
    for ((spec, frames), finish) in [
        (anthropic("max_tokens"), Finish::Length),
        (anthropic("model_context_window_exceeded"), Finish::ContextFull),
        (anthropic("refusal"), refused("refusal")),
        (gemini(json!({"candidates": [{"finishReason": "MAX_TOKENS"}]})), Finish::Length),
        (gemini(json!({"candidates": [{"finishReason": "RECITATION"}]})), refused("RECITATION")),
        (gemini(json!({"candidates": [{"finishReason": MALFORMED}]})), Finish::BadCall(MALFORMED.into())),
        (gemini(json!({"promptFeedback": {"blockReason": "SAFETY"}})), refused("SAFETY")),
        (incomplete("max_output_tokens"), Finish::Length),
        (incomplete("content_filter"), refused("content_filter")),
        (responses("response.completed", refusal), refused("No.")),
    ] {
        let reply = send(&Server::answering(stream(&frames)).await.model(spec), &task("go")).await.unwrap();
        assert_eq!((&*reply.turn.text, reply.finish), ("so", finish), "{spec}");
    }
}

#[tokio::test]
async fn a_call_that_the_server_could_not_parse_is_a_reply_however_it_is_reported() {
    let error = json!({"error": {"message": format!("Failed for {KEY}"), "code": "tool_use_failed", "type": "invalid_request_error"}});
    let ollama = json!({"error": {"message": "error parsing tool call: unexpected end of JSON input"}});
    let in_streams = [stream(std::slice::from_ref(&error)), stream(&[say("so"), error.clone()])];
    for response in [status(400, &[], &error), status(500, &[], ollama)].into_iter().chain(in_streams) {
        let reply = send(&Server::answering(response.clone()).await.provider(), &task("go")).await;
        assert!(
            matches!(&reply, Ok(it) if matches!(&it.finish, Finish::BadCall(why) if !why.contains(KEY))),
            "{response}: {reply:?}"
        );
    }
}
