//! Host data and a model for each run keep tenants apart.

use depute::testing::ScriptedModel;
use depute::*;
use futures_util::StreamExt;
use futures_util::future::join;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::cast::*;
use crate::fixtures::*;

/// Notes the tenant of each call, and tells the model nothing.
fn spy(seen: &Notes<Option<&'static str>>) -> Tool {
    let seen = seen.clone();
    Tool::with_caller("spy", "", move |_: Value, caller: Caller| {
        seen.add(caller.data::<Tenant>().map(|tenant| tenant.0));
        async { Ok(()) }
    })
}

#[tokio::test(start_paused = true)]
async fn a_model_can_neither_replace_host_data_nor_supply_it() {
    let forged = json!({"Tenant": "globex", "data": {"Tenant": "globex"}, "caller": {"data": "globex"}});
    let delegate = json!({"posture": "worker", "task": "go", "context": forged, "data": forged["data"]});
    let model =
        play([("lead", vec![ToolCall::new("delegate", delegate)]), ("worker", vec![ToolCall::new("spy", forged)])]);
    let seen = Notes::new();
    let runtime = trio(&model).tool(spy(&seen)).build().unwrap();
    runtime.run("lead", "go").data(Tenant("acme")).await.unwrap();
    runtime.run("lead", "go").await.unwrap();
    assert_eq!(seen.all(), [Some("acme"), None]);
}

#[tokio::test(start_paused = true)]
async fn host_data_is_in_no_request_event_or_printed_report() {
    let model = play([("lead", vec![to("worker", "go")]), ("worker", vec![call("spy")])]);
    let runtime = trio(&model).tool(spy(&Notes::new())).build().unwrap();
    let (run, events) = runtime.run("lead", "go").data(Tenant("s3cret")).watch().await.unwrap();
    let (report, events) = join(run, events.collect::<Vec<_>>()).await;
    assert_eq!(report.data::<Tenant>().unwrap().0, "s3cret");
    let printed = format!("{:?} {events:?} {report:?} {}", model.requests(), json!([events, report]));
    assert!(printed.contains("spy") && !printed.contains("s3cret"));
}

#[tokio::test(start_paused = true)]
async fn a_run_keeps_one_value_of_each_type() {
    let runtime = trio(&play([])).build().unwrap();
    let report = runtime.run("lead", "go").data(Tenant("old")).data(7_u8).data(Tenant("new")).await.unwrap();
    assert_eq!(
        (report.data::<Tenant>().unwrap().0, report.data::<u8>(), report.data::<u16>()),
        ("new", Some(&7), None)
    );
}

#[tokio::test(start_paused = true)]
async fn a_runs_model_serves_its_whole_tree_and_no_other_run() {
    let model = |name| play([("lead", vec![to("worker", "sleep 1")])]).named(name);
    let (shared, own) = (model("shared"), model("own"));
    let runtime = trio(&shared).build().unwrap();
    let (a, b) = (runtime.run("lead", "a").model(own.clone()).start().await, runtime.run("lead", "b").start().await);
    join(a.unwrap(), b.unwrap()).await;
    for (model, task) in [(own, "a"), (shared, "b")] {
        assert_eq!(model.requests().iter().map(Request::task).collect::<Vec<_>>(), [task, "sleep 1", task]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_role_keeps_its_model_until_the_run_replaces_that_too() {
    let says = |name: &'static str| ScriptedModel::new(move |_| Reply::text(name)).named(name);
    let runtime = Runtime::builder().role("deep", says("shared")).posture(Posture::new("worker").model_role("deep"));
    let runtime = runtime.build().unwrap();
    let run = || ask(&runtime, "worker", "go").model(says("default"));
    assert_eq!(run().await.unwrap().output.result, "shared");
    assert_eq!(run().role("deep", says("own")).await.unwrap().output.result, "own");
}

#[tokio::test(start_paused = true)]
async fn a_429_on_one_runs_model_does_not_pause_another() {
    let limited = ScriptedModel::from_async(async |_| Err(ModelError::RateLimited("429".into(), Some(secs(60)))));
    let runtime = trio(&play([])).build().unwrap();
    let _paused = runtime.run("lead", "go").model(limited.clone().named("limited")).start().await.unwrap();
    sleep(secs(1)).await;
    let output = runtime.run("lead", "go").await.unwrap().output;
    assert_eq!((output.status, output.elapsed.as_secs(), limited.requests().len()), (Status::Success, 0, 1));
}
