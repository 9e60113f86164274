//! Which tools a server gives, and what a call of one does.

use std::time::Duration;

use depute::{Budget, Delegation, Status, ToolCall, WriteOutcome};
use serde_json::json;

use crate::world::*;

#[tokio::test]
async fn all_sessions_share_one_connection() {
    let world = World::new();
    let servers = world.connect(json!({})).await;
    let runtime = runtime(&servers, [ToolCall::new("mcp__s__echo", json!({"word": "é\n"}))]);
    drop(servers);
    let report = runtime.delegate_all((0..20).map(|n| Delegation::new("user", format!("task {n}")))).await.unwrap();
    assert!(report.sessions.iter().all(|session| session.result == r#"echo {"word":"é\n"}"#), "{report:?}");
    assert_eq!((world.got("initialize").len(), world.called().len()), (1, 20));
}

#[tokio::test]
async fn every_page_of_tools_is_read_up_to_a_bound() {
    let world = World::new();
    assert_eq!((names(&world.connect(json!({})).await).len(), world.got("tools/list").len()), (8, 3));
    let endless = world.connect(json!({"env": {"STAND_IN_TOOLS": "endless"}})).await;
    assert_has(&warnings(&endless), "100 pages");
}

#[tokio::test]
async fn odd_names_become_valid_and_distinct_and_reach_their_own_tool() {
    let long = "x".repeat(70);
    let odd = ["a.b", "a/b", "a_b", "lone.dot", "日本", &format!("{long}1"), &format!("{long}2")];
    let world = World::new();
    let servers = world.connect(json!({"env": {"STAND_IN_TOOLS": odd.join(",")}})).await;
    let names = names(&servers);
    assert!(["mcp__s__a_b", "mcp__s__lone_dot"].iter().all(|name| names.contains(&name.to_string())), "{names:?}");
    run(&servers, Vec::from_iter(names.iter().map(|name| ToolCall::new(name, "{}")))).await;
    let mut called = world.called();
    called.sort_by_key(|name| odd.iter().position(|odd| odd == name));
    assert_eq!(called, odd);
}

#[tokio::test]
async fn a_tool_is_a_write_unless_its_server_or_the_host_says_otherwise() {
    let cases = [
        (json!({}), vec!["mcp__s__picture"]),
        (json!({"echo": "write", "picture": "read"}), vec!["mcp__s__echo"]),
        (json!({"*": "write", "picture": "read"}), vec!["mcp__s__echo"]),
    ];
    let world = World::new();
    for (effects, writes) in cases {
        let report = run(&world.connect(json!({"effects": effects})).await, [call("echo"), call("picture")]).await;
        assert_eq!(Vec::from_iter(report.writes.iter().map(|write| &*write.tool)), writes);
        assert_has(&report.output.result, "[image/png not shown");
    }
}

#[tokio::test]
async fn a_misspelt_overrule_leaves_the_server_out() {
    let servers = World::new().connect(json!({"effects": {"ecko": "write"}})).await;
    assert_has(&warnings(&servers), "`effects` names `ecko`");
    assert!(servers.tools().is_empty());
}

#[tokio::test]
async fn an_entry_can_narrow_its_tools() {
    let servers = World::new().connect(json!({"includeTools": ["echo", "die"], "disabledTools": ["die"]})).await;
    assert_eq!(names(&servers), ["mcp__s__echo"]);
}

#[tokio::test]
async fn a_tools_error_is_a_failed_write_and_hides_secrets() {
    let world = World::new();
    let report = run(&world.connect(json!({"env": {"TOKEN": "${SECRET}"}})).await, [call("fail")]).await;
    assert_has(&report.output.result, "bad token [redacted]");
    assert_eq!(outcomes(&report), [WriteOutcome::Failed]);
}

#[tokio::test]
async fn a_cancel_reaches_the_server_even_if_it_is_closed_right_after() {
    for (tool, writes) in [("hang", vec![]), ("slow", vec![WriteOutcome::Unknown])] {
        let world = World::new();
        let servers = world.connect(json!({})).await;
        let run = runtime(&servers, [call(tool)]).run("user", "go").start().await.unwrap();
        until(|| world.called() == [tool]).await;
        run.cancel();
        assert_eq!(outcomes(&run.await), writes);
        servers.close().await;
        world.until_the_call_is_cancelled().await;
    }
}

#[tokio::test]
async fn a_deadline_reaches_the_server() {
    let world = World::new();
    let servers = world.connect(json!({})).await;
    let budget = Budget::new().timeout(Duration::from_secs(2));
    let report = runtime(&servers, [call("hang")]).run("user", "go").budget(budget).await.unwrap();
    assert_eq!(report.output.status, Status::Timeout);
    world.until_the_call_is_cancelled().await;
}

#[tokio::test]
async fn a_reply_that_cannot_be_parsed_ends_that_call_alone() {
    let world = World::new();
    let calls = [ToolCall::new("mcp__s__other", json!({"word": "SPOIL"})), call("echo")];
    let report = run(&world.connect(json!({"env": {"STAND_IN_TOOLS": "other,echo"}})).await, calls).await;
    assert_has(&report.output.result, "its reply cannot be read");
    assert_has(&report.output.result, "echo {}");
    assert_eq!((outcomes(&report), world.got("initialize").len()), (vec![WriteOutcome::Unknown], 1));
}

#[tokio::test]
async fn structured_content_is_shown_unless_the_text_repeats_it() {
    let world = World::new();
    let servers = world.connect(json!({"env": {"STAND_IN_TOOLS": "structured"}})).await;
    for (text, structured, shown) in [
        ("Found one.", json!({"id": 7}), "Found one.\n{\"id\":7}"),
        ("{ \"id\": 7 }", json!({"id": 7}), "{ \"id\": 7 }"),
        ("plain", json!({"result": "plain"}), "plain"),
    ] {
        let result = json!({"content": [{"type": "text", "text": text}], "structuredContent": structured});
        assert_eq!(run(&servers, [ToolCall::new("mcp__s__structured", result)]).await.output.result, shown);
    }
}
