//! A parent that is resumed while its child is on a worker.

use depute::journal::SpanKind;

use depute::testing::ScriptedModel;
use depute::*;
use tokio::time::sleep;

use crate::broker::Broker;
use crate::cast::*;
use crate::disk::Disk;
use crate::world::*;

/// Suspends a run after a second, and resumes it in another runtime after so many more.
async fn resumed(broker: &Broker, disk: &Disk, task: &str, away: u64) -> (Report, ScriptedModel) {
    let run = host(broker, &leading(task)).journal(disk.journal()).build().unwrap().run("lead", "start");
    let run = run.start().await.unwrap();
    sleep(secs(1)).await;
    run.suspend();
    let id = run.await.run_id;
    assert!(disk.journal().read(id).await.unwrap().unwrap().interrupted.is_empty());
    sleep(secs(away)).await;
    let here = leading(task);
    (host(broker, &here).journal(disk.journal()).build().unwrap().resume(id).await.unwrap(), here)
}

#[tokio::test(start_paused = true)]
async fn a_resumed_parent_attaches_to_a_job_that_still_runs() {
    let (broker, disk) = (Broker::default(), Disk::default());
    let there = play([("far", vec![call("pay"), to("helper", "sleep 2")])]);
    let pay = testing::RecordedTool::wrap(slow("pay", 30));
    hire(&broker, &there, pay.tool());
    let (report, _) = resumed(&broker, &disk, "go", 5).await;
    assert_eq!((statuses(&report), there.requests().len(), pay.calls().len()), (vec![Status::Success; 3], 3, 1));
    assert_eq!(report.writes.iter().map(|write| write.outcome).collect::<Vec<_>>(), [WriteOutcome::Done]);
    // The helper's request was in flight, and stays charged in full.
    assert_eq!(report.sessions[2].usage.estimated_tokens, report.sessions[2].usage.tokens);
    assert_eq!(disk.journal().read(report.run_id).await.unwrap().unwrap().report.usage, report.usage);
}

#[tokio::test(start_paused = true)]
async fn a_resumed_parent_collects_the_result_of_a_job_that_ended_long_ago() {
    let (broker, disk, there) = (Broker::default(), Disk::default(), play([]));
    hire(&broker, &there, writer("pay").tool());
    let (report, here) = resumed(&broker, &disk, "sleep 3", 100).await;
    assert_eq!((statuses(&report), there.requests().len()), (vec![Status::Success; 2], 1));
    assert_eq!(outputs(&here, "lead")[0]["Result"], "sleep 3 done");
}

#[tokio::test(start_paused = true)]
async fn a_job_that_stopped_for_want_of_its_parent_is_an_error_that_names_its_writes() {
    let (broker, disk, there) = (Broker::default(), Disk::default(), play([("far", vec![call("pay")])]));
    hire(&broker, &there, slow("pay", 3));
    let (_, here) = resumed(&broker, &disk, "go", 100).await;
    assert_refused(&outputs(&here, "lead")[0], "lost touch with the parent, and stopped. Check these writes");
    assert_refused(&outputs(&here, "lead")[0], "pay {} (done)");
    assert_eq!(there.requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_journal_has_the_transcripts_and_times_of_a_remote_subtree() {
    let (broker, disk) = (Broker::default(), Disk::slow(1));
    hire(&broker, &play([("far", vec![to("helper", "x")]), ("helper", vec![call("read")])]), writer("pay").tool());
    let report = ask(&host(&broker, &play([])).journal(disk.journal()).build().unwrap(), "far", "go").await.unwrap();
    let stored = disk.journal().read(report.run_id).await.unwrap().unwrap();
    assert_eq!((stored.report.usage, statuses(&stored.report)), (report.usage, statuses(&report)));
    assert_says(&format!("{:?}", stored.sessions[1].transcript), "contents");
    assert_eq!(stored.sessions[1].spans.iter().filter(|span| matches!(span.kind, SpanKind::Request { .. })).count(), 2);
}

#[tokio::test(start_paused = true)]
async fn the_background_children_of_a_remote_child_stay_on_the_worker_when_its_parent_is_resumed() {
    let postures =
        || [Posture::new("far").pool("gpu").background_children(true).delegates(["helper"]), Posture::new("helper")];
    let there = ScriptedModel::from_async(async |request| match (request.posture(), request.turn()) {
        ("far", 0) => {
            Ok(Reply::calls([ToolCall::new("delegate_start", r#"{"posture": "helper", "task": "sleep 9"}"#)]))
        }
        ("far", 1) => Ok(Reply::calls([ToolCall::new("delegate_wait", r#"{"mode": "all"}"#)])),
        _ => act(&request).await,
    });
    let (broker, disk, here) = (Broker::default(), Disk::default(), play([]));
    employ(team(&there, postures()).pools(broker.link()).build().unwrap().worker("gpu"));
    let runtime = team(&here, postures()).pools(broker.link()).journal(disk.journal()).build().unwrap();
    let run = ask(&runtime, "far", "go").start().await.unwrap();
    sleep(secs(1)).await;
    run.suspend();
    let report = runtime.resume(run.await.run_id).await.unwrap();
    assert_eq!((statuses(&report), here.requests().len(), there.requests().len()), (vec![Status::Success; 2], 0, 4));
}
