//! Which kind of error each failure is, and what its message says.

use std::time::Duration;

use depute_adapters::provider::Provider;
use depute_messages::model::ModelError::{self, Interrupted, RateLimited, Rejected, Unavailable};
use serde_json::{Value, json};
use tokio::net::TcpSocket;

use crate::server::{DONE, KEY, bill, finish, frames, say, status, stream};
use crate::session::{outcome, send, task};

async fn failure(response: String) -> ModelError {
    outcome(response).await.unwrap_err()
}

fn error(message: &str) -> Value {
    json!({"error": {"message": message}})
}

#[tokio::test]
async fn a_429_carries_the_pause_in_any_of_its_forms() {
    let now = "date: Wed, 21 Oct 2015 07:28:00 GMT";
    let cases: [(&[&str], _); 10] = [
        (&["retry-after: 2"], Some(2_000)),
        (&["retry-after: 0.5"], Some(500)),
        (&["retry-after: 1", "retry-after-ms: 250"], Some(250)),
        (&["retry-after: Wed, 21 Oct 2015 07:28:30 GMT", now], Some(30_000)),
        (&["retry-after: Wed, 21 Oct 2015 07:28:30 GMT"], Some(0)),
        (&["retry-after: 1e300"], Some(86_400_000)),
        (&["retry-after: -1"], None),
        (&["retry-after: NaN"], None),
        (&["retry-after: soon"], None),
        (&[], None),
    ];
    for (headers, millis) in cases {
        let got = failure(status(429, headers, error("slow down"))).await;
        assert!(matches!(got, RateLimited(_, pause) if pause == millis.map(Duration::from_millis)), "{got:?}");
    }
}

#[tokio::test]
async fn an_exhausted_quota_is_rejected() {
    let got = failure(status(429, &[], json!({"error": {"message": "none left", "code": "insufficient_quota"}}))).await;
    assert!(matches!(&got, Rejected(why) if why.contains("none left (add credit")), "{got:?}");
}

#[tokio::test]
async fn a_server_fault_is_unavailable() {
    for code in [500, 503, 529] {
        let got = failure(status(code, &[], "<h1>down</h1>")).await;
        assert!(matches!(&got, Unavailable(why) if why.contains("/v1/chat/completions") && why.contains("down")));
    }
}

#[tokio::test]
async fn other_statuses_are_rejected_with_the_way_out() {
    for (code, way_out) in [(400, ""), (401, "set OPENAI_API_KEY"), (404, "base URL"), (307, "redirects")] {
        let got = failure(status(code, &["location: /elsewhere"], error("no good"))).await;
        assert!(matches!(&got, Rejected(why) if why.contains(": no good") && why.contains(way_out)), "{got:?}");
    }
}

#[tokio::test]
async fn no_connection_is_unavailable_and_names_the_url_and_the_cause() {
    // Bound and not listening, so that the port stays ours and refuses.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}/v1", socket.local_addr().unwrap());
    let provider = Provider::builder("openai:m").base_url(format!("{url}?token=sesame")).api_key(KEY).build().unwrap();
    let Err(Unavailable(why)) = send(&provider, &task("go")).await else { panic!("not unavailable") };
    assert!(why.contains(&url) && why.contains("refused") && !why.contains("sesame"), "{why}");
}

#[tokio::test]
async fn a_reply_that_is_lost_after_sending_is_interrupted() {
    for response in [
        String::new(),
        stream(&[]),
        stream(&[say("half")]),
        stream(&[say("half"), bill(7, 1)]),
        stream(&[say("half")]) + DONE,
        stream(&[say("half")]) + "data: {\"choi",
        stream(&[say("half"), finish("error")]) + DONE,
        stream(&[say("half"), json!({"error": {"code": 500}})]) + DONE,
        stream(&[error("oops")]),
        status(200, &["content-length: 9999"], frames(&[say("half")])),
        status(200, &[], "<html></html>"),
    ] {
        let got = failure(response.clone()).await;
        assert!(matches!(got, Interrupted(_)), "{response}: {got:?}");
    }
}

#[tokio::test]
async fn a_status_in_the_stream_before_any_output_counts_as_that_status() {
    let with = |code| failure(stream(&[json!({"error": {"code": code, "message": "no"}})]));
    assert!(matches!(with(400).await, Rejected(_)));
    assert!(matches!(with(429).await, RateLimited(_, None)));
    assert!(matches!(with(502).await, Unavailable(_)));
}

#[tokio::test]
async fn a_message_is_one_bounded_line_without_the_key() {
    let echo = format!("bad key\n\u{1b}[2J {}", KEY.repeat(1000));
    for response in [
        status(401, &[], error(&echo)),
        status(429, &[], json!({"echo": echo})),
        status(500, &[], &echo),
        stream(&[say("half"), error(&echo)]),
    ] {
        let why = failure(response).await.to_string();
        assert!(why.contains("bad key") && !why.contains(&KEY[..5]), "{why}");
        assert!(why.len() < 800 && !why.contains(char::is_control), "{why}");
    }
}
