//! `shutdown(grace)` refuses new runs, lets the rest finish or cancels them, and waits for their bills.

use depute::*;
use futures_util::StreamExt;
use futures_util::future::join;
use tokio::time::{Instant, sleep};

use crate::cast::*;
use crate::fixtures::*;

/// Shuts down, and says how many seconds of the paused clock that took.
async fn shut_down(runtime: &Runtime, grace: u64) -> u64 {
    let start = Instant::now();
    runtime.shutdown(secs(grace)).await;
    start.elapsed().as_secs()
}

#[tokio::test(start_paused = true)]
async fn an_idle_runtime_stops_at_once_and_for_good() {
    let runtime = trio(&play([])).build().unwrap();
    let events = runtime.events();
    assert_eq!((shut_down(&runtime, 60).await, shut_down(&runtime, 60).await, events.count().await), (0, 0, 0));
    assert!(matches!(runtime.clone().run("lead", "go").await, Err(StartError::ShuttingDown)));
}

#[tokio::test(start_paused = true)]
async fn a_run_in_progress_may_still_delegate_but_no_new_run_starts() {
    let model = play([("lead", vec![to("mid", "go")]), ("mid", vec![to("worker", "sleep 5")])]);
    let runtime = trio(&model).build().unwrap();
    let run = runtime.run("lead", "go").start().await.unwrap();
    let late = async {
        sleep(secs(1)).await;
        runtime.run("lead", "go").start().await.unwrap_err()
    };
    assert_eq!(join(shut_down(&runtime, 60), late).await, (5, StartError::ShuttingDown));
    assert_eq!(statuses(&run.await), [Status::Success; 3]);
}

#[tokio::test(start_paused = true)]
async fn runs_that_outlast_the_grace_are_cancelled_and_all_are_billed_before_it_returns() {
    let (runtime, bills) = with_sink(trio(&play([])), 60);
    let _runs = start_all(["sleep 5", "hang"].map(|task| ask(&runtime, "worker", task))).await;
    assert_eq!(shut_down(&runtime, 10).await, 70);
    assert_eq!(bills.all().iter().map(statuses).collect::<Vec<_>>(), [[Status::Success], [Status::Cancelled]]);
    assert_eq!(runtime.load(), Load::default());
}

#[tokio::test(start_paused = true)]
async fn a_started_write_finishes_even_with_no_grace() {
    let (runtime, bills) = with_sink(trio(&play([("lead", vec![call("save")])])).tool(slow("save", 2)), 0);
    let _run = runtime.run("lead", "go").start().await.unwrap();
    sleep(secs(1)).await;
    assert_eq!(shut_down(&runtime, 0).await, 1);
    let bill = &bills.all()[0];
    assert_eq!((bill.output.status, bill.writes[0].outcome), (Status::Cancelled, WriteOutcome::Done));
}

#[tokio::test(start_paused = true)]
async fn a_second_shutdown_can_cut_the_first_short() {
    let runtime = trio(&play([])).build().unwrap();
    let _run = runtime.run("lead", "hang").start().await.unwrap();
    assert_eq!(join(shut_down(&runtime, 600), shut_down(&runtime, 2)).await, (2, 2));
}

#[tokio::test(start_paused = true)]
async fn a_stream_of_events_that_is_opened_after_the_shutdown_ends() {
    let runtime = trio(&play([])).build().unwrap();
    runtime.shutdown(secs(1)).await;
    let mut events = runtime.events();
    assert!(tokio::time::timeout(secs(1), futures_util::StreamExt::next(&mut events)).await.unwrap().is_none());
}
