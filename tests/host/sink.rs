//! The `on_finish` sink gets exactly one report for each run that started.

use std::future::pending;

use depute::testing::{Checkpoint, Fault};
use depute::*;
use serde_json::json;
use tokio::time::sleep;

use crate::cast::*;
use crate::fixtures::*;

#[tokio::test(start_paused = true)]
async fn it_gets_the_handles_report_once_however_the_run_ended() {
    let (runtime, bills) = with_sink(trio(&play([])), 1);
    let run = |task| runtime.run("lead", task);
    let struck = |fault| run("hang").inject_faults(move |_, at| (at == Checkpoint::DuringRequest).then_some(fault));
    let endings = [
        (run("go"), Status::Success),
        (run("go").budget(tokens(0)), Status::Partial),
        (run("hang").budget(Budget::new().timeout(secs(1))), Status::Timeout),
        (run("fail"), Status::Error),
        (run("panic"), Status::Error),
        (struck(Fault::KillSession), Status::Error),
        (struck(Fault::KillHistory), Status::Error),
        (struck(Fault::KillLedger), Status::Error),
        (ask(&runtime, "nobody", "go"), Status::Error),
        (ask(&runtime, "worker", "go"), Status::Success),
        (ask(&runtime, "worker", "go"), Status::CacheHit),
    ];
    let mut reports = Vec::new();
    for (run, status) in endings {
        reports.push(run.await.unwrap());
        assert_eq!(reports.last().unwrap().output.status, status, "run {}", reports.len());
        assert_eq!(bills.all().len(), reports.len(), "the handle has its report only after the sink");
    }
    runtime.shutdown(secs(60)).await;
    assert_eq!(json!(bills.all()), json!(reports));
}

#[tokio::test(start_paused = true)]
async fn cancel_drop_and_shutdown_together_make_one_report_with_the_tenant() {
    for head_start in [None, Some(secs(1))] {
        let (runtime, bills) = with_sink(trio(&play([])), 1);
        let run = ask(&runtime, "worker", "hang").data(Tenant("acme")).start().await.unwrap();
        if let Some(time) = head_start {
            sleep(time).await;
        }
        let id = run.id();
        run.cancel();
        run.cancel();
        drop(run);
        runtime.shutdown(secs(0)).await;
        let [bill] = &bills.all()[..] else { panic!("{:?}", bills.all()) };
        assert_eq!(
            (bill.run_id, bill.output.status, bill.data::<Tenant>().unwrap().0),
            (id, Status::Cancelled, "acme")
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_that_outlives_its_runtimes_handle_is_still_billed() {
    let (runtime, bills) = with_sink(trio(&play([])), 0);
    let run = ask(&runtime, "worker", "sleep 1").start().await.unwrap();
    drop(runtime);
    assert_eq!((run.await.output.status, bills.all().len()), (Status::Success, 1));
}

#[tokio::test(start_paused = true)]
async fn a_run_that_never_started_has_no_report() {
    let (runtime, bills) = with_sink(trio(&play([])), 0);
    drop(runtime.run("lead", "go"));
    assert!(runtime.run("nobody", "go").await.is_err());
    runtime.shutdown(secs(60)).await;
    assert!(bills.all().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_sink_that_hangs_keeps_the_runs_place_but_not_its_report() {
    let runtime = trio(&play([])).on_finish(|_| pending()).build().unwrap();
    assert_eq!((runtime.run("lead", "go").await.unwrap().output.status, runtime.load().runs), (Status::Success, 1));
}
