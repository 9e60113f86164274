//! A run that is drained loses nothing that it has paid for.

use depute::testing::{RecordedTool, ScriptedModel};
use depute::*;
use tokio::time::{Instant, sleep};

use crate::cast::*;
use crate::disk::Disk;

/// The lead asks for three workers. Each takes ten seconds to ask for `pay`, and ten more to answer.
fn paying_slowly() -> ScriptedModel {
    ScriptedModel::from_async(async |request| {
        sleep(secs(10)).await;
        Ok(match (request.posture(), request.turn()) {
            ("lead", 0) => Reply::calls(["a", "b", "c"].map(|task| to("worker", task))),
            ("worker", 0) => Reply::calls([call("pay")]),
            _ => Reply::text("done"),
        })
    })
}

#[tokio::test(start_paused = true)]
async fn whenever_it_is_drained_the_resumed_run_repeats_nothing() {
    for after in (1..70).step_by(3) {
        let (model, pay) = (paying_slowly(), RecordedTool::wrap(slow("pay", 8)));
        let runtime =
            trio(&model).tool(pay.tool()).max_concurrency(2).journal(Disk::default().journal()).build().unwrap();
        let run = runtime.run("lead", "go").start().await.unwrap();
        sleep(secs(after) + secs(1) / 2).await;
        let (before, start) = ((model.requests().len(), pay.calls().len()), Instant::now());
        run.drain(secs(60));
        let mut report = run.await;
        assert_eq!((model.requests().len(), pay.calls().len()), before, "something started, after {after} s");
        assert!(start.elapsed() <= secs(10) && report.usage.estimated_tokens == 0, "after {after} s");
        // If the root's answer was in flight, there is nothing to resume.
        assert_eq!(report.resumable, before.0 < 8);
        if report.resumable {
            report = runtime.resume(report.run_id).await.unwrap();
        }
        assert_eq!((statuses(&report), model.requests().len()), (vec![Status::Success; 4], 8));
        assert!(pay.calls().len() == 3 && report.writes.iter().all(|write| write.outcome == WriteOutcome::Done));
    }
}

#[tokio::test(start_paused = true)]
async fn its_limit_or_a_suspend_cuts_what_is_in_flight() {
    for (limit, suspend_after) in [(3, 99), (99, 3)] {
        let runtime = trio(&play([])).journal(Disk::default().journal()).build().unwrap();
        let run = runtime.run("worker", "hang").start().await.unwrap();
        sleep(secs(1)).await;
        run.drain(secs(limit));
        let handle = run.handle();
        tokio::spawn(async move {
            sleep(secs(suspend_after)).await;
            handle.suspend();
        });
        let report = run.await;
        assert_eq!((report.resumable, report.output.elapsed.as_secs()), (true, 4));
    }
}

#[tokio::test(start_paused = true)]
async fn a_resumed_session_keeps_its_count_of_useless_replies() {
    let model = ScriptedModel::from_async(async |_| {
        sleep(secs(10)).await;
        Ok(Reply::text(""))
    });
    let runtime = trio(&model).journal(Disk::default().journal()).build().unwrap();
    let run = runtime.run("worker", "go").start().await.unwrap();
    sleep(secs(15)).await;
    run.drain(secs(60));
    let output = runtime.resume(run.await.run_id).await.unwrap().output;
    assert_eq!((&*output.error, model.requests().len()), ("the model gave an empty answer", 3));
}
