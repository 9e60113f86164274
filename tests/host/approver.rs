//! The approver has the last word on each call that is not a read.

use depute::*;
use serde_json::json;
use tokio::time::sleep;

use crate::cast::*;
use crate::fixtures::*;

#[tokio::test(start_paused = true)]
async fn an_answer_covers_one_call_and_a_denied_call_is_no_write() {
    let (model, tool) = (play([("worker", vec![pay("yes"), pay("no")])]), writer("pay"));
    let approver = async |call: Approval| if call.arguments["say"] == "yes" { Ok(()) } else { Err("too dear".into()) };
    let runtime = trio(&model).tool(tool.tool()).approver(approver).build().unwrap();
    let report = ask(&runtime, "worker", "go").await.unwrap();
    assert_eq!(results(&model, "worker"), ["written", "error: denied: too dear"]);
    assert_eq!((tool.calls(), report.writes.len(), report.usage.tool_calls), (vec![json!({"say": "yes"})], 1, 1));
}

#[tokio::test(start_paused = true)]
async fn it_is_asked_about_no_read_delegation_or_call_without_authority() {
    let model = play([("lead", vec![to("worker", "go")]), ("worker", vec![call("read"), call("put"), pay("yes")])]);
    let (put, asked) = (writer("put").tool().effect(Effect::Idempotent), Notes::new());
    let runtime = team(&model, [Posture::new("lead"), Posture::new("worker").allowed_tools(["read", "put"])])
        .tools([reader("read").tool(), put, writer("pay").tool()])
        .approver(Obliging(asked.clone()));
    runtime.build().unwrap().run("lead", "go").data(Tenant("acme")).await.unwrap();
    let [Approval { tool, caller, .. }] = &asked.all()[..] else { panic!("{:?}", asked.all()) };
    assert_eq!((&**tool, caller.depth(), caller.data::<Tenant>().unwrap().0), ("put", 1, "acme"));
}

#[tokio::test(start_paused = true)]
async fn a_session_that_waits_for_approval_holds_nothing_and_can_be_cancelled() {
    let (model, tool) = (play([("worker", vec![pay("nothing")])]), writer("pay"));
    let (asked, account) = (Notes::new(), Account::with_tokens(100_000));
    let runtime = trio(&model).tool(tool.tool()).approver(Obliging(asked.clone())).build().unwrap();
    let run = ask(&runtime, "worker", "go").account(&account).start().await.unwrap();
    sleep(secs(1)).await;
    assert_eq!((asked.all().len(), runtime.load().requests, account.balance().tokens_held.get()), (1, 0, 0));

    run.cancel();
    let report = run.await;
    assert_eq!((report.output.status, report.output.elapsed.as_secs()), (Status::Cancelled, 1));
    assert!(tool.calls().is_empty() && report.writes.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_request_names_the_path_of_postures_and_a_deadline_above_ends_its_wait() {
    let model =
        play([("lead", vec![to("mid", "go")]), ("mid", vec![to("worker", "go")]), ("worker", vec![pay("nothing")])]);
    let (tool, asked) = (writer("pay"), Notes::new());
    let runtime = trio(&model).tool(tool.tool()).approver(Obliging(asked.clone())).build().unwrap();
    let budget = Budget::new().timeout(secs(3));
    for run in [runtime.run("lead", "go"), ask(&runtime, "mid", "go")] {
        let report = run.budget(budget).await.unwrap();
        assert_eq!((report.output.status, report.output.elapsed.as_secs()), (Status::Timeout, 3));
    }
    let asked = asked.all();
    assert_eq!(
        asked.iter().map(Approval::path).collect::<Vec<_>>(),
        [&["lead", "mid", "worker"][..], &["mid", "worker"]]
    );
    assert_eq!((&asked[0].arguments, tool.calls().len()), (&json!({"say": "nothing"}), 0));
}
