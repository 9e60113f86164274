//! Items that a pool's job raises.

use depute::inbox::{Decision, ItemKind, UserMessage};
use depute::journal::RunState;
use depute::testing::RecordedTool;
use depute::*;
use serde_json::{Value, json};

use crate::broker::Broker;
use crate::cast::*;
use crate::world::*;

/// Starts a worker, and returns a host that pauses for `kind`. Its `far` runs on the worker, with a `helper`.
fn host(desk: &Desk, kind: ItemKind) -> Runtime {
    let far = Posture::new("far").pool("gpu").allowed_tools(["refund"]).delegates(["helper"]).max_output_tokens(256);
    let postures = [
        Posture::new("lead").max_output_tokens(256),
        far,
        Posture::new("helper").inherit_tools().max_output_tokens(256),
    ];
    let broker = Broker::default();
    let machine = || team(&desk.model, postures.clone()).pools(broker.link());
    let worker = machine().tool(desk.refund.tool()).build().unwrap().worker("gpu");
    tokio::spawn(async { worker.run_until(std::future::pending()).await.unwrap() });
    machine().journal(desk.journal.clone()).pause_on([kind]).build().unwrap()
}

fn desk() -> Desk {
    Desk::of(play([("lead", vec![to("far", "f")]), ("far", vec![to("helper", "h")]), ("helper", vec![refund(7)])]))
}

#[tokio::test(start_paused = true)]
async fn an_approval_inside_a_job_outlives_its_worker_and_no_request_is_made_twice() {
    let no = Decision::Deny("no".to_owned());
    for (decision, refunded) in
        [(Decision::Approve, vec![7]), (Decision::ApproveWith(json!({"order": 9})), vec![9]), (no, vec![])]
    {
        let desk = desk();
        let item = only_item(&host(&desk, ItemKind::Approval).run("lead", "go").await.unwrap());
        assert_eq!((&*item.posture, desk.state(item.run_id).await), ("helper", RunState::Waiting));
        assert_eq!(only_item(&host(&desk, ItemKind::Approval).resume(item.run_id).await.unwrap()), item);

        desk.answer(&item, decision).await;
        let report = host(&desk, ItemKind::Approval).resume(item.run_id).await.unwrap();
        assert_eq!((statuses(&report), report.writes.len()), (vec![Status::Success; 3], refunded.len()));
        assert_eq!((desk.refunded(), desk.model.requests().len(), report.usage.requests), (refunded, 6, 6));
    }
}

#[tokio::test(start_paused = true)]
async fn a_correction_reaches_a_session_of_a_job_that_waits() {
    let desk = desk();
    let item = only_item(&host(&desk, ItemKind::Approval).run("lead", "go").await.unwrap());
    desk.journal.send(item.run_id, UserMessage::new("no refund").to(item.session).withdrawing_calls()).await.unwrap();
    let report = host(&desk, ItemKind::Approval).resume(item.run_id).await.unwrap();
    assert_eq!((statuses(&report), desk.refunded()), (vec![Status::Success; 3], vec![]));
    assert_eq!(heard(&desk.model, "helper"), ["h", "no refund"]);
}

#[tokio::test(start_paused = true)]
async fn a_workers_tool_can_leave_its_result_for_later() {
    let later = Tool::new("refund", "", async |_: Value| Err::<String, _>(ToolError::pending("the bank will call")));
    let desk = Desk { refund: RecordedTool::wrap(later), ..desk() };
    let item = only_item(&host(&desk, ItemKind::Question).run("lead", "go").await.unwrap());
    desk.answer(&item, Decision::Reply("booked".to_owned())).await;
    host(&desk, ItemKind::Question).resume(item.run_id).await.unwrap();
    assert_eq!((results(&desk.model, "helper"), desk.refunded()), (vec!["booked".to_owned()], vec![7]));
}

#[tokio::test(start_paused = true)]
async fn a_job_waits_for_the_runs_budget() {
    let model = testing::ScriptedModel::new(|request| {
        let reply = match (request.posture(), request.turn()) {
            ("lead", 0) => Reply::calls([to("far", "f")]),
            ("far", turn @ ..20) => Reply::calls([refund(turn.into())]),
            _ => Reply::text("done"),
        };
        reply.usage(TokenUsage::new(10, 250))
    });
    let desk = Desk::of(model);
    let item = only_item(&host(&desk, ItemKind::Budget).run("lead", "go").budget(tokens(4000)).await.unwrap());
    assert!((1..20).contains(&desk.refunded().len()));
    let report = host(&desk, ItemKind::Budget).resume(item.run_id).raise(tokens(100_000)).await.unwrap();
    assert_eq!((statuses(&report), desk.refunded()), (vec![Status::Success; 2], Vec::from_iter(0..20)));
    assert_eq!(desk.model.requests().len(), 23);
}
