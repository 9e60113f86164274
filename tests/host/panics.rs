//! A panic in the host's code denies or fails one thing, and leaks nothing.

use std::future::Ready;

use depute::middleware::{Audit, Middleware, Next, Outcome};
use depute::testing::ScriptedModel;
use depute::*;
use serde_json::Value;

use crate::cast::*;
use crate::fixtures::*;
use crate::hooks::{OnCall, OnRequest, OnResult};

/// Panics before or after the child, as the task says.
struct Brittle;

impl Middleware for Brittle {
    async fn handle(&self, task: Task, next: Next<'_>) -> Result<Outcome, Refusal> {
        assert!(task.text != "before", "too early");
        let outcome = next.run(task.clone()).await;
        assert!(task.text != "after", "too late");
        outcome
    }
}

/// Runs `lead` twice with room for one run and one request, so that anything leaked would stop the second.
async fn twice(runtime: RuntimeBuilder) -> Report {
    let (runtime, account) = (runtime.max_runs(1).max_concurrency(1).build().unwrap(), Account::with_tokens(1_000_000));
    let run = || runtime.run("lead", "go").account(&account);
    let (first, second) = (run().await.unwrap(), run().await.unwrap());
    assert_eq!((first.output.status, second.output.status), (Status::Success, Status::Success));
    assert_eq!((runtime.load(), account.balance().tokens_held.get()), (Load::default(), 0));
    first
}

#[tokio::test(start_paused = true)]
async fn in_a_model_it_ends_that_child() {
    let model = play([("lead", vec![to("worker", "panic"), to("worker", "go")])]);
    assert_eq!(statuses(&twice(trio(&model)).await), [Status::Success, Status::Error, Status::Success]);
}

#[tokio::test(start_paused = true)]
async fn in_a_models_price_it_ends_that_child() {
    struct Priceless(ScriptedModel);
    impl Model for Priceless {
        fn name(&self) -> &str {
            "priceless"
        }

        async fn complete(&self, request: &Request, progress: Progress<'_>) -> Result<Reply, ModelError> {
            self.0.complete(request, progress).await
        }

        fn price(&self, input: Tokens) -> Option<Price> {
            assert_eq!(input, 0, "no tariff");
            None
        }
    }
    let model = play([("lead", vec![to("worker", "go")])]);
    let postures = [Posture::new("lead"), Posture::new("worker").model_role("odd")];
    twice(team(&model, postures).role("odd", Priceless(play([])))).await;
    assert_refused(&outputs(&model, "lead")[0], "no tariff");
}

#[tokio::test(start_paused = true)]
async fn in_a_tool_it_is_a_result_and_frees_the_tools_turn() {
    let tools = [
        Tool::new("tool", "", async |_: Value| -> Result<(), ToolError> { panic!("bang") }),
        Tool::new("tool", "", |_: Value| -> Ready<Result<(), ToolError>> { panic!("bang") }),
        Tool::blocking("tool", "", |_: Value, _| -> Result<(), ToolError> { panic!("bang") }),
    ];
    for tool in tools {
        let model = play([("lead", vec![call("tool")])]);
        twice(trio(&model).tool(tool.read_only().max_concurrency(1))).await;
        assert_eq!(results(&model, "lead"), ["error: the tool panicked: bang"]);
    }
}

#[tokio::test(start_paused = true)]
async fn in_a_hook_it_is_a_veto() {
    type AddHook = fn(RuntimeBuilder) -> RuntimeBuilder;
    let hooks: [(AddHook, usize); 3] = [
        (|runtime| runtime.hook(OnRequest(|caller, _| if caller.depth() > 0 { panic!("bang") } else { Ok(()) })), 0),
        (|runtime| runtime.hook(OnCall(|_| panic!("bang"))), 0),
        (|runtime| runtime.hook(OnResult(|_| panic!("bang"))), 2),
    ];
    for (hooked, requests) in hooks {
        let model = play([("lead", vec![to("worker", "go")])]);
        twice(hooked(trio(&model).cache(false))).await;
        assert_says(&results(&model, "lead")[0], "a hook panicked: bang");
        assert_eq!(model.requests_from("worker").len(), requests);
    }
}

#[tokio::test(start_paused = true)]
async fn in_middleware_it_denies_that_delegation_and_names_any_write() {
    let tasks = ["before", "after", "go"].map(|task| to("worker", task));
    let model = play([("lead", tasks.to_vec()), ("worker", vec![call("save")])]);
    let report = twice(trio(&model).tool(writer("save").tool()).middleware(Brittle)).await;
    let outputs = outputs(&model, "lead");
    assert_refused(&outputs[0], "too early");
    assert_refused(&outputs[1], "too late");
    assert_refused(&outputs[1], "save");
    assert_eq!((outputs[2]["Status"].as_str(), report.writes.len()), (Some("success"), 2));
}

#[tokio::test(start_paused = true)]
async fn in_an_audit_of_another_panic_it_does_not_abort_the_process() {
    let model = play([("lead", vec![to("worker", "before")])]);
    twice(trio(&model).middleware(Audit::new(|_| panic!("disk full"))).middleware(Brittle)).await;
    assert_refused(&outputs(&model, "lead")[0], "too early");
}

#[tokio::test(start_paused = true)]
async fn in_the_approver_it_denies_the_call() {
    let (model, tool) = (play([("lead", vec![pay("panic")])]), writer("pay"));
    twice(trio(&model).tool(tool.tool()).approver(Obliging(Notes::new()))).await;
    assert_says(&results(&model, "lead")[0], "the approver panicked: out of ink");
    assert!(tool.calls().is_empty());
}

#[tokio::test(start_paused = true)]
async fn in_the_sink_it_costs_the_handle_nothing_and_the_report_is_not_sent_again() {
    let runs = Notes::new();
    let seen = runs.clone();
    let eager = move |report: Report| -> Ready<()> {
        seen.add(report.run_id);
        panic!("bang")
    };
    twice(trio(&play([])).on_finish(eager)).await;
    assert_eq!(runs.all().len(), 2);
    twice(trio(&play([])).on_finish(async |_| panic!("bang"))).await;
}
