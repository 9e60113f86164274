//! A tool's limits hold across runs, also for one that blocks a thread.

use std::sync::mpsc;

use depute::testing::RecordedTool;
use depute::*;
use futures_util::future::join_all;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::{advance, sleep};

use crate::cast::*;

/// A blocking tool that hands over its caller when it starts, and returns when it is released.
///
/// A paused clock stands still while a thread blocks, so the tests that use it move the clock themselves.
fn gated() -> (Tool, UnboundedReceiver<Caller>, mpsc::Sender<()>) {
    let ((announce, started), (release, released)) = (unbounded_channel(), mpsc::channel());
    let released = Mutex::new(released);
    let tool = Tool::blocking("tool", "", move |_: Value, caller| {
        announce.send(caller)?;
        Ok(released.lock().recv()?)
    });
    (tool, started, release)
}

#[tokio::test(start_paused = true)]
async fn a_tools_limit_holds_across_runs_and_they_take_turns() {
    let model = play([("lead", vec![call("tool"); 20]), ("worker", vec![call("tool")])]);
    let tool = RecordedTool::wrap(slow("tool", 10).max_concurrency(2));
    let runtime = trio(&model).tool(tool.tool()).build().unwrap();
    let crowd = runtime.run("lead", "go").start().await.unwrap();
    sleep(secs(1)).await;
    let single = runtime.run("worker", "go").start().await.unwrap();
    sleep(secs(1)).await;
    assert_eq!(tool.calls().len(), 2);
    let elapsed: Vec<_> = join_all([single, crowd]).await.iter().map(|run| run.output.elapsed.as_secs()).collect();
    assert_eq!(elapsed, [19, 110]);
}

#[test]
fn a_limit_of_no_calls_is_a_build_error() {
    let built = Runtime::builder().tool(slow("tool", 1).max_concurrency(0)).build();
    assert!(matches!(built, Err(BuildError::BadSetting(_))));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_times_out_gives_its_turn_to_the_next() {
    let model = play([("lead", vec![call("tool"); 2])]);
    let tool = slow("tool", 600).read_only().timeout(secs(3)).max_concurrency(1);
    let report = trio(&model).tool(tool).build().unwrap().run("lead", "go").await.unwrap();
    assert_eq!((report.output.status, report.output.elapsed.as_secs()), (Status::Success, 6));
    assert_eq!(results(&model, "lead"), ["error: the tool timed out after 3s"; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_blocked_thread_stalls_no_other_run_and_can_tell_that_its_own_was_cancelled() {
    let (tool, mut started, _release) = gated();
    let runtime = trio(&play([("lead", vec![call("tool")])])).tool(tool.read_only()).build().unwrap();
    let run = runtime.run("lead", "go").start().await.unwrap();
    let caller = started.recv().await.unwrap();
    assert_eq!(runtime.run("worker", "go").await.unwrap().output.status, Status::Success);
    assert!(!caller.is_stopping());
    run.cancel();
    assert!(caller.is_stopping());
    assert_eq!(run.await.output.status, Status::Cancelled);
}

#[tokio::test(start_paused = true)]
async fn a_thread_that_timed_out_keeps_its_turn_until_it_returns() {
    let (tool, mut started, release) = gated();
    let tool = tool.timeout(secs(3)).max_concurrency(1);
    let runtime = trio(&play([("lead", vec![call("tool")])])).tool(tool).build().unwrap();
    let first = runtime.run("lead", "go").start().await.unwrap();
    started.recv().await.unwrap();
    advance(secs(4)).await;
    assert_eq!(first.await.writes[0].outcome, WriteOutcome::Unknown);

    let second = runtime.run("lead", "go").start().await.unwrap();
    for _ in 0..100 {
        advance(secs(1)).await;
    }
    second.cancel();
    assert_eq!(second.await.usage.tool_calls, 0);

    drop(release);
    assert_eq!(runtime.run("lead", "go").await.unwrap().usage.tool_calls, 1);
}
