//! The cost that a provider states for a request.

use depute_messages::chat::Finish;
use depute_messages::model::ModelError;
use serde_json::json;

use crate::server::{DONE, KEY, Server, delta, finish, say, status, stream};
use crate::session::{outcome, send, task};

#[tokio::test]
async fn a_stated_cost_is_read_in_each_providers_form_and_rounded_up() {
    let upstream = json!({"upstream_inference_cost": 0.01});
    for (last, micros) in [
        (json!({"usage": {"cost": 0.00055, "is_byok": false, "cost_details": upstream}}), Some(550)),
        (json!({"usage": {"cost": 0.0005, "is_byok": true, "cost_details": upstream}}), Some(10_500)),
        (json!({"usage": {"cost": 1.13e-05}}), Some(12)),
        (json!({"usage": {"cost": 0}}), Some(0)),
        (json!({"usage": {"cost": {"request_cost": 0.005, "total_cost": 0.00501}}}), Some(5010)),
        (json!({"usage": {"cost_in_usd_ticks": 7_715_000}}), Some(772)),
        (json!({"cost": {"diem": 0, "usd": 0.0002}}), Some(200)),
        (json!({"usage": {"cost": -1}}), None),
        (json!({"usage": {"cost": null}}), None),
    ] {
        let reply = outcome(stream(&[say("so"), finish("stop"), last.clone()])).await.unwrap();
        assert_eq!(reply.cost.map(|cost| cost.micros()), micros, "{last}");
    }
}

#[tokio::test]
async fn a_cost_is_read_in_the_other_formats_and_not_kept_once_more_output_follows() {
    let usage = json!({"cost": 0.001});
    for (spec, frames, micros) in [
        ("xai:m", vec![json!({"type": "response.completed", "response": {"usage": usage}})], Some(1000)),
        (
            "anthropic:m",
            vec![json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage})],
            Some(1000),
        ),
        ("openai:m", vec![json!({"usage": usage}), say("more"), finish("stop")], None),
    ] {
        let reply = send(&Server::answering(stream(&frames)).await.model(spec), &task("go")).await.unwrap();
        assert_eq!(reply.cost.map(|cost| cost.micros()), micros, "{spec}");
    }
}

#[tokio::test]
async fn a_reply_that_fails_keeps_its_stated_cost_and_loses_its_calls() {
    let usage = json!({"prompt_tokens": 7, "completion_tokens": 2, "input_tokens": 7, "output_tokens": 2, "cost": 0.9});
    let error = json!({"code": 502, "message": format!("died with {KEY}")});
    let (billed, bill) = (json!({"type": "error", "error": error, "usage": usage}), json!({"usage": usage}));
    let call = || delta(json!({"tool_calls": [{"id": "a", "function": {"name": "write", "arguments": "{}"}}]}));
    let failed = json!({"type": "response.failed", "response": {"error": error, "usage": usage}});
    for (spec, response, cause) in [
        ("openai:m", stream(&[call(), billed.clone()]), "died with [redacted]"),
        ("openai:m", stream(&[call(), json!({"error": error}), bill.clone()]), "died"),
        ("openai:m", stream(&[call(), finish("error"), bill.clone()]) + DONE, "`error`"),
        ("openai:m", stream(&[call(), bill]), "cut short"),
        ("openai:m", status(200, &[], &billed), "died"),
        ("anthropic:m", stream(&[billed]), "died"),
        ("xai:m", stream(&[failed]), "died"),
    ] {
        let reply = send(&Server::answering(response).await.model(spec), &task("go")).await.unwrap();
        assert!(matches!(&reply.finish, Finish::Refused(why) if why.contains(cause)), "{reply:?}");
        assert_eq!((reply.cost.unwrap().micros(), reply.usage.unwrap().total().get()), (900_000, 9));
        assert!(reply.turn.calls.is_empty());
    }
}

#[tokio::test]
async fn a_free_refusal_and_a_cut_after_a_running_total_are_still_errors() {
    let free = outcome(stream(&[json!({"error": {"code": 429}, "usage": {"cost": 0}})])).await;
    assert!(matches!(free, Err(ModelError::RateLimited(..))), "{free:?}");
    let total = json!({"usage": {"prompt_tokens": 7, "completion_tokens": 2, "cost": 0.1}});
    let cut = outcome(stream(&[say("so"), total.clone(), say("on"), total])).await;
    assert!(matches!(cut, Err(ModelError::Interrupted(_))), "{cut:?}");
}
