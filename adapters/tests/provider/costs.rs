//! The cost that a provider states for a request.

use serde_json::json;

use crate::server::{Server, finish, say, stream};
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
