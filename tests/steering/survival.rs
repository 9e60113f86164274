//! Steering across a restart of the parent's session, and across a resume of the run.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use depute::testing::{Checkpoint, Fault, ScriptedModel};
use depute::*;
use serde_json::json;
use tokio::time::sleep;

use crate::cast::*;
use crate::disk::Disk;
use crate::script::*;

/// Uses each tool, and answers early once. Its steps fall on different seconds.
fn everything() -> ScriptedModel {
    steer([
        vec![start("sleep 1"), start("sleep 12"), start("hang"), start("use pay")],
        vec![call("nap")],
        vec![wait("any"), cancel("$2")],
        vec![carry_on("$0", "use nap")],
        vec![],
        vec![wait("all")],
        vec![carry_on("$0", "last"), start("hang")],
    ])
}

#[track_caller]
fn assert_all_was_told_once(model: &ScriptedModel, report: &Report) {
    assert_eq!((report.output.status, &*report.output.result), (Status::Success, "answer 7"));
    assert_eq!((report.usage.delegations, report.writes.len()), (7, 1));
    let last = model.requests_from("lead").pop().unwrap();
    let (mut listed, mut single) = (Vec::new(), Vec::new());
    for message in last.messages() {
        let Message::Tool(result) = message else { continue };
        let result: serde_json::Value = result.content.parse().unwrap_or_default();
        match result.is_array() {
            true => listed.extend(each(&result, "Result").into_iter().map(str::to_owned)),
            false => {
                single.extend(result["Status"].as_str().zip(result["Result"].as_str()).map(|it| format!("{it:?}")))
            }
        }
    }
    listed.sort();
    assert_eq!(listed, ["sleep 1 done", "sleep 12 done", "use pay done"]);
    let expected = [("cancelled", ""), ("success", "sleep 1, use nap"), ("success", "sleep 1, use nap, last")];
    assert_eq!(single, expected.map(|it| format!("{it:?}")));
    assert_eq!(said_by_user(&last).len(), 2, "it is told once");
}

#[tokio::test(start_paused = true)]
async fn a_parent_that_is_restarted_at_any_step_keeps_its_children() {
    for step in 0.. {
        let (model, pay, visits) = (everything(), writer("pay"), AtomicUsize::new(0));
        let kill = move |caller: &Caller, at| {
            (caller.depth() == 0 && at != Checkpoint::InTool && visits.fetch_add(1, Relaxed) == step)
                .then_some(Fault::KillSession)
        };
        let report =
            crew(&model).tool(pay.tool()).build().unwrap().run("lead", "go").inject_faults(kill).await.unwrap();
        assert_all_was_told_once(&model, &report);
        assert_eq!((model.requests_from("lead").len(), pay.calls().len()), (8, 1));
        if report.sessions[0].restarts == 0 {
            return assert!(step > 20, "only {step} steps");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_whose_store_fails_at_any_commit_is_resumed_with_its_children() {
    for (stored, has_middleware) in [(false, false), (true, false), (false, true), (true, true)] {
        for commits in 0.. {
            let (disk, model, id) = (Disk::slow(commits as u64), everything(), RunId::random());
            let runtime = crew(&model).tool(writer("pay").tool()).journal(disk.journal());
            let runtime = if has_middleware { runtime.middleware(Doorman(1)) } else { runtime }.build().unwrap();
            disk.fail_after(commits, stored);
            let first = runtime.run("lead", "go").id(id).await;
            if first.is_ok_and(|first| !first.resumable) {
                assert!(commits > 15, "only {commits} commits");
                break;
            }
            assert_all_was_told_once(&model, &runtime.run("lead", "go").id(id).await.unwrap());
        }
    }
}

/// Runs the lead for so many seconds, and the rest on another runtime, which has an empty cache.
async fn across_a_resume(after: u64, runtime: impl Fn() -> RuntimeBuilder) -> Report {
    let disk = Disk::default();
    let runtime = || runtime().journal(disk.journal()).build().unwrap();
    let run = runtime().run("lead", "go").start().await.unwrap();
    sleep(secs(after)).await;
    run.suspend();
    let first = run.await;
    assert!(first.resumable);
    runtime().resume(first.run_id).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn cache_hits_can_be_named_after_a_resume() {
    let model = steer([
        vec![to("worker", "a")],
        vec![to("worker", "a"), start("a"), call("nap")],
        vec![carry_on("$1", "b"), wait_with(json!({"ids": ["$2"], "mode": "all"}))],
    ]);
    let report = across_a_resume(1, || crew(&model)).await;
    assert_eq!(read(&model, 2)[0]["Result"], "a, b");
    assert_eq!((each(&read(&model, 2)[1], "Status"), report.usage.delegations), (vec!["cache_hit"], 2));
}

#[tokio::test(start_paused = true)]
async fn a_child_that_was_continued_before_it_was_waited_for_goes_on_after_a_resume() {
    let model = steer([vec![start("a"), call("nap")], vec![carry_on("$0", "use nap")], vec![wait("all")]]);
    across_a_resume(8, || crew(&model).middleware(Doorman(1))).await;
    assert_eq!(read(&model, 1)[0]["Result"], "a, use nap");
    assert_eq!(each(&read(&model, 2)[0], "Result"), ["a done"]);
}

#[tokio::test(start_paused = true)]
async fn the_hosts_children_are_its_own_again_after_a_resume() {
    let (disk, model) = (Disk::default(), steer([]));
    let runtime = crew(&model).middleware(Doorman(0)).journal(disk.journal()).build().unwrap();
    let run = runtime.open().start().await.unwrap();
    let start = async |run: &Run, task: &str| run.start_child(Delegation::new("worker", task)).await.unwrap();
    let [read, unread, running] = [start(&run, "a").await, start(&run, "b").await, start(&run, "sleep 9").await];
    run.wait_all(&[read]).await.unwrap();
    sleep(secs(1)).await;
    run.continue_child(read, "forbidden", Budget::new()).await.unwrap_err();
    run.suspend();
    assert_eq!(run.start_child(Delegation::new("worker", "too late")).await, Err(Refusal::Stopping));

    let run = runtime.resume(run.await.run_id).start().await.unwrap();
    let new = start(&run, "c").await;
    let outputs: Vec<_> = run.wait_all(&[]).await.unwrap().iter().map(|it| (it.session, it.status)).collect();
    assert_eq!(outputs, [unread, running, new].map(|id| (id, Status::Success)));
    assert_eq!(run.continue_child(read, "d", Budget::new()).await.unwrap().result, "a, d");
}
