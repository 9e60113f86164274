//! The limit on runs, and the turns that runs take at the limit on requests.

use depute::*;
use futures_util::future::join_all;
use tokio::time::sleep;

use crate::cast::*;
use crate::fixtures::*;

#[tokio::test(start_paused = true)]
async fn one_run_too_many_is_overloaded_and_leaves_no_trace() {
    let model = play([]);
    let (runtime, bills) = with_sink(trio(&model).max_runs(2), 0);
    let runs = start_all(["sleep 1", "sleep 2"].map(|task| runtime.run("lead", task))).await;
    assert!(matches!(runtime.run("lead", "go").start().await, Err(StartError::Overloaded { max_runs: 2, .. })));
    assert!(matches!(ask(&runtime, "worker", "go").start().await, Err(StartError::Overloaded { .. })));
    join_all(runs).await;
    assert_eq!((model.requests().len(), bills.all().len(), runtime.load()), (2, 2, Load::default()));
}

#[tokio::test(start_paused = true)]
async fn children_take_no_place_and_a_report_means_room_for_the_next_run() {
    let runtime = || trio(&play([("lead", vec![to("worker", "a"), to("worker", "b")])])).cache(false).max_runs(1);
    for runtime in [runtime().build().unwrap(), with_sink(runtime(), 1).0] {
        for _ in 0..3 {
            assert_eq!(statuses(&runtime.run("lead", "go").await.unwrap()), [Status::Success; 3]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_sink_holds_back_new_runs() {
    let (runtime, _) = with_sink(trio(&play([])).max_runs(1), 10);
    drop(runtime.run("lead", "hang").start().await.unwrap());
    sleep(secs(9)).await;
    assert!(matches!(runtime.run("lead", "go").start().await, Err(StartError::Overloaded { .. })));
    sleep(secs(2)).await;
    assert!(runtime.run("lead", "go").start().await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn the_limit_on_requests_holds_across_runs() {
    let model = play([]);
    let runtime = trio(&model).max_concurrency(3).build().unwrap();
    let _runs = start_all([(); 4].map(|()| ask_all(&runtime, ["hang"; 5]))).await;
    sleep(secs(1)).await;
    assert_eq!((runtime.load().runs, runtime.load().requests, model.requests().len()), (4, 3, 3));
}

#[tokio::test(start_paused = true)]
async fn a_run_with_ten_thousand_children_does_not_starve_a_run_with_one() {
    let model = play([]);
    let runtime = trio(&model).cache(false).max_concurrency(4).build().unwrap();
    let room = Budget::new().delegations(10_000).tokens(1_000_000_000);
    let crowd = ask_all(&runtime, vec!["sleep 10"; 10_000]).budget(room).start().await.unwrap();
    sleep(secs(1)).await;
    assert_eq!(ask(&runtime, "worker", "go").await.unwrap().output.status, Status::Success);
    // Four were in flight, and one more of the crowd's was already in line.
    let place = model.requests().iter().position(|request| request.task() == "go").unwrap();
    assert!(place < 8, "{place} requests went first");

    crowd.cancel();
    assert_eq!((crowd.await.sessions.len(), runtime.load()), (10_000, Load::default()));
}
