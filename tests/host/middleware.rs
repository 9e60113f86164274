//! What a host's own middleware can and cannot do.

use std::future::pending;

use depute::middleware::{Middleware, Next, Outcome};
use depute::*;
use serde_json::json;
use tokio::time::timeout;

use crate::cast::*;
use crate::fixtures::*;

struct Append(&'static str);

impl Middleware for Append {
    async fn handle(&self, mut task: Task, next: Next<'_>) -> Result<Outcome, Refusal> {
        task.text.push_str(self.0);
        task.context = Some(json!([next.route(), next.caller().depth()]));
        next.run(task).await
    }
}

struct Twice;

impl Middleware for Twice {
    async fn handle(&self, task: Task, next: Next<'_>) -> Result<Outcome, Refusal> {
        next.run(task.clone()).await?;
        next.run(task).await
    }
}

/// Gives up on the first attempt after a second, and tries an easier task.
struct Impatient;

impl Middleware for Impatient {
    async fn handle(&self, task: Task, next: Next<'_>) -> Result<Outcome, Refusal> {
        match timeout(secs(1), next.run(task)).await {
            Ok(result) => result,
            Err(_) => next.run("easy".into()).await,
        }
    }
}

struct Stuck;

impl Middleware for Stuck {
    async fn handle(&self, _: Task, _: Next<'_>) -> Result<Outcome, Refusal> {
        pending().await
    }
}

#[tokio::test(start_paused = true)]
async fn it_rewrites_the_task_and_context_at_every_depth_and_the_first_is_outermost() {
    let model = play([("mid", vec![to("worker", "go")])]);
    let runtime = trio(&model).middleware(Append(" a")).middleware(Append(" b")).build().unwrap();
    ask(&runtime, "mid", "go").await.unwrap();
    for (posture, depth) in [("mid", 0), ("worker", 1)] {
        let expected = format!("<delegate_context>[\"{posture}\",{depth}]</delegate_context>\n\ngo a b");
        assert_eq!(model.requests_from(posture)[0].task(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn each_next_passes_the_checks_again() {
    let model = play([]);
    let runtime = trio(&model).cache(false).middleware(Twice).build().unwrap();
    let report = ask(&runtime, "worker", "go").budget(Budget::new().delegations(1)).await.unwrap();
    assert_eq!(report.delegated[0].as_ref().unwrap_err(), &Refusal::NoDelegationsLeft);
    assert_eq!(model.requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_second_next_after_a_write_is_refused_and_the_write_is_named() {
    let (model, save) = (play([("worker", vec![call("save")])]), writer("save"));
    let runtime = trio(&model).tool(save.tool()).middleware(Twice).build().unwrap();
    let report = ask(&runtime, "worker", "go").await.unwrap();
    let Err(Refusal::AfterWrites { cause, warning: writes, .. }) = &report.delegated[0] else { panic!("{report:?}") };
    assert_eq!((&**cause, save.calls().len()), (&Refusal::MayHaveWritten, 1));
    assert_says(writes, "save");
}

#[tokio::test(start_paused = true)]
async fn dropping_an_attempt_cancels_its_child_which_is_still_billed() {
    let runtime = trio(&play([])).middleware(Impatient).build().unwrap();
    let report = ask(&runtime, "worker", "hang").await.unwrap();
    assert_eq!(report.output.result, "easy done");
    assert_eq!(statuses(&report), [Status::Cancelled, Status::Success]);
    assert!(report.usage.tokens > report.output.tokens_used);
}

#[tokio::test(start_paused = true)]
async fn an_abandoned_attempt_that_could_write_is_not_followed_by_another() {
    let runtime = trio(&play([])).tool(writer("save").tool()).middleware(Impatient).build().unwrap();
    let report = ask(&runtime, "worker", "hang").await.unwrap();
    assert_eq!(report.delegated[0], Err(Refusal::MayHaveWritten));
    assert_eq!(statuses(&report), [Status::Cancelled]);
}

#[tokio::test(start_paused = true)]
async fn middleware_that_hangs_does_not_outlast_the_deadline() {
    let runtime = trio(&play([])).middleware(Stuck).build().unwrap();
    let report = ask_all(&runtime, ["go"]).budget(Budget::new().timeout(secs(5))).await.unwrap();
    assert_eq!((report.output.status, report.output.elapsed.as_secs()), (Status::Timeout, 5));
}
