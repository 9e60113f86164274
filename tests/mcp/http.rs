//! The stand-in over streamable HTTP.

use std::future::pending;

use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::IntoResponse;
use axum::routing::post;
use axum::{Json, Router};
use depute::WriteOutcome::Unknown;
use depute::mcp::Servers;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::stand_in::{answer, spoil};
use crate::world::*;

/// Its URL. It wants [`SECRET`] as a bearer token, and answers a call of `fail` as a broken proxy would.
async fn serve(world: &World) -> String {
    let log = world.log();
    let handle = async move |uri: Uri, headers: HeaderMap, Json(message): Json<Value>| {
        if headers.get("authorization").is_none_or(|given| *given != format!("Bearer {SECRET}")) {
            return (StatusCode::FORBIDDEN, format!("no entry to {uri}")).into_response();
        }
        match answer(&message, &log) {
            _ if message["params"]["name"] == "fail" => StatusCode::BAD_GATEWAY.into_response(),
            Some(answer) if message["params"]["arguments"]["stream"] == true => {
                ([("content-type", "text/event-stream")], format!("data: {}\n\n", spoil(&answer))).into_response()
            }
            Some(answer) => ([("mcp-session-id", "one")], Json(answer)).into_response(),
            None if message["id"].is_null() => StatusCode::ACCEPTED.into_response(),
            None => pending().await,
        }
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, Router::new().route("/mcp", post(handle))).into_future());
    url
}

async fn reach(world: &World) -> Servers {
    let entry = json!({"type": "http", "url": serve(world).await, "headers": {"Authorization": "Bearer ${SECRET}"}});
    connect(json!({"s": entry})).await.unwrap()
}

#[tokio::test]
async fn a_failed_request_costs_that_call_alone_and_is_not_sent_again() {
    let world = World::new();
    let report = run(&reach(&world).await, [call("fail"), call("echo")]).await;
    assert_has(&report.output.result, "502");
    assert_has(&report.output.result, "echo {}");
    assert_eq!((outcomes(&report), world.called().len()), (vec![Unknown], 2));
}

#[tokio::test]
async fn a_cancel_reaches_the_server_even_if_it_is_closed_right_after() {
    let world = World::new();
    let servers = reach(&world).await;
    let run = runtime(&servers, [call("hang")]).run("user", "go").start().await.unwrap();
    until(|| world.called() == ["hang"]).await;
    run.cancel();
    run.await;
    servers.close().await;
    world.until_the_call_is_cancelled().await;
}

#[tokio::test]
async fn slow_calls_do_not_hold_up_others() {
    let world = World::new();
    let servers = reach(&world).await;
    let _slow = runtime(&servers, vec![call("hang"); 30]).run("user", "go").start().await.unwrap();
    until(|| world.called().len() == 30).await;
    assert_eq!(run(&servers, [call("echo")]).await.output.result, "echo {}");
}

#[tokio::test]
async fn a_refusal_shows_no_key_from_the_url() {
    let world = World::new();
    let servers = connect(json!({"s": {"url": serve(&world).await + "?key=${SECRET}"}})).await.unwrap();
    assert_has(&warnings(&servers), "403");
}

#[tokio::test]
async fn an_event_that_cannot_be_parsed_ends_its_call() {
    let calls =
        ["SPOIL", "sound"].map(|word| depute::ToolCall::new("mcp__s__echo", json!({"stream": true, "word": word})));
    let result = run(&reach(&World::new()).await, calls).await.output.result;
    assert_has(&result, "its reply cannot be read");
    assert_has(&result, "sound");
}
