//! Tools that delegate.

use depute::testing::ScriptedModel;
use depute::*;
use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::cast::*;
use crate::disk::Disk;

/// Delegates each of its `tasks` to its `posture` at once, and returns their results.
fn panel() -> Tool {
    Tool::with_caller("panel", "", async |it: Value, caller: Caller| {
        let ask =
            |task: &Value| caller.delegate(Delegation::new(it["posture"].as_str().unwrap(), task.as_str().unwrap()));
        let outputs = join_all(it["tasks"].as_array().unwrap().iter().map(ask)).await;
        Ok(Vec::from_iter(outputs.into_iter().map(|it| it.map_or_else(|no| no.to_string(), |it| it.result))).join(", "))
    })
}

fn asking(posture: &str, tasks: &[&str]) -> ScriptedModel {
    play([("mid", vec![ToolCall::new("panel", json!({"posture": posture, "tasks": tasks}))])])
}

#[tokio::test(start_paused = true)]
async fn its_children_are_the_calling_sessions_and_on_its_bill() {
    let model = asking("worker", &["a", "b", "a"]);
    let report = ask(&trio(&model).tool(panel()).build().unwrap(), "mid", "go").await.unwrap();
    assert_eq!(results(&model, "mid"), ["a done, b done, a done"]);
    let (mid, children) = report.sessions.split_first().unwrap();
    assert!(children.len() == 3 && children.iter().all(|child| (child.parent, child.depth) == (Some(mid.id), 2)));
    assert_eq!((report.usage.tokens, report.output.tokens_used), (model.billed(), model.billed()));
}

#[tokio::test(start_paused = true)]
async fn it_passes_the_sessions_authority_depth_and_limits() {
    let one = Budget::new().delegations(1);
    for (posture, depth, budget, sessions, why) in [
        ("lead", 3, Budget::new(), 1, "lead"),
        ("worker", 1, Budget::new(), 1, "depth cap"),
        ("worker", 3, one, 2, "delegations"),
    ] {
        let model = asking(posture, &["a", "b"]);
        let runtime = trio(&model).tool(panel()).max_depth(depth).build().unwrap();
        let report = runtime.delegate(Delegation::new("mid", "go").budget(budget)).await.unwrap();
        assert_eq!(report.sessions.len(), sessions);
        assert_says(&results(&model, "mid")[0], why);
    }
}

#[tokio::test(start_paused = true)]
async fn a_child_has_stopped_before_the_call_that_timed_out_returns() {
    let model = asking("worker", &["hang"]);
    let runtime = trio(&model).tool(panel().timeout(secs(5))).build().unwrap();
    let ((run, mut events), mut names) = (runtime.run("mid", "go").watch().await.unwrap(), Vec::new());
    while let Some(event) = events.next().await {
        names.extend(Some(event.kind.name()).filter(|name| ["delegate.complete", "tool.result"].contains(name)));
    }
    assert_eq!(
        (names, statuses(&run.await)),
        (vec!["delegate.complete", "tool.result"], vec![Status::Success, Status::Cancelled])
    );
}

#[tokio::test(start_paused = true)]
async fn a_resume_repeats_no_child() {
    use Status::{Cancelled, Success};
    for (effect, last, requests) in
        [(Effect::Read, Success, 3), (Effect::Idempotent, Success, 3), (Effect::Write, Cancelled, 2)]
    {
        let (model, disk) = (asking("worker", &["a", "sleep 60"]), Disk::default());
        let runtime = trio(&model).tool(panel().effect(effect)).journal(disk.journal()).build().unwrap();
        let run = runtime.run("mid", "go").start().await.unwrap();
        sleep(secs(1)).await;
        run.suspend();
        let report = runtime.resume(run.await.run_id).await.unwrap();
        assert_eq!((statuses(&report), model.requests_from("worker").len()), (vec![Success, Success, last], requests));
        assert_says(
            &results(&model, "mid")[0],
            if last == Success { "a done, sleep 60 done" } else { "outcome unknown" },
        );
        assert!(disk.journal().read(report.run_id).await.unwrap().unwrap().sessions.iter().all(|it| it.ended));
    }
}

#[tokio::test(start_paused = true)]
async fn it_can_delegate_inside_a_pools_job() {
    let (model, broker) = (asking("worker", &["a", "b"]), crate::broker::Broker::default());
    let mid = Posture::new("mid").pool("gpu").allowed_tools(["panel"]).delegates(["worker"]);
    let machine = || team(&model, [mid.clone(), Posture::new("worker")]).tool(panel()).pools(broker.link());
    let worker = machine().build().unwrap().worker("gpu");
    tokio::spawn(async { worker.run_until(std::future::pending()).await.unwrap() });
    let report = ask(&machine().build().unwrap(), "mid", "go").await.unwrap();
    assert_eq!((statuses(&report), report.usage.tokens), (vec![Status::Success; 3], model.billed()));
    assert_eq!(results(&model, "mid"), ["a done, b done"]);
}
