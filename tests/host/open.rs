//! An open run, in which the host takes the place of the root's model.

use depute::*;
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::cast::*;

async fn output(run: &RunHandle, call: ToolCall) -> Value {
    serde_json::from_str(&run.call_tool(&call).await.content).unwrap()
}

#[tokio::test(start_paused = true)]
async fn the_host_gets_the_spec_and_the_refusals_that_a_model_gets() {
    let calls = vec![to("nobody", "go"), ToolCall::new("delegate", json!({"posture": "worker"}))];
    let model = play([("lead", calls.clone())]);
    let runtime = trio(&model).build().unwrap();
    runtime.run("lead", "go").await.unwrap();

    let run = runtime.open().start().await.unwrap();
    assert_eq!(run.tools(), model.requests_from("lead")[0].tools().cloned().collect::<Vec<_>>());
    for (call, read) in calls.into_iter().zip(outputs(&model, "lead")) {
        assert_eq!(output(&run, call).await, read);
    }
    assert_eq!(output(&run, to("worker", "go")).await["Result"], "go done");
    run.close();
    assert_eq!(statuses(&run.await), [Status::Success]);
}

#[tokio::test(start_paused = true)]
async fn in_the_place_of_a_posture_the_host_has_its_routes_and_calls_no_other_tool() {
    let (model, tool) = (play([]), writer("pay"));
    let run = trio(&model).tool(tool.tool()).build().unwrap().open_as("mid").start().await.unwrap();
    assert_refused(&output(&run, to("lead", "go")).await, "worker");
    assert_says(&run.call_tool(&call("pay")).await.content, "there is no tool `pay`");
    assert_eq!(output(&run, to("worker", "go")).await["Status"], "success");
    run.close();
    let report = run.await;
    assert_eq!((report.output.status, report.sessions[0].parent, tool.calls().len()), (Status::Success, None, 0));
}

#[tokio::test(start_paused = true)]
async fn a_dropped_call_cancels_its_child_and_one_that_the_deadline_stops_has_an_output() {
    let run = trio(&play([])).build().unwrap().open().budget(Budget::new().timeout(secs(5))).start().await.unwrap();
    assert!(timeout(secs(1), run.call_tool(&to("worker", "hang"))).await.is_err());
    assert_eq!(output(&run, to("worker", "hang")).await["Status"], "timeout");
    assert_refused(&output(&run, to("worker", "go")).await, "stopping");
    assert_eq!(statuses(&run.await), [Status::Cancelled, Status::Timeout]);
}

#[tokio::test(start_paused = true)]
async fn children_in_the_background_are_waited_for_or_cancelled_and_each_output_comes_once() {
    let run = trio(&play([])).build().unwrap().open().budget(Budget::new().delegations(3)).start().await.unwrap();
    let start = |task| run.start_child(Delegation::new("worker", task));
    let [slow, quick, stuck] =
        [start("sleep 9").await, start("sleep 1").await, start("hang").await].map(Result::unwrap);
    assert_eq!(start("one too many").await, Err(Refusal::NoDelegationsLeft));

    let ids = |outputs: Result<Vec<Output>, _>| outputs.unwrap().iter().map(|it| it.session).collect::<Vec<_>>();
    assert_eq!(ids(run.wait_any(&[]).await), [quick]);
    assert_eq!(run.cancel_child(stuck).await.unwrap().status, Status::Cancelled);
    assert_eq!(ids(run.wait_all(&[]).await), [slow]);
    assert_eq!(ids(run.wait_all(&[slow, quick, stuck]).await), []);
}

#[tokio::test(start_paused = true)]
async fn to_close_a_batch_is_to_cancel_it() {
    let runtime = trio(&play([])).build().unwrap();
    let run = crate::fixtures::ask_all(&runtime, ["go", "hang"]).start().await.unwrap();
    tokio::time::sleep(secs(1)).await;
    run.close();
    let report = run.await;
    assert_eq!(
        (report.output.status, statuses(&report)),
        (Status::Cancelled, vec![Status::Success, Status::Cancelled])
    );
}

#[tokio::test(start_paused = true)]
async fn a_child_that_is_released_stays_in_the_report_and_cannot_be_continued() {
    let run = trio(&play([])).build().unwrap().open().start().await.unwrap();
    let child = run.start_child(Delegation::new("worker", "sleep 1")).await.unwrap();
    assert_eq!(run.release_child(child), Err(Refusal::StillRunning(child)));
    run.wait_all(&[child]).await.unwrap();
    assert_eq!(run.release_child(child), Ok(()));
    assert_eq!(run.continue_child(child, "more", Budget::new()).await.unwrap_err(), Refusal::NoHistory(child));
    run.close();
    assert_eq!(run.await.sessions[0].result, "sleep 1 done");
}

#[tokio::test(start_paused = true)]
async fn only_the_latest_cache_hits_can_still_be_named() {
    let run = trio(&play([])).build().unwrap().open().start().await.unwrap();
    let mut children = Vec::new();
    for _ in 0..1030 {
        children.push(run.start_child(Delegation::new("worker", "go")).await.unwrap());
        assert_eq!(run.wait_all(&[]).await.unwrap().len(), 1);
    }
    let more = |child| run.continue_child(child, "more", Budget::new());
    assert_eq!(more(children[1]).await.unwrap_err(), Refusal::UnknownChild(children[1]));
    run.release_child(children[1028]).unwrap();
    assert_eq!(more(children[1028]).await.unwrap_err(), Refusal::NoHistory(children[1028]));
    for child in [children[0], children[1029]] {
        assert_eq!(more(child).await.unwrap().status, Status::Success);
    }
}

#[tokio::test(start_paused = true)]
async fn a_handle_in_the_data_of_its_own_run_does_not_keep_the_run() {
    struct Data(std::sync::Arc<std::sync::OnceLock<RunHandle>>);
    let (runtime, slot) = (trio(&play([])).build().unwrap(), std::sync::Arc::default());
    let kept = std::sync::Arc::downgrade(&slot);
    let run = ask(&runtime, "worker", "sleep 1").data(Data(slot)).start().await.unwrap();
    kept.upgrade().unwrap().set(run.handle()).unwrap();
    let report = run.await;
    assert_eq!(report.data::<Data>().unwrap().0.get().unwrap().id(), report.run_id);
    drop(report);
    tokio::time::sleep(secs(1)).await;
    assert_eq!(kept.strong_count(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_child_of_call_tool_is_not_reported_as_cancelled_while_it_runs() {
    let run = trio(&play([])).build().unwrap().open().start().await.unwrap();
    let cancel = async {
        tokio::time::sleep(secs(1)).await;
        let child = run.snapshot()[0].id;
        assert_eq!(run.cancel_child(child).await.unwrap_err(), Refusal::UnknownChild(child));
    };
    assert_eq!(tokio::join!(output(&run, to("worker", "sleep 5")), cancel).0["Status"], "success");
}
