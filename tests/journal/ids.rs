//! Naming a stored run: to attach to it, to cancel it, to continue it.

use depute::journal::{Query, RunState};
use depute::*;
use tokio::time::sleep;

use crate::cast::*;
use crate::disk::Disk;
use crate::resume::interrupt;

#[tokio::test(start_paused = true)]
async fn a_retry_with_the_same_id_starts_nothing_on_any_replica() {
    let (disk, model, id) = (Disk::default(), play([]), RunId::from_key("acme/17"));
    let [one, other] = [(); 2].map(|()| trio(&model).journal(disk.journal()).build().unwrap());
    let run = |runtime: &Runtime| runtime.run("lead", "sleep 5").id(id).into_future();
    let (first, second, third) = tokio::join!(run(&one), run(&one), run(&other));
    let reports = [first, second, third, run(&other).await].map(Result::unwrap);
    assert!(reports.iter().all(|it| it.output.result == "sleep 5 done" && it.usage == reports[0].usage));
    assert_eq!(model.requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn to_drop_an_attached_handle_leaves_the_run_alone() {
    let (disk, id) = (Disk::default(), RunId::random());
    let runtime = trio(&play([])).journal(disk.journal()).build().unwrap();
    let run = runtime.run("lead", "sleep 5").id(id).start().await.unwrap();
    drop(runtime.run("lead", "sleep 5").id(id).start().await.unwrap());
    assert!(matches!(runtime.resume(id).await, Err(StartError::InProgress(_))));
    assert!(matches!(runtime.resume(RunId::random()).await, Err(StartError::NoSuchRun(_))));
    assert_eq!(run.await.output.status, Status::Success);
}

#[tokio::test(start_paused = true)]
async fn anyone_can_cancel_a_run_whether_it_has_an_owner_or_not() {
    let (disk, model) = (Disk::default(), play([("lead", vec![to("worker", "hang")])]));
    let (journal, runtime) = (disk.journal(), trio(&model).journal(disk.journal()).build().unwrap());
    let run = runtime.run("lead", "go").start().await.unwrap();
    sleep(secs(1)).await;
    assert_eq!(journal.cancel(run.id()).await, Ok(true));
    assert_eq!(statuses(&run.await), [Status::Cancelled; 2]);

    let id = interrupt(runtime.run("lead", "go"), 1).await;
    assert_eq!((journal.cancel(id).await, journal.cancel(id).await), (Ok(true), Ok(false)));
    let report = runtime.resume(id).await.unwrap();
    assert_eq!((report.output.status, report.resumable, model.requests().len()), (Status::Cancelled, false, 4));
    assert!(journal.runs(Query::default()).await.unwrap().iter().all(|run| run.state == RunState::Finished));
}

#[tokio::test(start_paused = true)]
async fn a_continued_run_has_the_roots_history_none_of_its_childrens_and_a_budget_of_its_own() {
    let model = testing::ScriptedModel::new(|request| match (request.posture(), request.messages().len()) {
        ("lead", 1) => Reply::calls([to("worker", "look")]),
        ("worker", 1) => Reply::calls([call("read")]),
        (posture, length) => Reply::text(format!("{posture} after {length}")),
    });
    let disk = Disk::default();
    let runtime = trio(&model).tool(reader("read").tool()).journal(disk.journal()).build().unwrap();
    let first = runtime.run("lead", "first question").await.unwrap();
    let second = runtime.continue_run(first.run_id, "second question").await.unwrap();
    assert_eq!((&*second.output.result, second.usage.requests), ("lead after 5", 1));
    let history = format!("{:?}", model.requests().pop().unwrap().messages());
    for said in ["first question", "worker after 3", "lead after 3", "second question"] {
        assert_says(&history, said);
    }
    assert!(!history.contains("contents"), "{history}");
    let starved = runtime.continue_run(second.run_id, "third").budget(tokens(10)).await.unwrap();
    assert_eq!(starved.output.status, Status::Partial);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_has_not_ended_cannot_be_continued() {
    let runtime = trio(&play([])).journal(Disk::default().journal()).build().unwrap();
    let id = interrupt(runtime.run("lead", "hang"), 1).await;
    assert!(matches!(runtime.continue_run(id, "more").await, Err(StartError::Unfinished(_))));
}

#[tokio::test(start_paused = true)]
async fn a_cancel_on_an_attached_handle_holds_though_the_handle_is_dropped_at_once() {
    let (disk, id) = (Disk::default(), RunId::random());
    let runtime = trio(&play([])).journal(disk.journal()).build().unwrap();
    let run = runtime.run("lead", "sleep 60").id(id).start().await.unwrap();
    let attached = runtime.run("lead", "sleep 60").id(id).start().await.unwrap();
    sleep(secs(1)).await;
    attached.cancel();
    drop(attached);
    assert_eq!(run.await.output.status, Status::Cancelled);
}

#[tokio::test(start_paused = true)]
async fn a_suspend_on_a_handle_that_has_taken_the_run_over_holds_though_the_handle_is_dropped_at_once() {
    let (disk, id) = (Disk::default(), RunId::random());
    let runtime = trio(&play([])).journal(disk.journal()).build().unwrap();
    let start = || runtime.run("lead", "sleep 60").id(id).start();
    let (first, attached) = (start().await.unwrap(), start().await.unwrap());
    first.suspend();
    first.await;
    sleep(secs(2)).await;
    attached.suspend();
    drop(attached);
    sleep(secs(2)).await;
    assert_eq!(runtime.resume(id).await.unwrap().output.status, Status::Success);
}
