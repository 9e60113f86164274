//! What a stream that reaches its finish turns into.

use depute_messages::TokenUsage;
use depute_messages::chat::{Finish, Reply, ToolCall};
use depute_messages::model::{Model, Progress};
use serde_json::{Value, json};

use crate::server::{DONE, Server, bill, delta, finish, say, stream};
use crate::session::{Heard, outcome, task};

async fn reply(chunks: &[Value]) -> Reply {
    outcome(stream(chunks) + DONE).await.unwrap()
}

fn opening(index: impl Into<Value>, id: &str, arguments: impl Into<Value>) -> Value {
    let function = json!({"name": "read", "arguments": arguments.into()});
    delta(json!({"tool_calls": [{"index": index.into(), "id": id, "function": function}]}))
}

fn more(index: u64, arguments: &str) -> Value {
    delta(json!({"tool_calls": [{"index": index, "function": {"arguments": arguments}}]}))
}

fn call(id: &str, arguments: &str) -> ToolCall {
    ToolCall::new("read", arguments).id(id)
}

#[tokio::test]
async fn text_arguments_and_reasoning_are_each_reported_once() {
    let thought = delta(json!({"reasoning_content": "hmm"}));
    let chunks = [thought, say("hé"), say("llo"), opening(0, "a", "{"), more(0, "}"), finish("tool_calls"), bill(7, 3)];
    let server = Server::answering(stream(&chunks) + DONE).await;
    let heard = Heard::default();
    let reply = server.provider().complete(&task("go"), Progress(&heard)).await.unwrap();
    assert_eq!((&*reply.turn.text, &*reply.turn.calls), ("héllo", &[call("a", "{}")][..]));
    assert_eq!(reply.usage, Some(TokenUsage::new(7, 3)));
    assert_eq!(heard.0.into_inner().unwrap(), (vec!["hé".into(), "llo".into()], "hmmhélloread{}".len()));
}

#[tokio::test]
async fn interleaved_and_cut_arguments_arrive_as_written() {
    let chunks =
        [opening(0, "a", "{ \"x\""), opening(1, "b", "{\"y"), more(0, ": 1 }"), more(1, "\":"), finish("length")];
    let calls = [call("a", "{ \"x\": 1 }"), call("b", "{\"y\":")];
    assert_eq!(reply(&chunks).await, Reply::calls(calls).finish(Finish::Length));
}

#[tokio::test]
async fn odd_indexes_neither_repeat_nor_lose_a_call() {
    for indexes in [json!([1, 2]), json!([0, 0]), json!([null, null]), json!([0, 4_000_000_000_u32])] {
        let chunks =
            [opening(indexes[0].clone(), "a", "{}"), opening(indexes[1].clone(), "b", json!({})), finish("stop")];
        assert_eq!(*reply(&chunks).await.turn.calls, [call("a", "{}"), call("b", "{}")], "{indexes}");
    }
}

#[tokio::test]
async fn calls_that_share_an_id_stay_apart() {
    let chunks = [opening(0, "a", "{}"), opening(1, "a", "{"), opening(1, "a", "}"), finish("tool_calls")];
    assert_eq!(*reply(&chunks).await.turn.calls, [call("a", "{}"), call("a", "{}")]);
}

#[tokio::test]
async fn a_filter_or_a_refusal_finishes_as_refused() {
    let filtered = reply(&[say("so"), finish("content_filter")]).await;
    assert_eq!(filtered, Reply::text("so").finish(Finish::Refused("content_filter".into())));
    let declined = reply(&[delta(json!({"refusal": "I cannot."})), finish("stop")]).await;
    assert_eq!(declined.finish, Finish::Refused("I cannot.".into()));
}

#[tokio::test]
async fn usage_that_is_missing_or_senseless_is_none() {
    for usage in [say(""), bill(-1, 3), bill(7, -3), bill(0, 0), bill(i64::MAX, 1)] {
        assert_eq!(reply(&[say("ok"), finish("stop"), usage]).await.usage, None);
    }
}

#[tokio::test]
async fn usage_has_cached_input_and_reasoning_that_only_the_total_shows() {
    let usage = json!({"usage": {
        "prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 30, "prompt_tokens_details": {"cached_tokens": 4},
    }});
    let mut expected = TokenUsage::new(10, 20);
    expected.cache_read = 4.into();
    assert_eq!(reply(&[say("ok"), bill(10, 1), finish("stop"), usage]).await.usage, Some(expected));
}

#[tokio::test]
async fn a_finished_reply_needs_no_end_marker() {
    let whole = outcome(stream(&[opening(0, "a", "{}"), finish("tool_calls"), bill(7, 3)])).await;
    assert_eq!(whole, Ok(Reply::calls([call("a", "{}")]).usage(TokenUsage::new(7, 3))));
    let cut_in_its_usage = outcome(stream(&[say("ok"), finish("stop")]) + "data: {\"usage\":{\"pro").await;
    assert_eq!(cut_in_its_usage, Ok(Reply::text("ok")));
}

#[tokio::test]
async fn a_bill_and_an_end_marker_stand_in_for_a_finish_reason() {
    assert_eq!(reply(&[say("ok"), bill(7, 3)]).await.finish, Finish::Complete);
}

#[tokio::test]
async fn a_finish_reason_is_known_by_its_start_in_any_case() {
    for reason in ["content_filter: RECITATION", "Content_Filter", "safety"] {
        assert_eq!(reply(&[say("so"), finish(reason)]).await.finish, Finish::Refused(reason.into()));
    }
    assert_eq!(reply(&[say("so"), finish("LENGTH")]).await.finish, Finish::Length);
    assert!(outcome(stream(&[say("so"), finish("ERROR")]) + DONE).await.is_err());
}

/// Text, with the running total of output.
fn tallied(output: i64) -> Value {
    let mut chunk = say("so");
    chunk["usage"] = bill(7, output)["usage"].take();
    chunk
}

#[tokio::test]
async fn a_running_total_does_not_stand_in_for_a_finish_reason() {
    for chunks in [[tallied(1), tallied(2)], [tallied(1), say("more")]] {
        assert!(outcome(stream(&chunks) + DONE).await.is_err(), "{chunks:?}");
    }
    assert_eq!(reply(&[tallied(1), tallied(2), bill(7, 2)]).await.finish, Finish::Complete);
}

#[tokio::test]
async fn only_a_bill_that_came_with_or_after_the_last_output_is_settled() {
    assert_eq!(reply(&[tallied(1), say("more"), finish("stop")]).await.usage, None);
    assert_eq!(reply(&[tallied(1), tallied(2), finish("stop")]).await.usage, Some(TokenUsage::new(7, 2)));
}

#[tokio::test]
async fn a_bill_for_the_whole_limit_with_no_finish_reason_is_length() {
    for chunks in [[say("so"), bill(7, 100)], [tallied(1), tallied(100)]] {
        assert_eq!(reply(&chunks).await.finish, Finish::Length);
    }
}
