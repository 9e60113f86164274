//! Cancellation and deadlines reach every descendant, and the result comes once all is quiet.

use std::sync::Arc;

use depute::testing::{RecordedTool, ScriptedModel};
use depute::*;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use crate::cast::*;

/// `lead` delegates to `mid`, and that to a `worker`, which makes `calls`.
fn chain(calls: Vec<ToolCall>) -> ScriptedModel {
    play([("lead", vec![to("mid", "go")]), ("mid", vec![to("worker", "go")]), ("worker", calls)])
}

/// Cancels after a second, and returns the report and how many more seconds it took.
async fn cancel_soon(run: RunBuilder) -> (Report, u64) {
    let run = run.start().await.unwrap();
    sleep(secs(1)).await;
    run.cancel();
    let cancelled = Instant::now();
    let report = timeout(secs(3600), run).await.expect("the run never stopped");
    (report, cancelled.elapsed().as_secs())
}

#[tokio::test(start_paused = true)]
async fn cancel_reaches_a_grandchild_blocked_in_a_read() {
    let alive = Arc::new(());
    let watch = Arc::downgrade(&alive);
    let read = Tool::new("read", "", move |_: Value| {
        let alive = watch.upgrade();
        async move {
            sleep(secs(600)).await;
            Ok(alive.is_some())
        }
    });
    let runtime = trio(&chain(vec![call("read")])).tool(read.read_only()).build().unwrap();
    let (report, waited) = cancel_soon(runtime.run("lead", "go")).await;
    assert_eq!((statuses(&report), waited), (vec![Status::Cancelled; 3], 0));
    assert_eq!((report.usage.tool_calls, Arc::strong_count(&alive)), (1, 1), "the read is dropped by now");
}

#[tokio::test(start_paused = true)]
async fn nothing_that_waited_starts_after_cancel() {
    let model = play([("lead", vec![to("worker", "sleep 2"); 5])]);
    let runtime = trio(&model).max_concurrency(1).build().unwrap();
    for budget in [Budget::new(), tokens(12_000)] {
        let before = model.requests().len();
        let (report, _) = cancel_soon(runtime.run("lead", "go").budget(budget)).await;
        assert_eq!((statuses(&report), runtime.load().requests), (vec![Status::Cancelled; 6], 0));
        sleep(secs(60)).await;
        assert_eq!(model.requests().len() - before, 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_cancelled_at_once_sends_nothing() {
    let model = play([]);
    let runtime = trio(&model).build().unwrap();
    for run in [runtime.run("lead", "go"), ask(&runtime, "worker", "go")] {
        let run = run.start().await.unwrap();
        run.cancel();
        assert_eq!(run.await.output.status, Status::Cancelled);
    }
    assert!(model.requests().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_started_write_may_finish_and_a_queued_one_never_starts() {
    let (model, pay) = (chain(vec![call("pay"); 2]), RecordedTool::wrap(slow("pay", 4).max_concurrency(1)));
    let (report, waited) = cancel_soon(trio(&model).tool(pay.tool()).build().unwrap().run("lead", "go")).await;
    assert_eq!((report.output.status, waited), (Status::Cancelled, 3));
    assert_eq!(report.writes.iter().map(|write| write.outcome).collect::<Vec<_>>(), [WriteOutcome::Done]);
    assert_eq!((pay.calls().len(), model.requests().len()), (1, 3));
}

#[tokio::test(start_paused = true)]
async fn a_write_that_outlasts_the_grace_period_has_an_unknown_outcome() {
    let policy = RestartPolicy::default().grace(secs(20));
    let runtime = trio(&chain(vec![call("pay")])).tool(slow("pay", 600)).restart_policy(policy).build().unwrap();
    let (report, waited) = cancel_soon(runtime.run("lead", "go")).await;
    assert_eq!((report.writes[0].outcome, waited), (WriteOutcome::Unknown, 20));
    assert_says(&report.output.error, "outcome unknown");
}

#[tokio::test(start_paused = true)]
async fn a_parent_is_told_of_the_writes_below_a_child_that_timed_out() {
    let model = play([
        ("lead", vec![ToolCall::new("delegate", json!({"posture": "mid", "task": "hang", "timeout_seconds": 5}))]),
        ("mid", vec![to("worker", "go")]),
        ("worker", vec![ToolCall::new("pay", json!({"invoice": "A-17"})), call("lookup")]),
    ]);
    let runtime = trio(&model).tools([writer("pay").tool(), reader("lookup").tool()]).build().unwrap();
    let report = runtime.run("lead", "go").await.unwrap();
    assert_eq!(statuses(&report), [Status::Success, Status::Timeout, Status::Success]);
    let error = outputs(&model, "lead")[0]["Error"].to_string();
    assert!(error.contains("pay") && error.contains("A-17") && !error.contains("lookup"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn an_ancestors_deadline_is_a_timeout_all_the_way_down() {
    let patient = ToolCall::new("delegate", json!({"posture": "worker", "task": "hang", "timeout_seconds": 900}));
    let runtime = trio(&play([("lead", vec![to("mid", "go")]), ("mid", vec![patient])])).build().unwrap();
    let report = runtime.run("lead", "go").budget(Budget::new().timeout(secs(10))).await.unwrap();
    assert_eq!((statuses(&report), report.output.elapsed.as_secs()), (vec![Status::Timeout; 3], 10));
}

#[tokio::test(start_paused = true)]
async fn a_childs_deadline_spares_its_siblings() {
    let hurried = Delegation::new("worker", "hang").budget(Budget::new().timeout(secs(1)));
    let runtime = trio(&play([])).build().unwrap();
    let report = runtime.delegate_all([hurried, Delegation::new("worker", "sleep 5")]).await.unwrap();
    assert_eq!(statuses(&report), [Status::Timeout, Status::Success]);
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_lands_on_the_deadline_starts_nothing() {
    let model = ScriptedModel::from_async(async |_| {
        sleep(secs(10)).await;
        Ok(Reply::calls([call("pay"), to("worker", "go")]))
    });
    let pay = writer("pay");
    let runtime = trio(&model).tool(pay.tool()).build().unwrap();
    let report = runtime.run("lead", "go").budget(Budget::new().timeout(secs(10))).await.unwrap();
    assert_eq!((statuses(&report), pay.calls().len()), (vec![Status::Timeout], 0));
}

#[tokio::test(start_paused = true)]
async fn dropping_the_handle_cancels_the_run_and_the_sink_still_gets_the_bill() {
    let (sink, mut reports) = tokio::sync::mpsc::unbounded_channel();
    let runtime = trio(&play([("lead", vec![to("worker", "hang")])]))
        .on_finish(move |report| {
            sink.send(report).unwrap();
            async {}
        })
        .build()
        .unwrap();
    assert!(timeout(secs(1), runtime.run("lead", "go")).await.is_err());
    let report = reports.recv().await.unwrap();
    assert_eq!(statuses(&report), [Status::Cancelled; 2]);
    assert!(report.usage.tokens > 0);
    sleep(secs(1)).await;
    assert_eq!(runtime.load(), Load::default());
}

#[tokio::test(start_paused = true)]
async fn cancelling_one_run_leaves_another_alone() {
    let runtime = trio(&play([])).build().unwrap();
    let other = ask(&runtime, "worker", "sleep 5").start().await.unwrap();
    cancel_soon(ask(&runtime, "worker", "sleep 5")).await;
    assert_eq!(other.await.output.status, Status::Success);
}
