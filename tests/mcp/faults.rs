//! Servers that die, go silent or never come up.

use depute::WriteOutcome::Unknown;
use serde_json::json;

use crate::world::*;

#[tokio::test]
async fn a_death_costs_the_calls_in_flight_and_none_is_sent_again() {
    let world = World::new();
    let servers = world.connect(json!({"env": {"TOKEN": "${SECRET}"}})).await;
    let waiting = runtime(&servers, [call("hang")]).run("user", "go").start().await.unwrap();
    until(|| world.called() == ["hang"]).await;

    let report = run(&servers, [call("die")]).await;
    assert_has(
        &report.output.result,
        "(exit status: 7); its stderr ends: out of luck with [redacted]; outcome unknown",
    );
    assert_eq!(outcomes(&report), [Unknown]);
    assert_has(&waiting.await.output.result, "gave no result");

    assert_eq!(run(&servers, [call("echo")]).await.output.result, "echo {}");
    assert_eq!(world.called(), ["hang", "die", "echo"]);
}

#[tokio::test]
async fn a_silent_server_is_replaced() {
    let world = World::new();
    let servers = world.connect(json!({"silenceSeconds": 1})).await;
    let report = run(&servers, [call("freeze")]).await;
    assert_has(&report.output.result, "silent for 1s");
    assert_eq!(outcomes(&report), [Unknown]);
    assert_eq!(run(&servers, [call("echo")]).await.output.result, "echo {}");
    assert_eq!(world.called(), ["freeze", "echo"]);
}

#[tokio::test]
async fn a_slow_call_to_a_server_that_answers_pings_costs_only_itself() {
    let world = World::new();
    let servers = world.connect(json!({"silenceSeconds": 2, "callSeconds": 4})).await;
    let report = run(&servers, [call("slow")]).await;
    assert_has(&report.output.result, "timed out after 4s; outcome unknown");
    world.until_the_call_is_cancelled().await;
    run(&servers, [call("echo")]).await;
    assert_eq!(world.got("initialize").len(), 1);
}

#[tokio::test]
async fn restarts_are_bounded_and_a_call_that_was_not_sent_is_no_write() {
    let world = World::new();
    let servers = world.connect(json!({})).await;
    for _ in 0..4 {
        assert_eq!(outcomes(&run(&servers, [call("die")]).await), [Unknown]);
    }
    let report = run(&servers, [call("die")]).await;
    assert_has(&report.output.result, "after 3 restarts");
    assert_eq!((report.writes.len(), world.got("initialize").len()), (0, 4));
}

#[tokio::test]
async fn a_server_that_does_not_come_up_costs_only_its_own_tools() {
    let world = World::new();
    let servers = connect(json!({
        "s": world.entry(json!({"autoApprove": []})),
        "absent": {"command": "/no/such/${SECRET}"},
        "quits": {"command": "sh", "args": ["-c", "echo no access for ${SECRET} >&2; exit 3"]},
        "mute": {"command": "sleep", "args": [60], "startupSeconds": 1},
        "old": {"type": "sse", "url": "http://127.0.0.1/sse"},
        "off": {"command": "${UNSET}", "disabled": true},
    }));
    let servers = servers.await.unwrap();
    let causes = ["run `/no/such/${SECRET}`", "no access for [redacted]", "not ready in 1s", "`sse`", "`autoApprove`"];
    causes.iter().for_each(|cause| assert_has(&warnings(&servers), cause));
    assert_eq!((servers.warnings().len(), servers.tools().len()), (5, 8));
}

#[tokio::test]
async fn a_warning_hides_the_keys_among_the_arguments_and_shows_the_paths() {
    for key in [
        json!(["--key", "${SECRET}"]),
        json!([format!("${{UNSET:-{SECRET}}}")]),
        json!(["--api-key", SECRET]),
        json!([format!("--token={SECRET}")]),
        json!(["--header", format!("Authorization: Bearer {SECRET}")]),
        json!([format!(r#"{{"apiKey": "{SECRET}"}}"#)]),
        json!([format!("postgres://me:{SECRET}@localhost/db")]),
        json!([format!("sk-live-{SECRET}")]),
    ] {
        let mut args = vec![json!("-c"), json!(r#"echo "$@" >&2"#), json!("sh"), json!("/srv/keys/notes")];
        args.extend(key.as_array().unwrap().clone());
        let servers = connect(json!({"s": {"command": "sh", "args": args}})).await.unwrap();
        assert_has(&warnings(&servers), "/srv/keys/notes");
        assert_has(&warnings(&servers), "[redacted]");
    }
}
