//! The host's headers: that they are sent, and that their values stay secret.

use depute_adapters::provider::{Provider, ProviderBuilder};
use depute_messages::chat::Finish;
use depute_messages::model::Model;
use serde_json::json;

use crate::server::{KEY, Server, finish, status, stream};
use crate::session::{send, task};

fn at(server: &Server, spec: &str) -> ProviderBuilder {
    Provider::builder(spec).base_url(&server.url).api_key(KEY)
}

#[tokio::test]
async fn headers_go_with_requests_and_counts_and_replace_deputes_own() {
    for spec in ["openai:m", "openai-responses:m", "anthropic:m", "gemini:m"] {
        let mut server = Server::answering(status(400, &[], "no")).await;
        let provider =
            at(&server, spec).header("X-Team", "blue\n").header("Authorization", "Token other").build().unwrap();
        send(&provider, &task("go")).await.unwrap_err();
        let head = server.seen().head;
        assert!(head.contains("x-team: blue\r\n") && head.contains("authorization: Token other\r\n"), "{head}");
        assert_eq!(head.matches("authorization").count(), 1);
        if spec != "openai:m" {
            provider.count_tokens(&task("go")).await.unwrap();
            assert!(server.seen().head.contains("x-team: blue"));
        }
    }
}

#[tokio::test]
async fn a_value_is_hidden_from_errors_in_any_common_encoding() {
    for echo in [
        "Bearer se/cret+0123\"456=",
        "se/cret+0123\"456=",
        "Bearer+se%2Fcret%2b0123%22456%3D",
        "Bearer%20se/cret%2B0123%22456=",
        "se\\/cret\\u002b0123\\\"456=",
        "se&#x2F;cret+0123&quot;456&#61;",
        "SE/CRET+0123\"456=",
        "c2UvY3JldCswMTIzIjQ1Nj0=",
        "eDpzZS9jcmV0KzAxMjMiNDU2PQ==",
        "73652f637265742b30313233223435363d",
    ] {
        let server =
            Server::answering(status(400, &[], json!({"error": {"message": format!("got {echo} here")}}))).await;
        let provider = at(&server, "openai:m").header("x-gateway", "Bearer se/cret+0123\"456=").build().unwrap();
        let why = send(&provider, &task("go")).await.unwrap_err().to_string();
        let shown = why.split_once("got ").unwrap().1;
        assert!(shown.contains("[redacted]") && shown.len() <= "[redacted] here".len() + 8, "{echo}: {why}");
    }
}

#[test]
fn a_bad_header_is_named_without_its_value() {
    let base = || Provider::builder("openai:m").api_key(KEY);
    for (builder, cause) in [
        (base().header("x-team: sesame", ""), "no colon"),
        (base().header("x-team", "sesame\nx-other: 1"), "`x-team`: its value has a line break"),
        (base().header("Content-Length", "sesame"), "`content-length`: depute sets it"),
        (base().header_from_env("x-team", "sesame ${DEPUTE_UNSET}"), "`DEPUTE_UNSET` is not set"),
    ] {
        let why = format!("{builder:?} {}", builder.clone().build().unwrap_err());
        assert!(why.contains(cause) && !why.contains("sesame"), "{why}");
    }
}

#[test]
fn a_header_can_stand_for_the_key_and_tells_accounts_apart() {
    let group = |key| Provider::builder("anthropic:m").api_key("").header("x-api-key", key).build().unwrap();
    assert_ne!(group("one").rate_limit_group(), group("other").rate_limit_group());
    assert_eq!(group("one").name(), group("other").name());
}

#[tokio::test]
async fn opencode_is_told_which_session_asks() {
    let (mut server, request) = (Server::agreeable().await, task("go"));
    let _ = send(&server.model("opencode-go:m"), &request).await.unwrap();
    assert!(server.seen().head.contains(&format!("x-opencode-session: {}", request.session())));
}

#[tokio::test]
async fn a_part_of_a_value_is_hidden_and_a_boolean_or_a_small_number_is_not() {
    for (value, echo, shown) in [
        ("session=open-sesame; lang=en", "open-sesame en", "[redacted] en"),
        ("a=1&token=open-sesame&b=2", "open-sesame", "[redacted]"),
        ("bob:open-sesame", "open-sesame", "[redacted]"),
        ("id=open:ses=ame", "open:ses=ame", "[redacted]"),
        ("Basic Ym9iOnNlc2FtZQ==", "bob:sesame, sesame", "[redacted], [redacted]"),
        ("1", "n must be 1", "n must be 1"),
        ("true", "stream must be true", "stream must be true"),
        ("739184", "739184", "[redacted]"),
    ] {
        let server = Server::answering(status(400, &[], format!("got {echo}"))).await;
        let provider = at(&server, "openai:m").header("x-gateway", value).build().unwrap();
        let why = send(&provider, &task("go")).await.unwrap_err().to_string();
        assert_eq!(why.split_once("got ").unwrap().1, shown);
    }
}

#[tokio::test]
async fn a_value_is_hidden_from_a_stop_reason() {
    let server = Server::answering(stream(&[finish("bad key open-sesame")])).await;
    let provider = at(&server, "openai:m").header("x-gateway", "open-sesame").build().unwrap();
    assert_eq!(send(&provider, &task("go")).await.unwrap().finish, Finish::Refused("bad key [redacted]".into()));
}
