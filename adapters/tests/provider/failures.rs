//! Which kind of error each failure is, and what its message says.

use std::time::Duration;

use depute_adapters::provider::Provider;
use depute_messages::model::ModelError::{self, Interrupted, RateLimited, Rejected, Unavailable};
use serde_json::{Value, json};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpSocket};

use crate::server::{DONE, KEY, Server, bill, finish, frames, read, say, status, stream};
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

#[tokio::test]
async fn each_providers_way_to_say_that_the_key_or_the_credit_is_no_good_names_the_variable() {
    let daily =
        json!([{"violations": [{"quotaId": "GenerateRequestsPerDayPerProjectPerModel"}]}, {"retryDelay": "36s"}]);
    for (spec, code, body, way_out) in [
        ("anthropic:m", 401, error("invalid x-api-key"), "set ANTHROPIC_API_KEY"),
        (
            "anthropic:m",
            400,
            error("Your credit balance is too low to access the API."),
            "credit, or set ANTHROPIC_API_KEY",
        ),
        ("gemini:m", 400, json!({"error": {"details": [{"reason": "API_KEY_INVALID"}]}}), "set GEMINI_API_KEY"),
        ("gemini:m", 429, json!({"error": {"details": daily}}), "credit, or set GEMINI_API_KEY"),
        ("deepseek:m", 402, error("no"), "credit, or set DEEPSEEK_API_KEY"),
        ("groq:m", 403, error("no"), "set GROQ_API_KEY"),
    ] {
        let server = Server::answering(status(code, &[], body)).await;
        let got = send(&server.model(spec), &task("go")).await;
        assert!(matches!(&got, Err(Rejected(why)) if why.contains(way_out)), "{spec}: {got:?}");
    }
}

#[tokio::test]
async fn geminis_limit_for_a_minute_has_its_pause_in_the_body() {
    let details = json!([{"violations": [{"quotaId": "GenerateRequestsPerMinute"}]}, {"retryDelay": "1.5s"}]);
    let body = json!({"error": {"message": "You exceeded your current quota", "details": details}});
    let got = failure(status(429, &[], body)).await;
    assert!(matches!(got, RateLimited(_, Some(pause)) if pause.as_millis() == 1500), "{got:?}");
}

#[tokio::test]
async fn a_full_context_window_is_told_from_other_bad_requests() {
    for response in [
        status(400, &[], json!({"error": {"code": "context_length_exceeded"}})),
        status(400, &[], error("prompt is too long: 200251 tokens > 200000 maximum")),
        status(400, &[], error("The input token count (9) exceeds the maximum number of tokens allowed (8).")),
        status(400, &[], error("request (5000 tokens) exceeds the available context size (4096 tokens)")),
        status(400, &[], json!({"error": "The tokens to keep are greater than the context length (n_ctx: 8192)."})),
        status(400, &[], json!({"message": "Input is too long for requested model."})),
        status(422, &[], error("The prompt does not fit the context window of this model.")),
        stream(&[json!({"type": "response.failed", "response": {"error": {"code": "context_length_exceeded"}}})]),
    ] {
        assert!(matches!(failure(response.clone()).await, ModelError::ContextFull(_)), "{response}");
    }
}

#[tokio::test]
async fn an_overload_in_the_stream_is_free_only_before_any_output() {
    let overloaded = json!({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}});
    let thinking = json!({"type": "content_block_start", "index": 0, "content_block": {"type": "thinking"}});
    for (before, is_free) in [(json!({"type": "message_start"}), true), (thinking, false)] {
        let server = Server::answering(stream(&[before, overloaded.clone()])).await;
        let got = send(&server.model("anthropic:m"), &task("go")).await.unwrap_err();
        assert!(if is_free { matches!(got, Unavailable(_)) } else { matches!(got, Interrupted(_)) }, "{got:?}");
    }
}

#[tokio::test]
async fn a_server_that_goes_silent_meets_the_idle_timeout() {
    for sent in [String::new(), stream(&[say("half")])] {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let provider = Provider::builder("openai:m").base_url(format!("http://{}", listener.local_addr().unwrap()));
        let provider = provider.api_key(KEY).idle_timeout(Duration::from_millis(100)).build().unwrap();
        tokio::spawn(async move {
            let mut socket = BufReader::new(listener.accept().await.unwrap().0);
            read(&mut socket).await;
            socket.write_all(sent.as_bytes()).await.unwrap();
            std::future::pending::<()>().await;
        });
        let got = send(&provider, &task("go")).await;
        assert!(matches!(&got, Err(Interrupted(why)) if why.contains("idle timeout")), "{got:?}");
    }
}

#[tokio::test]
async fn an_event_without_end_is_given_up() {
    let got = failure(stream(&[]) + "data: " + &"x".repeat(17 << 20)).await;
    assert!(matches!(&got, Interrupted(why) if why.contains("over 16 MiB")), "{got:?}");
}

#[tokio::test]
async fn a_server_fault_that_asks_for_a_pause_gets_it() {
    for code in [503, 529] {
        let got = failure(status(code, &["retry-after: 7"], error("busy"))).await;
        assert!(matches!(got, RateLimited(_, Some(pause)) if pause.as_secs() == 7), "{got:?}");
    }
}

#[tokio::test]
async fn a_daily_quota_is_rejected_however_it_is_spelt() {
    for message in ["Rate limit reached on tokens per day (TPD)", "Rate limit exceeded: free-models-per-day"] {
        let got = failure(status(429, &["retry-after: 600"], error(message))).await;
        assert!(matches!(got, Rejected(_)), "{got:?}");
    }
}

#[tokio::test]
async fn each_way_to_say_that_there_is_no_such_model_says_how_to_name_another() {
    for (code, body) in [
        (400, json!({"error": {"code": "model_not_found", "message": "It does not exist."}})),
        (404, json!({"error": {"type": "not_found_error", "message": "model: m"}})),
        (400, error("m is not a valid model ID")),
        (400, json!({"message": "Invalid model: m"})),
        (400, error("The supported API model names are a or b, but you passed m.")),
        (400, json!({"error": "Model not found: m"})),
    ] {
        let got = failure(status(code, &[], body)).await;
        assert!(matches!(&got, Rejected(why) if why.contains("--model PROVIDER:NAME")), "{got:?}");
    }
}

#[tokio::test]
async fn a_passing_fault_is_no_full_window() {
    const LIMITED: &str = "Rate limit exceeded: input tokens per minute";
    for response in [
        status(503, &[], error(LIMITED)),
        status(503, &[], error("not enough memory for this context length")),
        status(500, &[], error("KV cache not enough for context length, try again")),
        status(500, &[], json!({"error": {"message": "deadline exceeded", "n_ctx": 4096}})),
    ] {
        assert!(matches!(failure(response.clone()).await, Unavailable(_)), "{response}");
    }
    assert!(matches!(failure(stream(&[error(LIMITED)])).await, RateLimited(..)));
    assert!(matches!(failure(status(400, &[], error("Too many input tokens per minute"))).await, Rejected(_)));
    assert!(matches!(failure(status(400, &[], error("Too many input tokens."))).await, ModelError::ContextFull(_)));
}
