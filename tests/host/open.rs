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
