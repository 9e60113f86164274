//! Every delegation, whoever asks for it, passes the same checks.

use std::collections::HashSet;

use depute::testing::ScriptedModel;
use depute::*;
use serde_json::json;
use tokio::time::sleep;

use crate::cast::*;

/// A model that delegates to `worker` from every session, whether or not it is offered the tool.
fn recursive() -> ScriptedModel {
    play([("lead", vec![to("worker", "go")]), ("worker", vec![to("worker", "go")])])
}

fn recurring() -> Posture {
    Posture::new("worker").delegates(["worker"])
}

async fn deepest(runtime: RuntimeBuilder) -> u32 {
    let report = runtime.build().unwrap().run("lead", "go").await.unwrap();
    assert_eq!(report.output.status, Status::Success);
    report.sessions.iter().map(|session| session.depth).max().unwrap()
}

async fn refusal(run: RunBuilder) -> Refusal {
    let mut report = run.await.unwrap();
    assert_eq!((report.output.status, report.usage), (Status::Error, Usage::default()));
    report.delegated.remove(0).unwrap_err()
}

#[tokio::test(start_paused = true)]
async fn the_host_delegates_with_no_parent_model() {
    let model = play([]);
    let output = ask(&trio(&model).build().unwrap(), "worker", "go").await.unwrap().output;
    assert_eq!((output.result.as_str(), &*output.posture, output.depth), ("go done", "worker", 1));
    assert_eq!(model.requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_hosts_delegations_run_together_and_return_in_order() {
    let batch = [("worker", "sleep 3"), ("nobody", "go"), ("worker", "sleep 2")];
    let runtime = trio(&play([])).build().unwrap();
    let report = runtime.delegate_all(batch.map(|(posture, task)| Delegation::new(posture, task))).await.unwrap();
    let results: Vec<_> = report.delegated.iter().map(|result| Some(result.as_ref().ok()?.result.as_str())).collect();
    assert_eq!(results, [Some("sleep 3 done"), None, Some("sleep 2 done")]);
    assert_eq!((report.output.status, report.output.elapsed.as_secs()), (Status::Error, 3));
}

#[tokio::test(start_paused = true)]
async fn an_empty_batch_is_a_success() {
    let report = trio(&play([])).build().unwrap().delegate_all([]).await.unwrap();
    assert_eq!((report.output.status, report.delegated.len()), (Status::Success, 0));
}

#[tokio::test(start_paused = true)]
async fn the_host_passes_the_same_checks_and_gets_a_typed_cause() {
    let model = play([]);
    let postures = [Posture::new("payer").allowed_tools(["pay"]), Posture::new("rooted").max_delegation_depth(0)];
    let runtime = team(&model, postures).tool(writer("pay").tool()).build().unwrap();
    let pay = || ask(&runtime, "payer", "go");
    assert!(matches!(refusal(ask(&runtime, "nobody", "go")).await, Refusal::UnknownPosture { .. }));
    assert!(matches!(refusal(ask(&runtime, "payer", " ")).await, Refusal::BadArguments(_)));
    assert!(matches!(refusal(pay().capabilities(["pay"])).await, Refusal::RouteNotHeld { .. }));
    assert!(matches!(refusal(pay().capabilities(["payer"])).await, Refusal::ExceedsParent { .. }));
    assert!(matches!(refusal(ask(&runtime, "rooted", "go")).await, Refusal::TooDeep { depth: 1, cap: 0, .. }));
    assert_eq!(refusal(pay().budget(Budget::new().delegations(0))).await, Refusal::NoDelegationsLeft);
    assert!(model.requests().is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_checks_come_in_order() {
    let postures = [Posture::new("payer").allowed_tools(["pay"])];
    let runtime = team(&play([]), postures).tool(writer("pay").tool()).max_depth(0).build().unwrap();
    let holding =
        |held: Vec<&str>| ask(&runtime, "payer", "go").budget(Budget::new().delegations(0)).capabilities(held);
    assert!(matches!(refusal(holding(vec![])).await, Refusal::RouteNotHeld { .. }));
    assert!(matches!(refusal(holding(vec!["payer"])).await, Refusal::ExceedsParent { .. }));
    assert!(matches!(refusal(holding(vec!["payer", "pay"])).await, Refusal::TooDeep { .. }));
}

#[tokio::test(start_paused = true)]
async fn a_refusal_takes_no_delegation() {
    let model = play([("lead", vec![to("nobody", "go"), to("worker", "go")])]);
    trio(&model).build().unwrap().run("lead", "go").budget(Budget::new().delegations(1)).await.unwrap();
    let outputs = outputs(&model, "lead");
    assert_refused(&outputs[0], "mid, worker");
    assert_eq!((outputs[0].as_object().unwrap().len(), &outputs[1]["Status"]), (10, &json!("success")));
}

#[tokio::test(start_paused = true)]
async fn a_tree_stops_at_depth_three_even_at_concurrency_one() {
    let model = recursive();
    assert_eq!(deepest(team(&model, [Posture::new("lead"), recurring()]).max_concurrency(1)).await, 3);
    let requests = model.requests();
    assert_eq!(requests[..4].iter().map(|request| request.tools().len()).collect::<Vec<_>>(), [1, 1, 1, 0]);
    assert_says(requests[4].results().next().unwrap(), "depth");
}

#[tokio::test(start_paused = true)]
async fn the_depth_cap_is_the_least_along_the_ancestry() {
    for (runtime_cap, lead_cap, worker_cap, expected) in [(5, 9, 9, 5), (5, 1, 9, 1), (5, 9, 2, 2), (0, 9, 9, 0)] {
        let postures =
            [Posture::new("lead").max_delegation_depth(lead_cap), recurring().max_delegation_depth(worker_cap)];
        assert_eq!(deepest(team(&recursive(), postures).max_depth(runtime_cap)).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_child_route_meets_the_same_caps() {
    let model = play([("lead", vec![ToolCall::new("ask_clerk", json!({"task": "go"}))])]);
    let lead = Posture::new("lead").child(AgentDescriptor::new("ask_clerk", ""), Posture::new("clerk"), []);
    for (depth, delegations, cause) in [(0, 1, "depth"), (1, 0, "delegations")] {
        let runtime = team(&model, [lead.clone()]).max_depth(depth).build().unwrap();
        runtime.run("lead", "go").budget(Budget::new().delegations(delegations)).await.unwrap();
        assert_refused(&outputs(&model, "lead")[0], cause);
    }
}

#[test]
fn a_duplicate_name_is_a_build_error() {
    let with_route = |lead: Posture, name| lead.child(AgentDescriptor::new(name, ""), Posture::new("clerk"), []);
    let (lead, tool) = (|| Posture::new("lead"), || writer("x").tool());
    let clashes = [
        Runtime::builder().tools([tool(), tool()]),
        Runtime::builder().postures([Posture::new("x"), Posture::new("x")]),
        Runtime::builder().tool(tool()).posture(Posture::new("x")),
        Runtime::builder().tool(tool()).posture(with_route(lead(), "x")),
        Runtime::builder().posture(with_route(with_route(lead(), "x"), "x")),
        Runtime::builder().postures([Posture::new("x"), with_route(lead(), "x")]),
        Runtime::builder().postures([with_route(lead(), "x"), Posture::new("x")]),
        Runtime::builder().posture(with_route(Posture::new("x"), "x")),
    ];
    for (case, builder) in clashes.into_iter().enumerate() {
        assert_eq!(builder.build().err(), Some(BuildError::DuplicateName("x".into())), "case {case}");
    }
    let reserved = Runtime::builder().tool(writer("delegate").tool()).build();
    assert!(matches!(reserved, Err(BuildError::DuplicateName(_))));
}

#[test]
fn the_builder_catches_what_could_never_run() {
    let lead = || Posture::new("lead");
    let too_deep = lead().child(AgentDescriptor::new("ask", ""), Posture::new("clerk").max_delegation_depth(0), []);
    assert_says(&Runtime::builder().posture(too_deep).build().unwrap_err().to_string(), "could never be taken");
    let route = lead().child(AgentDescriptor::new("ask", ""), Posture::new("clerk"), ["typo"]);
    for posture in [lead().allowed_tools(["typo"]), lead().grant_tools(["typo"]), lead().delegates(["typo"]), route] {
        assert_says(&Runtime::builder().posture(posture).build().unwrap_err().to_string(), "`typo`");
    }
    assert!(matches!(Runtime::builder().tool(writer("a b").tool()).build(), Err(BuildError::BadName(_))));
    assert!(matches!(Runtime::builder().max_concurrency(0).build(), Err(BuildError::BadSetting(_))));
}

#[tokio::test(start_paused = true)]
async fn a_run_that_cannot_start_says_why() {
    let runtime = trio(&play([])).build().unwrap();
    assert!(matches!(runtime.run("nobody", "go").await, Err(StartError::Refused(Refusal::UnknownPosture { .. }))));
    assert!(matches!(runtime.run("lead", "go").capabilities(["typo"]).await, Err(StartError::UnknownCapabilities(_))));
    let modelless = Runtime::builder().posture(Posture::new("lead")).build().unwrap();
    assert!(matches!(modelless.run("lead", "go").await, Err(StartError::NoModel)));
}

#[tokio::test(start_paused = true)]
async fn bad_arguments_get_an_output_that_says_what_would_work() {
    let cases = [
        (r#"{"posture": "worker", "task": "g"#, "JSON"),
        (r#"{"posture": "worker"}"#, "`task`"),
        (r#"{"posture": null, "task": "go"}"#, "`posture`"),
        (r#"{"posture": "worker", "task": ["go"]}"#, "`task`"),
        (r#"{"posture": "worker", "task": "go", "max_tokens": "lots"}"#, "`max_tokens`"),
        (r#"{"posture": "worker", "task": "go", "timeout_seconds": -1}"#, "`timeout_seconds`"),
        ("[]", "object"),
    ];
    let model = play([("lead", cases.map(|(arguments, _)| ToolCall::new("delegate", arguments)).to_vec())]);
    let report = trio(&model).build().unwrap().run("lead", "go").await.unwrap();
    assert_eq!(statuses(&report), [Status::Success]);
    for (index, (_, hint)) in cases.iter().enumerate() {
        assert_refused(&outputs(&model, "lead")[index], hint);
    }
}

#[tokio::test(start_paused = true)]
async fn arguments_whose_meaning_is_plain_are_accepted() {
    let cases = [
        r#"{"posture": "worker", "task": "go", "max_tokens": "5000", "context": null}"#,
        r#"{"posture": "Worker", "task": "go", "mood": "urgent"}"#,
        r#"{"posture": "worker", "task": "go", "max_tokens": 1e30, "timeout_seconds": 1e30}"#,
    ];
    let model = play([("lead", cases.map(|arguments| ToolCall::new("delegate", arguments)).to_vec())]);
    let report = trio(&model).build().unwrap().run("lead", "go").await.unwrap();
    assert_eq!(statuses(&report), [Status::Success; 4]);
    assert!(model.requests_from("worker").iter().all(|request| request.task() == "go"));
}

#[tokio::test(start_paused = true)]
async fn the_calls_of_a_turn_run_together_and_return_in_call_order() {
    let model = play([("lead", vec![to("worker", "sleep 3"), call("pause"), to("worker", "sleep 1")])]);
    let report = trio(&model).tool(slow("pause", 2)).build().unwrap().run("lead", "go").await.unwrap();
    assert_eq!(report.output.elapsed.as_secs(), 3);
    for (index, expected) in ["sleep 3 done", "finished", "sleep 1 done"].iter().enumerate() {
        assert_says(&results(&model, "lead")[index], expected);
    }
}

#[tokio::test(start_paused = true)]
async fn empty_and_repeated_call_ids_are_replaced() {
    let model = ScriptedModel::new(|request| match (request.posture(), request.turn()) {
        ("lead", 0 | 1) => Reply::calls([to("worker", "a").id("x"), to("worker", "b").id("x"), to("worker", "c")]),
        _ => Reply::text(request.task()),
    });
    trio(&model).build().unwrap().run("lead", "go").await.unwrap();
    let (last, mut ids) = (model.requests().pop().unwrap(), HashSet::new());
    for turn in last.messages()[1..].chunks(4) {
        let [Message::Assistant(asked), results @ ..] = turn else { panic!("{turn:?}") };
        for (index, call) in asked.calls.iter().enumerate() {
            let Message::Tool(result) = &results[index] else { panic!("{turn:?}") };
            assert!(!call.id.is_empty() && ids.insert(&call.id) && result.call_id == call.id, "{turn:?}");
            assert_says(&result.content, &format!(r#""Result":"{}""#, ["a", "b", "c"][index]));
        }
    }
    assert_eq!(ids.len(), 6);
}

#[tokio::test(start_paused = true)]
async fn a_running_session_keeps_the_postures_and_tools_that_it_started_with() {
    let model = ScriptedModel::from_async(async |request| {
        sleep(secs(2)).await;
        Ok(match (request.posture(), request.turn()) {
            ("lead", 0) => Reply::calls([to("old", "go"), to("new", "go"), call("read")]),
            _ => Reply::text("done"),
        })
    });
    let (runtime, read) = (team(&model, [Posture::new("lead"), Posture::new("old")]).build().unwrap(), reader("read"));
    let running = runtime.run("lead", "go").start().await.unwrap();
    sleep(secs(1)).await;
    runtime.register_tool(read.tool()).unwrap();
    runtime.register_posture(Posture::new("new")).unwrap();
    assert!(runtime.remove_posture("old"));

    let children =
        |report: Report| report.sessions[1..].iter().map(|line| line.posture.to_string()).collect::<String>();
    assert_eq!((children(running.await), read.calls().len()), ("old".to_owned(), 0));
    assert_eq!((children(runtime.run("lead", "go").await.unwrap()), read.calls().len()), ("new".to_owned(), 1));
}

#[tokio::test(start_paused = true)]
async fn a_registration_that_fails_changes_nothing() {
    let runtime = trio(&play([])).build().unwrap();
    assert!(runtime.register_tool(writer("worker").tool()).is_err());
    assert!(runtime.register_posture(Posture::new("worker").allowed_tools(["typo"])).is_err());
    assert_eq!(ask(&runtime, "worker", "go").await.unwrap().output.status, Status::Success);
}

#[tokio::test(start_paused = true)]
async fn a_role_picks_the_model_and_the_default_serves_the_rest() {
    let (default, reasoning) = (play([("lead", vec![to("worker", "go")])]), play([]));
    let postures = [Posture::new("lead").model_role("unset"), Posture::new("worker").model_role("reasoning")];
    team(&default, postures).role("reasoning", reasoning.clone()).build().unwrap().run("lead", "go").await.unwrap();
    assert_eq!((default.requests().len(), reasoning.requests_from("worker").len()), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn a_task_that_tokio_is_about_to_make_yield_still_starts_a_run() {
    let runtime = trio(&play([])).build().unwrap();
    while tokio::task::coop::has_budget_remaining() {
        tokio::task::coop::consume_budget().await;
    }
    assert_eq!(runtime.run("worker", "go").await.unwrap().output.result, "go done");
}

#[tokio::test(start_paused = true)]
async fn a_refusal_of_bad_arguments_names_the_posture_and_a_fraction_is_not_a_limit_of_zero() {
    let fraction = ToolCall::new("delegate", json!({"posture": "worker", "task": "go", "max_tool_calls": 0.5}));
    let no_task = ToolCall::new("delegate", json!({"posture": "worker"}));
    let (model, read) = (play([("lead", vec![no_task, fraction]), ("worker", vec![call("read")])]), reader("read"));
    trio(&model).tool(read.tool()).build().unwrap().run("lead", "go").await.unwrap();
    assert_eq!((&outputs(&model, "lead")[0]["PostureName"], read.calls().len()), (&json!("worker"), 1));
}
