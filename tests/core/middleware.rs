//! Middleware runs around every delegation. It can skip no check, and repeat no write unless it says so.

use std::sync::Arc;

use depute::middleware::{Middleware, Next, Outcome};
use depute::testing::ScriptedModel;
use depute::*;
use parking_lot::Mutex;
use serde_json::json;

use crate::cast::*;

/// Makes three attempts whatever becomes of them, and keeps each one's refusal.
#[derive(Clone, Default)]
struct Insistent {
    despite_writes: bool,
    refusals: Arc<Mutex<Vec<Option<Refusal>>>>,
}

impl Middleware for Insistent {
    async fn handle(&self, task: Task, next: Next<'_>) -> Result<Outcome, Refusal> {
        let next = if self.despite_writes { next.despite_writes() } else { next };
        let mut last = Err(Refusal::Stopping);
        for _ in 0..3 {
            last = next.run(task.clone()).await;
            self.refusals.lock().push(last.as_ref().err().cloned());
        }
        last
    }
}

/// Applies a middleware to the root's delegations alone.
struct AtTheTop<M>(M);

impl<M: Middleware> Middleware for AtTheTop<M> {
    async fn handle(&self, task: Task, next: Next<'_>) -> Result<Outcome, Refusal> {
        if next.caller().depth() == 0 { self.0.handle(task, next).await } else { next.run(task).await }
    }
}

struct Closed;

impl Middleware for Closed {
    async fn handle(&self, _: Task, next: Next<'_>) -> Result<Outcome, Refusal> {
        Err(Refusal::Denied(format!("{} is closed", next.route())))
    }
}

/// A `lead` that asks for `clerk` through the `delegate` tool, and again through a child route.
fn both_forms() -> (ScriptedModel, RuntimeBuilder) {
    let model = play([("lead", vec![to("clerk", "go"), ToolCall::new("ask_clerk", json!({"task": "go"}))])]);
    let clerk = Posture::new("clerk").allowed_tools(["pay"]);
    let lead = Posture::new("lead").child(AgentDescriptor::new("ask_clerk", ""), clerk.clone(), ["pay"]);
    let runtime = team(&model, [lead, clerk]).tool(writer("pay").tool());
    (model, runtime)
}

#[tokio::test(start_paused = true)]
async fn the_host_the_delegate_tool_and_a_child_route_all_pass_the_middleware() {
    let (model, runtime) = both_forms();
    let runtime = runtime.middleware(Closed).build().unwrap();
    runtime.run("lead", "go").await.unwrap();
    assert_refused(&outputs(&model, "lead")[0], "clerk is closed");
    assert_refused(&outputs(&model, "lead")[1], "ask_clerk is closed");
    let report = ask(&runtime, "clerk", "go").await.unwrap();
    assert_eq!(report.delegated[0].as_ref().err(), Some(&Refusal::Denied("clerk is closed".to_owned())));
    assert!(model.requests_from("clerk").is_empty());
}

#[tokio::test(start_paused = true)]
async fn no_middleware_gets_anyone_past_a_check() {
    type Expected = fn(&Refusal) -> bool;
    let all = || vec!["clerk", "ask_clerk", "pay"];
    let cases: [(_, _, _, Expected); 4] = [
        (vec!["pay"], 1, 9, |refusal| matches!(refusal, Refusal::RouteNotHeld { .. })),
        (vec!["clerk", "ask_clerk"], 1, 9, |refusal| matches!(refusal, Refusal::ExceedsParent { .. })),
        (all(), 0, 9, |refusal| matches!(refusal, Refusal::TooDeep { .. })),
        (all(), 1, 0, |refusal| matches!(refusal, Refusal::NoDelegationsLeft)),
    ];
    for (held, depth, delegations, expected) in cases {
        let ((model, runtime), insistent) = (both_forms(), Insistent { despite_writes: true, ..Insistent::default() });
        let runtime = runtime.max_depth(depth).middleware(insistent.clone()).build().unwrap();
        for run in [runtime.run("lead", "go"), ask(&runtime, "clerk", "go")] {
            run.capabilities(held.clone()).budget(Budget::new().delegations(delegations)).await.unwrap();
        }
        let refusals = insistent.refusals.lock();
        assert_eq!(refusals.len(), 3 * 3, "three attempts for each of three ways to ask");
        assert!(refusals.iter().all(|refusal| refusal.as_ref().is_some_and(expected)), "{refusals:?}");
        assert!(model.requests_from("clerk").is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn each_attempt_takes_a_delegation() {
    let (model, insistent) = (play([]), Insistent::default());
    let runtime = trio(&model).middleware(insistent.clone()).build().unwrap();
    ask(&runtime, "worker", "fail").budget(Budget::new().delegations(2)).await.unwrap();
    assert_eq!(*insistent.refusals.lock(), [None, None, Some(Refusal::NoDelegationsLeft)]);
    assert_eq!(model.requests().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn an_attempt_after_a_grandchilds_write_is_refused_unless_the_middleware_insists() {
    for (despite_writes, payments, refusal) in [(false, 1, Some(Refusal::MayHaveWritten)), (true, 3, None)] {
        let (model, pay) = (play([("mid", vec![to("worker", "go")]), ("worker", vec![call("pay")])]), writer("pay"));
        let insistent = Insistent { despite_writes, ..Insistent::default() };
        let runtime = trio(&model).tool(pay.tool()).middleware(AtTheTop(insistent.clone())).build().unwrap();
        ask(&runtime, "mid", "fail").await.unwrap();
        assert_eq!(*insistent.refusals.lock(), [None, refusal.clone(), refusal]);
        assert_eq!(pay.calls().len(), payments);
    }
}

struct Impatient;

impl Middleware for Impatient {
    async fn handle(&self, task: Task, next: Next<'_>) -> Result<Outcome, Refusal> {
        tokio::time::timeout(secs(1), next.run(task)).await.unwrap_or(Err(Refusal::Denied("too slow".to_owned())))
    }
}

#[tokio::test(start_paused = true)]
async fn a_dropped_attempt_has_stopped_before_the_parent_goes_on_and_its_writes_are_named() {
    let model = play([("lead", vec![to("worker", "go")]), ("worker", vec![call("save")])]);
    let runtime = trio(&model).tool(slow("save", 3)).middleware(Impatient).build().unwrap();
    runtime.run("lead", "go").await.unwrap();
    assert_refused(&outputs(&model, "lead")[0], "save {} (done)");
}

/// Keeps the outcome of the first delegation, and returns it for the second.
#[derive(Default)]
struct Swapping(Mutex<Option<Outcome>>);

impl Middleware for Swapping {
    async fn handle(&self, task: Task, next: Next<'_>) -> Result<Outcome, Refusal> {
        if let Some(earlier) = self.0.lock().take() {
            return Ok(earlier);
        }
        let outcome = next.run(task).await?;
        *self.0.lock() = Some(outcome);
        Err(Refusal::Denied("kept".to_owned()))
    }
}

#[tokio::test(start_paused = true)]
async fn the_outcome_of_one_delegation_cannot_be_returned_for_another() {
    let runtime = trio(&play([])).middleware(Swapping::default()).build().unwrap();
    ask(&runtime, "worker", "secret").await.unwrap();
    assert_says(&ask(&runtime, "mid", "go").await.unwrap().output.error, "the outcome of another delegation");
}
