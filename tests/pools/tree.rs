//! A remote child is a child like any other.

use std::collections::BTreeMap;

use depute::testing::ScriptedModel;
use depute::*;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::broker::Broker;
use crate::cast::*;
use crate::world::*;

#[tokio::test(start_paused = true)]
async fn a_remote_subtree_comes_back_with_its_output_its_bills_and_its_writes() {
    let (broker, here, pay) = (Broker::default(), leading("go"), writer("pay"));
    let there = play([("far", vec![call("read"), to("helper", "help")]), ("helper", vec![call("pay")])]);
    hire(&broker, &there, pay.tool());
    let report = host(&broker, &here).build().unwrap().run("lead", "start").await.unwrap();

    let output = &outputs(&here, "lead")[0];
    assert_eq!(
        (&output["Status"], &output["Result"], &output["Depth"]),
        (&json!("success"), &json!("go done"), &json!(1))
    );
    assert_eq!((&output["TokensUsed"], &output["ToolCallsUsed"]), (&json!(there.billed()), &json!(2)));
    assert!(here.requests().iter().all(|request| request.posture() == "lead"));
    let lines: Vec<_> = report.sessions.iter().map(|it| (&*it.posture, it.depth, it.usage.requests)).collect();
    assert_eq!(lines, [("lead", 0, 2), ("far", 1, 2), ("helper", 2, 2)]);
    assert_eq!(report.sessions[2].parent, Some(report.sessions[1].id));
    assert_eq!((report.usage.tokens, report.usage.delegations), (here.billed() + there.billed(), 2));
    let writes: Vec<_> = report.writes.iter().map(|write| (write.session, write.outcome)).collect();
    assert_eq!((writes, pay.calls().len()), (vec![(report.sessions[2].id, WriteOutcome::Done)], 1));
}

#[tokio::test(start_paused = true)]
async fn events_come_back_as_they_would_from_a_local_child() {
    async fn story(runtime: Runtime) -> Vec<(String, u32, Option<&'static str>)> {
        let (run, mut events) = runtime.run("lead", "start").watch().await.unwrap();
        let (mut kinds, mut story) = (BTreeMap::new(), Vec::new());
        while let Some(event) = events.next().await {
            kinds.insert(event.sequence, event.kind.name());
            let cause = event.parent_sequence.map(|cause| kinds[&cause]);
            story.push((event.kind.name().to_owned(), event.caller.unwrap().depth(), cause));
        }
        assert_eq!(run.await.output.status, Status::Success);
        story
    }
    let model =
        play([("lead", vec![to("far", "go")]), ("far", vec![to("helper", "x")]), ("helper", vec![call("pay")])]);
    let ([lead, _, helper], broker) = (postures(), Broker::default());
    let near = Posture::new("far").inherit_tools().delegates(["helper"]);
    let local = team(&model, [lead, near, helper]).tool(writer("pay").tool());
    hire(&broker, &model, writer("pay").tool());
    assert_eq!(story(host(&broker, &model).build().unwrap()).await, story(local.build().unwrap()).await);
}

#[tokio::test(start_paused = true)]
async fn a_child_of_another_pool_goes_there_and_one_of_the_same_pool_stays() {
    let postures = || {
        let outer = Posture::new("outer").pool("a").grant_tools(["pay"]).delegates(["same", "inner"]);
        [outer, Posture::new("same").pool("a"), Posture::new("inner").pool("b").allowed_tools(["pay"])]
    };
    let (broker, pay) = (Broker::default(), writer("pay"));
    let (a, b) = (play([("outer", vec![to("same", "x"), to("inner", "y")])]), play([("inner", vec![call("pay")])]));
    employ(team(&a, postures()).pools(broker.link()).build().unwrap().worker("a").max_jobs(1));
    employ(team(&b, postures()).tool(pay.tool()).pools(broker.link()).build().unwrap().worker("b"));
    let runtime = team(&play([]), postures()).pools(broker.link()).build().unwrap();
    let report = ask(&runtime, "outer", "go").await.unwrap();
    assert_eq!(statuses(&report), [Status::Success; 3]);
    assert_eq!((a.requests().len(), b.requests().len(), pay.calls().len()), (3, 2, 1));
    assert_eq!((report.usage.tokens, report.usage.estimated_tokens), (a.billed() + b.billed(), 0.into()));
    assert_eq!(report.writes[0].outcome, WriteOutcome::Done);
}

#[tokio::test(start_paused = true)]
async fn a_worker_runs_no_more_jobs_than_its_limit_and_a_busy_pool_is_waited_for() {
    let (broker, there, start) = (Broker::default(), play([]), Instant::now());
    for _ in 0..2 {
        employ(machine(&broker.link(), &there, writer("pay").tool()).build().unwrap().worker("gpu").max_jobs(2));
    }
    let runtime = host(&broker, &play([])).build().unwrap();
    let report = runtime.delegate_all((0..12).map(|_| Delegation::new("far", "sleep 40"))).await.unwrap();
    assert_eq!((report.output.status, there.requests().len(), start.elapsed().as_secs()), (Status::Success, 12, 120));
}

#[tokio::test(start_paused = true)]
async fn a_drained_worker_finishes_its_jobs_and_takes_no_more() {
    let (broker, there) = (Broker::default(), play([]));
    let worker = machine(&broker.link(), &there, writer("pay").tool()).build().unwrap().worker("gpu").max_jobs(1);
    let runtime = host(&broker, &play([])).build().unwrap();
    let run = runtime.delegate_all([Delegation::new("far", "sleep 30"), Delegation::new("far", "sleep 31")]);
    let (start, run) = (Instant::now(), run.start().await.unwrap());
    worker.run_until(sleep(secs(1))).await.unwrap();
    assert_eq!((start.elapsed().as_secs(), there.requests().len()), (30, 1));
    assert_eq!(statuses(&run.await), [Status::Success, Status::Error]);
}

#[tokio::test(start_paused = true)]
async fn a_remote_child_is_continued_with_its_history() {
    let (broker, there) = (Broker::default(), play([]));
    hire(&broker, &there, writer("pay").tool());
    let run = host(&broker, &play([])).build().unwrap().open().start().await.unwrap();
    let child = run.start_child(Delegation::new("far", "first")).await.unwrap();
    run.wait_all(&[]).await.unwrap();
    assert_eq!(run.continue_child(child, "second", Budget::new()).await.unwrap().status, Status::Success);
    assert_says(&format!("{:?}", there.requests()[1].messages()), "first done");
}

#[tokio::test(start_paused = true)]
async fn a_worker_readies_a_job_from_the_hosts_note_and_no_other_data_travels() {
    struct Tenant(String);
    let broker = Broker::default();
    let pay = Tool::with_caller("pay", "", |_: Value, caller: Caller| async move {
        Ok(format!("{} {}", caller.data::<Tenant>().unwrap().0, caller.run()))
    });
    let there: ScriptedModel = play([("far", vec![call("pay")])]);
    let worker = machine(&broker.link(), &there, pay).build().unwrap().worker("gpu");
    employ(worker.prepare(async |note, run| Ok(run.data(Tenant(note.as_str().ok_or("no tenant")?.to_owned())))));
    let runtime = host(&broker, &play([])).build().unwrap();

    let report = ask(&runtime, "far", "go").tell_workers(json!("acme")).data(Tenant("sk-1".to_owned())).await.unwrap();
    assert_eq!(results(&there, "far"), [format!("acme {}", report.run_id)]);
    assert!(!broker.traffic().contains("sk-1"));
    assert_says(&ask(&runtime, "far", "go").await.unwrap().output.error, "refused the job: no tenant");
}

#[tokio::test(start_paused = true)]
async fn pools_that_delegate_to_each_other_finish_with_one_job_at_a_time() {
    let postures = || {
        let (top, mid) =
            (Posture::new("top").pool("a").delegates(["mid"]), Posture::new("mid").pool("b").delegates(["leaf"]));
        [top, mid, Posture::new("leaf").pool("a")]
    };
    let (broker, model) = (Broker::default(), play([("top", vec![to("mid", "x")]), ("mid", vec![to("leaf", "y")])]));
    let runtime = || team(&model, postures()).pools(broker.link()).build().unwrap();
    ["a", "b"].into_iter().for_each(|pool| employ(runtime().worker(pool).max_jobs(1)));
    assert_eq!(statuses(&ask(&runtime(), "top", "go").await.unwrap()), [Status::Success; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_shows_the_call_that_a_remote_child_still_waits_for() {
    let (broker, there) = (Broker::default(), play([("far", vec![call("pay"), call("read"), to("helper", "hang")])]));
    hire(&broker, &there, slow("pay", 5));
    let run = ask(&host(&broker, &play([])).build().unwrap(), "far", "go").start().await.unwrap();
    for activity in [Activity::Calling("pay".into()), Activity::Delegating] {
        tokio::time::sleep(secs(3)).await;
        assert_eq!(run.snapshot()[0].activity, activity);
    }
}

#[tokio::test(start_paused = true)]
async fn a_tool_is_unknown_again_once_no_posture_of_a_pool_names_it() {
    let runtime = host(&Broker::default(), &play([])).build().unwrap();
    let granting = || Posture::new("granting").grant_tools(["pay"]);
    runtime.register_posture(granting()).unwrap();
    assert!(runtime.remove_posture("granting") && runtime.remove_posture("far"));
    assert_says(&runtime.register_posture(granting()).unwrap_err().to_string(), "pay");
}
