//! A child never holds more than its parent, and a tool that is not granted runs zero times.

use depute::testing::{RecordedTool, ScriptedModel};
use depute::*;
use serde_json::json;

use crate::cast::*;

/// A runtime with these postures, a `lead` unless they have one, and the tools `read` and `pay`.
fn with_tools<const N: usize>(model: &ScriptedModel, postures: [Posture; N]) -> (Runtime, RecordedTool) {
    let pay = writer("pay");
    let lead = postures.iter().all(|posture| posture.name() != "lead").then(|| Posture::new("lead"));
    (team(model, postures).postures(lead).tools([reader("read").tool(), pay.tool()]).build().unwrap(), pay)
}

fn route(name: &str) -> AgentDescriptor {
    AgentDescriptor::new(name, "does the work")
}

fn via(route: &str) -> ToolCall {
    ToolCall::new(route, json!({"task": "go"}))
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_is_not_allowed_is_neither_offered_nor_run() {
    let model = play([("lead", vec![to("worker", "go")]), ("worker", vec![call("pay"), call("read")])]);
    let (runtime, pay) = with_tools(&model, [Posture::new("worker").allowed_tools(["read"])]);
    runtime.run("lead", "go").await.unwrap();
    assert!(pay.calls().is_empty());
    assert_eq!(offered(&model, "worker"), ["read"]);
    assert_says(&results(&model, "worker")[0], "read");
    assert_eq!(results(&model, "worker")[1], "contents");
}

#[tokio::test(start_paused = true)]
async fn the_root_holds_everything_and_a_child_only_what_it_is_given() {
    let model = play([("lead", vec![to("worker", "go")]), ("worker", vec![to("lead", "go")])]);
    let report = with_tools(&model, [Posture::new("worker")]).0.run("lead", "go").await.unwrap();
    assert_eq!(offered(&model, "lead"), ["delegate", "pay", "read"]);
    assert!(offered(&model, "worker").is_empty());
    assert_eq!(report.sessions.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_child_that_asks_for_more_than_its_parent_holds_is_refused() {
    for worker in [Posture::new("worker").allowed_tools(["pay"]), Posture::new("worker").grant_tools(["pay"])] {
        let model = play([("mid", vec![to("worker", "go")]), ("worker", vec![call("pay")])]);
        let mid = Posture::new("mid").allowed_tools(["read"]).delegates(["worker"]);
        let (runtime, pay) = with_tools(&model, [mid, worker]);
        ask(&runtime, "mid", "go").await.unwrap();
        assert_refused(&outputs(&model, "mid")[0], "pay");
        assert!(pay.calls().is_empty() && model.requests_from("worker").is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_granted_tool_can_be_passed_on_but_not_called() {
    let pay_as = |who| ToolCall::new("pay", json!({"who": who}));
    let model = play([("mid", vec![pay_as("mid"), to("worker", "go")]), ("worker", vec![pay_as("worker")])]);
    let mid = Posture::new("mid").grant_tools(["pay"]).delegates(["worker"]);
    let (runtime, pay) = with_tools(&model, [mid, Posture::new("worker").allowed_tools(["pay"])]);
    ask(&runtime, "mid", "go").await.unwrap();
    assert_eq!(pay.calls(), [json!({"who": "worker"})]);
    assert_eq!(offered(&model, "mid"), ["delegate"]);
}

#[tokio::test(start_paused = true)]
async fn inherit_means_what_the_parent_may_call_and_not_what_it_may_grant() {
    let model = play([("mid", vec![to("worker", "go")])]);
    let mid = Posture::new("mid").allowed_tools(["read"]).grant_tools(["pay"]).delegates(["worker"]);
    ask(&with_tools(&model, [mid, Posture::new("worker").inherit_tools()]).0, "mid", "go").await.unwrap();
    assert_eq!(offered(&model, "worker"), ["read"]);
}

#[tokio::test(start_paused = true)]
async fn a_runs_capabilities_bound_the_whole_tree() {
    let calls = vec![to("payer", "go"), to("hidden", "go"), to("worker", "go")];
    let model = play([("lead", calls), ("worker", vec![call("pay")])]);
    let payer = Posture::new("payer").allowed_tools(["pay"]);
    let (runtime, pay) = with_tools(&model, [payer, Posture::new("hidden"), Posture::new("worker").inherit_tools()]);
    runtime.run("lead", "go").capabilities(["read", "payer", "worker"]).await.unwrap();
    assert_eq!(offered(&model, "lead"), ["delegate", "read"]);
    assert_refused(&outputs(&model, "lead")[0], "pay");
    assert_refused(&outputs(&model, "lead")[1], "hidden");
    assert!(pay.calls().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_root_cannot_name_its_way_past_the_runs_capabilities() {
    let model = play([("lead", vec![call("pay")])]);
    let (runtime, pay) = with_tools(&model, [Posture::new("lead").allowed_tools(["pay"])]);
    runtime.run("lead", "go").capabilities(["read"]).await.unwrap();
    assert!(pay.calls().is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_delegate_tool_lists_and_reaches_only_the_callers_delegates() {
    let model = play([("lead", vec![to("mid", "go"), to("worker", "go")]), ("mid", vec![to("worker", "go")])]);
    let lead = Posture::new("lead").delegates(["mid"]);
    let mid = Posture::new("mid").description("splits work").delegates(["worker"]);
    with_tools(&model, [lead, mid, Posture::new("worker")]).0.run("lead", "go").await.unwrap();
    let listing = format!("{:?}", model.requests()[0].tools().find(|tool| &*tool.name == "delegate").unwrap());
    assert!(listing.contains("splits work") && !listing.contains("worker"), "{listing}");
    assert_refused(&outputs(&model, "lead")[1], "mid");
    assert_eq!(outputs(&model, "mid")[0]["Status"], "success");
}

#[tokio::test(start_paused = true)]
async fn a_child_reaches_no_posture_that_its_parent_does_not_hold() {
    let model = play([("mid", vec![to("worker", "go")])]);
    ask(&trio(&model).build().unwrap(), "mid", "go").capabilities(["mid"]).await.unwrap();
    assert_refused(&outputs(&model, "mid")[0], "worker");
}

#[tokio::test(start_paused = true)]
async fn a_child_route_holds_its_capabilities_and_nothing_else() {
    let clerk = || Posture::new("clerk");
    for clerk in [clerk(), clerk().inherit_tools(), clerk().allowed_tools(["read", "pay"])] {
        let model = play([("lead", vec![via("ask_clerk")]), ("clerk", vec![call("pay")])]);
        let (runtime, pay) = with_tools(&model, [Posture::new("lead").child(route("ask_clerk"), clerk, ["read"])]);
        runtime.run("lead", "go").await.unwrap();
        assert_eq!(outputs(&model, "lead")[0]["Result"], "go done");
        assert_eq!(offered(&model, "clerk"), ["read"]);
        assert!(pay.calls().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_child_route_is_refused_unless_the_parent_holds_it_and_its_capabilities() {
    for (held, lacked) in [(["ask_clerk"], "pay"), (["pay"], "ask_clerk")] {
        let model = play([("lead", vec![via("ask_clerk")])]);
        let lead = Posture::new("lead").child(route("ask_clerk"), Posture::new("clerk"), ["pay"]);
        with_tools(&model, [lead]).0.run("lead", "go").capabilities(held).await.unwrap();
        assert_refused(&outputs(&model, "lead")[0], lacked);
    }
}

#[tokio::test(start_paused = true)]
async fn a_nested_child_route_works_only_if_it_is_passed_down() {
    for (given, payments) in [(vec!["pay", "ask_clerk"], 1), (vec!["pay"], 0), (vec!["ask_clerk"], 0)] {
        let model =
            play([("lead", vec![via("ask_mid")]), ("mid", vec![via("ask_clerk")]), ("clerk", vec![call("pay")])]);
        let mid = Posture::new("mid").child(route("ask_clerk"), Posture::new("clerk"), ["pay"]);
        let (runtime, pay) = with_tools(&model, [Posture::new("lead").child(route("ask_mid"), mid, given)]);
        runtime.run("lead", "go").await.unwrap();
        assert_eq!(pay.calls().len(), payments);
    }
}
