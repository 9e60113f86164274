//! Typed tools, and what a model reads when one goes wrong.

use depute::*;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cast::*;

#[derive(Deserialize, JsonSchema)]
struct Order {
    /// The number on the invoice.
    id: u32,
    note: Option<String>,
}

fn track() -> Tool {
    Tool::new("track", "Finds an order", async |Order { id, note }| Ok(json!([id, note])))
}

/// What the model reads after it calls `tool` with each of `arguments`, and the report.
async fn outcome(tool: Tool, arguments: &[&str]) -> (Vec<String>, Report) {
    let model = play([("lead", arguments.iter().map(|raw| ToolCall::new(&*tool.spec().name, raw)).collect())]);
    let report = trio(&model).tool(tool).build().unwrap().run("lead", "go").await.unwrap();
    assert_eq!(report.output.status, Status::Success);
    (results(&model, "lead"), report)
}

#[test]
fn the_argument_type_gives_the_schema() {
    let schema = track().spec().parameters.clone();
    assert_eq!((&schema["type"], &schema["required"]), (&json!("object"), &json!(["id"])));
    assert_eq!(schema["properties"]["id"]["description"], "The number on the invoice.");
}

#[test]
fn arguments_that_are_no_struct_are_a_build_error() {
    let shout = Tool::new("shout", "", async |text: String| Ok(text));
    assert_says(&Runtime::builder().tool(shout).build().unwrap_err().to_string(), "struct");
}

#[tokio::test(start_paused = true)]
async fn arguments_are_decoded_where_their_meaning_is_plain() {
    let (results, _) = outcome(track(), &[r#"{"id": 7, "note": "hi"}"#, r#"{"id": "7", "note": null}"#]).await;
    assert_eq!(results, [r#"[7,"hi"]"#, "[7,null]"]);
}

#[tokio::test(start_paused = true)]
async fn bad_arguments_name_the_field_and_are_no_write() {
    let (results, report) = outcome(track(), &["{}", r#"{"id": "seven"}"#, r#"{"id": -1}"#, r#"{"id": 7"#]).await;
    assert!(results.iter().all(|result| result.starts_with("error") && result.contains("id")), "{results:?}");
    assert_eq!(report.writes, []);
}

#[tokio::test(start_paused = true)]
async fn an_error_a_panic_and_a_timeout_are_results() {
    let failing = Tool::new("tool", "", async |_: Value| Ok("seven".parse::<u32>()?));
    let panicking = Tool::new("tool", "", async |_: Value| -> Result<(), ToolError> { panic!("out of range") });
    let cases = [
        (failing, "invalid digit", WriteOutcome::Failed),
        (panicking, "out of range", WriteOutcome::Unknown),
        (slow("tool", 60).timeout(secs(1)), "timed out", WriteOutcome::Unknown),
    ];
    for (tool, cause, expected) in cases {
        let (results, report) = outcome(tool, &["{}"]).await;
        assert_says(&results[0], cause);
        assert_eq!(report.writes[0].outcome, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_tool_is_a_write_until_it_says_otherwise() {
    assert_eq!(outcome(track(), &[r#"{"id": 7}"#]).await.1.writes.len(), 1);
    assert_eq!(outcome(track().read_only(), &[r#"{"id": 7}"#]).await.1.writes, []);
}

#[tokio::test(start_paused = true)]
async fn a_blocking_tool_runs_off_the_async_thread() {
    let here = std::thread::current().id();
    let tool = Tool::blocking("elsewhere", "", move |_: Value, _| Ok(std::thread::current().id() != here));
    assert_eq!(outcome(tool, &["{}"]).await.0, ["true"]);
}

#[tokio::test(start_paused = true)]
async fn waiting_for_a_tools_turn_does_not_count_against_its_timeout() {
    let (results, report) = outcome(slow("tool", 2).max_concurrency(1).timeout(secs(3)), &["{}"; 3]).await;
    assert_eq!((results, report.output.elapsed.as_secs()), (vec!["finished".to_owned(); 3], 6));
}

#[tokio::test(start_paused = true)]
async fn the_results_of_one_turns_tools_are_bounded_and_the_calls_past_that_are_refused() {
    let big = Tool::new("big", "", |_: serde_json::Value| async { Ok("x".repeat(60_000)) }).read_only();
    let model = play([("lead", vec![call("big"); 2000])]);
    let runtime = team(&model, [Posture::new("lead")]).tool(big).build().unwrap();
    let report = runtime.run("lead", "go").budget(tokens(u64::MAX / 2).tool_calls(2000)).await.unwrap();
    assert_eq!(report.output.status, Status::Success, "{}", report.output.error);
    let results = results(&model, "lead");
    let bytes: usize = results.iter().map(String::len).sum();
    assert!(results.len() == 2000 && (16 << 20..20 << 20).contains(&bytes), "{bytes}");
    assert_says(&results[1999], "this turn's results have reached 16 MiB");
}
