//! How a run gets an owner, and loses it.

use depute::journal::{Query, RunState};
use depute::*;
use tokio::time::{Instant, sleep};

use crate::cast::*;
use crate::disk::Disk;
use crate::resume::{interrupt, paying};

#[tokio::test(start_paused = true)]
async fn a_run_that_has_started_is_in_the_store() {
    let disk = Disk::slow(1);
    let run = trio(&play([])).journal(disk.journal()).build().unwrap().run("lead", "hang").start().await.unwrap();
    assert_eq!(&*disk.journal().read(run.id()).await.unwrap().unwrap().summary.task, "hang");
}

#[tokio::test(start_paused = true)]
async fn a_retry_starts_the_run_that_its_first_owner_could_not_store() {
    let (disk, id) = (Disk::slow(1), RunId::random());
    let runtime = trio(&play([])).journal(disk.journal()).build().unwrap();
    disk.fail_after(0, false);
    let run = || runtime.run("lead", "go").id(id).into_future();
    let (first, retry) = tokio::join!(biased; run(), run());
    assert!(matches!(first, Err(StartError::Store(_))));
    assert_eq!(retry.unwrap().output.result, "go done");
}

#[tokio::test(start_paused = true)]
async fn a_release_that_fails_is_tried_again() {
    let disk = Disk::default();
    let runtime = trio(&play([])).journal(disk.journal()).build().unwrap();
    disk.fail_releases(3);
    let id = interrupt(runtime.run("lead", "sleep 5"), 1).await;
    assert!(matches!(runtime.resume(id).await, Err(StartError::InProgress(_))));
    sleep(secs(5)).await;
    assert_eq!(runtime.resume(id).await.unwrap().output.status, Status::Success);
}

#[tokio::test(start_paused = true)]
async fn a_store_that_hangs_has_failed_after_a_minute() {
    for is_cancelled in [false, true] {
        let disk = Disk::default();
        let run = trio(&play([])).journal(disk.journal()).build().unwrap().run("lead", "hang").start().await.unwrap();
        let since = Instant::now();
        disk.hang();
        if is_cancelled {
            run.cancel();
        }
        let report = run.await;
        assert!(report.resumable && since.elapsed() <= secs(61), "{:?}", since.elapsed());
        assert_says(&report.output.error, "did not answer within 60s");
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancel_outlives_a_crash_in_its_grace_period() {
    for is_whole in [true, false] {
        let (disk, model) = (Disk::default(), paying());
        let runtime = |model| trio(model).tool(slow("pay", 9999)).journal(disk.journal()).build().unwrap();
        let first = paying();
        let run = runtime(&first).run("lead", "go").start().await.unwrap();
        sleep(secs(1)).await;
        match is_whole {
            true => run.cancel(),
            false => assert!(run.cancel_session(run.snapshot()[1].id)),
        }
        sleep(secs(1) / 100).await;
        disk.lapse();
        let report = runtime(&model).resume(run.id()).await.unwrap();
        let root = if is_whole { Status::Cancelled } else { Status::Success };
        assert_eq!((statuses(&report), report.resumable), (vec![root, Status::Cancelled], false));
        assert_eq!((model.requests().len(), report.writes.len()), (usize::from(!is_whole), 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_that_was_opened_is_not_taken_over() {
    let disk = Disk::default();
    let runtime = trio(&play([])).journal(disk.journal()).build().unwrap();
    for run in [runtime.open(), runtime.open_as("lead"), runtime.delegate(Delegation::new("worker", "sleep 2"))] {
        interrupt(run, 1).await;
    }
    tokio::select! {
        _ = runtime.take_over(async |_, run| Some(run)) => unreachable!(),
        () = sleep(secs(5)) => {}
    }
    let states: Vec<_> = disk.journal().runs(Query::default()).await.unwrap().iter().map(|run| run.state).collect();
    assert_eq!(states, [RunState::Finished, RunState::Interrupted, RunState::Interrupted]);
}
