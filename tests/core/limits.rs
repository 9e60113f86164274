//! The limits that are counted, and where a child's limits come from.

use depute::testing::ScriptedModel;
use depute::*;
use serde_json::{Value, json};

use crate::cast::*;

fn looping(tool: &'static str) -> ScriptedModel {
    ScriptedModel::new(move |_| Reply::calls([call(tool)]))
}

#[tokio::test(start_paused = true)]
async fn racing_siblings_share_the_limit_on_tool_calls() {
    let (model, read) = (looping("read"), reader("read"));
    let runtime = trio(&model).tool(read.tool()).build().unwrap();
    let run = runtime.delegate_all(vec![Delegation::new("worker", "go"); 5]).budget(Budget::new().tool_calls(7));
    let report = run.await.unwrap();
    assert_eq!((read.calls().len(), report.usage.tool_calls), (7, 7));
    assert_eq!(statuses(&report), [Status::Partial; 5]);
}

#[tokio::test(start_paused = true)]
async fn a_session_may_use_its_last_tool_call_and_still_answer() {
    let runtime = trio(&play([("lead", vec![call("read"); 2])])).tool(reader("read").tool()).build().unwrap();
    let report = runtime.run("lead", "go").budget(Budget::new().tool_calls(2)).await.unwrap();
    assert_eq!(report.output.status, Status::Success);
}

#[tokio::test(start_paused = true)]
async fn delegations_are_not_tool_calls() {
    let model =
        play([("lead", vec![to("mid", "go")]), ("mid", vec![to("worker", "go")]), ("worker", vec![call("read")])]);
    let runtime = trio(&model).tool(reader("read").tool()).build().unwrap();
    let report = runtime.run("lead", "go").budget(Budget::new().tool_calls(1)).await.unwrap();
    assert_eq!(statuses(&report), [Status::Success; 3]);
    assert_eq!(outputs(&model, "lead")[0]["ToolCallsUsed"], 1);
}

#[tokio::test(start_paused = true)]
async fn the_limit_on_delegations_covers_the_whole_tree() {
    let model = play([("lead", vec![to("mid", "go")]), ("mid", vec![to("worker", "go"); 3])]);
    let report = trio(&model).build().unwrap().run("lead", "go").budget(Budget::new().delegations(3)).await.unwrap();
    assert_eq!((report.usage.delegations, report.sessions.len()), (3, 4));
    assert_refused(&outputs(&model, "mid")[2], "delegations");
}

#[tokio::test(start_paused = true)]
async fn turns_count_per_session() {
    let model = play([("lead", vec![to("mid", "go"); 2]), ("mid", vec![to("worker", "go")])]);
    let report = trio(&model).build().unwrap().run("lead", "go").budget(Budget::new().turns(2)).await.unwrap();
    assert_eq!(statuses(&report), [Status::Success; 5]);
}

#[tokio::test(start_paused = true)]
async fn with_no_configuration_a_runaway_stops() {
    let runtime = trio(&looping("read")).tool(reader("read").tool()).build().unwrap();
    let report = ask(&runtime, "worker", "go").await.unwrap();
    assert_eq!((report.output.status, report.usage.requests), (Status::Partial, 50 + 1), "with its closing answer");

    let runtime = trio(&play([("lead", vec![to("worker", "go"); 150])])).build().unwrap();
    assert_eq!(runtime.run("lead", "go").await.unwrap().usage.delegations, 100);

    let output = runtime.run("worker", "hang").await.unwrap().output;
    assert_eq!((output.status, output.elapsed.as_secs()), (Status::Timeout, 3600));

    let runtime = team(&play([]), [Posture::new("worker").max_output_tokens(50_000)]).build().unwrap();
    let usage = runtime.delegate_all(vec![Delegation::new("worker", "ramble"); 50]).await.unwrap().usage;
    assert!(usage.tokens <= 2_000_000 && usage.tokens > 1_900_000, "{usage:?}");
}

/// How many tool calls a looping child makes, with a default of 2 and a maximum of 5.
async fn calls_with(mut overrides: Value) -> usize {
    (overrides["posture"], overrides["task"]) = (json!("worker"), json!("go"));
    let model = ScriptedModel::new(move |request| match (request.posture(), request.turn()) {
        ("lead", 0) => Reply::calls([ToolCall::new("delegate", &overrides)]),
        ("lead", _) => Reply::text("done"),
        _ => Reply::calls([call("read")]),
    });
    let (read, calls) = (reader("read"), |calls| Budget::new().tool_calls(calls));
    let worker = Posture::new("worker").inherit_tools().default_budget(calls(2)).max_budget(calls(5));
    let runtime = team(&model, [Posture::new("lead"), worker]).tool(read.tool()).build().unwrap();
    runtime.run("lead", "go").await.unwrap();
    read.calls().len()
}

#[tokio::test(start_paused = true)]
async fn overrides_replace_the_default_up_to_the_max_budget() {
    assert_eq!(calls_with(json!({})).await, 2);
    assert_eq!(calls_with(json!({"max_tool_calls": 1})).await, 1);
    assert_eq!(calls_with(json!({"max_tool_calls": 4})).await, 4);
    assert_eq!(calls_with(json!({"max_tool_calls": 40})).await, 5);
}

#[tokio::test(start_paused = true)]
async fn zero_and_null_from_a_model_mean_unset() {
    assert_eq!(calls_with(json!({"max_tool_calls": 0, "max_tokens": 0, "timeout_seconds": 0})).await, 2);
    assert_eq!(calls_with(json!({"max_tool_calls": null, "max_tokens": null, "timeout_seconds": null})).await, 2);
}

#[tokio::test(start_paused = true)]
async fn a_model_can_limit_a_childs_tokens_and_time() {
    let limited = |task, key: &str| ToolCall::new("delegate", json!({"posture": "worker", "task": task, key: 500}));
    let model = play([("lead", vec![limited("ramble", "max_tokens"), limited("hang", "timeout_seconds")])]);
    trio(&model).build().unwrap().run("lead", "go").await.unwrap();
    let outputs = outputs(&model, "lead");
    assert!(outputs[0]["TokensUsed"].as_u64().is_some_and(|used| (1..=500).contains(&used)), "{}", outputs[0]);
    assert_eq!(outputs[1]["Status"], "timeout");
    assert_eq!(outputs[1]["Elapsed"].as_u64().unwrap() / 1_000_000_000, 500);
}

#[tokio::test(start_paused = true)]
async fn a_max_budget_raises_no_limit() {
    let worker = Posture::new("worker").inherit_tools().max_budget(Budget::new().turns(80));
    let runtime = team(&looping("read"), [worker]).tool(reader("read").tool()).build().unwrap();
    assert_eq!(ask(&runtime, "worker", "go").await.unwrap().usage.requests, 50 + 1, "with its closing answer");
}

#[tokio::test(start_paused = true)]
async fn in_rust_zero_is_zero() {
    let (model, read) = (play([("lead", vec![call("read"), to("worker", "go")])]), reader("read"));
    let runtime = trio(&model).tool(read.tool()).build().unwrap();
    let none = Budget::new();
    for (budget, status) in
        [(tokens(0), Status::Partial), (none.turns(0), Status::Partial), (none.timeout(secs(0)), Status::Timeout)]
    {
        assert_eq!(runtime.run("lead", "go").budget(budget).await.unwrap().output.status, status, "{budget:?}");
        let child = Delegation::new("worker", "go").budget(budget);
        assert_eq!(runtime.delegate(child).await.unwrap().output.status, status, "{budget:?}");
    }
    assert!(model.requests().is_empty());

    let report = runtime.run("lead", "go").budget(none.tool_calls(0).delegations(0)).await.unwrap();
    assert_eq!((read.calls().len(), report.sessions.len()), (0, 1));
}
