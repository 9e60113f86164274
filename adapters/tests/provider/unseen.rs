//! What a request with no bill is charged, when the model may have reasoned where nobody saw.

use depute_adapters::provider::Provider;
use depute_messages::posture::Posture;
use depute_supervisor::Runtime;
use serde_json::json;
use tokio::io::BufReader;
use tokio::net::TcpListener;

use crate::server::{DONE, KEY, Server, bill, finish, read, say, status, stream};

const LIMIT: u64 = 5000;

fn runtime(model: Provider) -> Runtime {
    Runtime::builder()
        .model(model)
        .retries(0)
        .postures([Posture::new("worker").max_output_tokens(LIMIT)])
        .build()
        .unwrap()
}

async fn charged(spec: &str, response: String) -> u64 {
    let runtime = runtime(Server::answering(response).await.model(spec));
    runtime.run("worker", "go").await.unwrap().usage.tokens.get()
}

#[tokio::test]
async fn a_reply_that_the_server_gave_up_is_charged_its_whole_limit_only_if_the_model_reasons_unseen() {
    let given_up = || stream(&[json!({"error": {"message": "it went wrong"}})]);
    let plain = charged("openai:mock", given_up()).await;
    assert!(plain < LIMIT);
    assert_eq!(charged("openai:mock", stream(&[])).await, plain + LIMIT, "after a cut, the server may have gone on");
    for spec in ["openai:gpt-4o", "openai:gpt-oss-120b", "gemini:gemini-2.0-flash", "anthropic:claude-haiku-4-5"] {
        assert_eq!(charged(spec, given_up()).await, plain, "{spec}");
    }
    for spec in [
        "openai:gpt-5-mini",
        "openai-responses:o3",
        "openrouter:x-ai/grok-4",
        "gemini:gemini-2.5-pro",
        "gemini:gemini-flash-latest",
        "anthropic:claude-sonnet-5-5",
    ] {
        assert_eq!(charged(spec, given_up()).await, plain + LIMIT, "{spec}");
    }
}

#[tokio::test]
async fn a_bill_or_a_refusal_takes_the_place_of_that_estimate() {
    assert_eq!(charged("openai:gpt-5", stream(&[say("ok"), finish("stop"), bill(7, 3)]) + DONE).await, 10);
    assert_eq!(charged("openai:gpt-5", status(400, &[], "no")).await, 0);
}

#[tokio::test]
async fn a_request_cancelled_during_silent_reasoning_is_charged_its_whole_limit() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let model = Provider::builder("openai:gpt-5").base_url(format!("http://{}", listener.local_addr().unwrap()));
    let runtime = runtime(model.api_key(KEY).build().unwrap());
    let run = runtime.run("worker", "go").start().await.unwrap();
    let mut socket = BufReader::new(listener.accept().await.unwrap().0);
    read(&mut socket).await;
    run.cancel();
    let usage = run.await.usage;
    assert!(usage.estimated_tokens > LIMIT && usage.overrun_tokens == 0, "{usage:?}");
}
