//! Calls whose result comes from outside.

use depute::inbox::{Decision, InboxError, ItemKind};
use depute::testing::RecordedTool;
use depute::*;
use serde_json::{Value, json};

use crate::cast::*;
use crate::world::*;

#[tokio::test(start_paused = true)]
async fn a_question_waits_and_its_answer_is_the_calls_result() {
    let question = ToolCall::new("ask_user", json!({"question": "Which order?"}));
    let desk = Desk::of(play([("asker", vec![question, to("worker", "w")])]));
    let asker = Posture::new("asker").allowed_tools(["ask_user"]).delegates(["worker"]);
    let runtime = desk.builder().posture(asker).pause_on([ItemKind::Question]).build().unwrap();
    let item = only_item(&runtime.run("asker", "go").await.unwrap());
    assert_eq!((item.kind, item.question.as_deref()), (ItemKind::Question, Some("Which order?")));
    assert!(matches!(desk.journal.answer(item.id, Decision::Approve, "").await, Err(InboxError::Invalid(_))));

    desk.answer(&item, Decision::Reply("Order 9".to_owned())).await;
    assert_eq!(runtime.resume(item.run_id).await.unwrap().output.status, Status::Success);
    assert_eq!(results(&desk.model, "asker")[0], "Order 9");
}

#[tokio::test(start_paused = true)]
async fn only_a_posture_that_names_it_is_offered_ask_user() {
    let desk = Desk::of(play([]));
    desk.pausing(ItemKind::Question).run("worker", "go").await.unwrap();
    assert_eq!(offered(&desk.model, "worker"), ["delegate", "refund"]);
}

/// A write that gives the bank the id to call back with.
fn transfer() -> RecordedTool {
    RecordedTool::wrap(Tool::with_caller("transfer", "", async |_: Value, caller: Caller| {
        Err::<String, _>(ToolError::pending(caller.item_id().unwrap()))
    }))
}

#[tokio::test(start_paused = true)]
async fn a_tool_whose_result_comes_later_runs_once_and_is_pending_meanwhile() {
    let (desk, transfer) = (Desk::of(play([("worker", vec![call("transfer")])])), transfer());
    let runtime = desk.builder().tool(transfer.tool()).build().unwrap();
    let item = only_item(&runtime.run("worker", "go").await.unwrap());
    assert_eq!(item.question, Some(item.id.to_string()));
    let stored = desk.journal.read(item.run_id).await.unwrap().unwrap();
    assert_eq!((stored.interrupted.len(), stored.sessions[0].pending.len()), (0, 1));
    assert_eq!(only_item(&runtime.resume(item.run_id).await.unwrap()), item);

    desk.answer(&item, Decision::Reply("booked".to_owned())).await;
    let report = runtime.resume(item.run_id).await.unwrap();
    assert_eq!((results(&desk.model, "worker"), transfer.calls().len()), (vec!["booked".to_owned()], 1));
    assert_eq!(Vec::from_iter(report.writes.iter().map(|it| it.outcome)), [WriteOutcome::Done]);
}

#[tokio::test(start_paused = true)]
async fn one_call_can_wait_for_its_approval_and_then_for_its_result() {
    let (desk, transfer) = (Desk::of(play([("worker", vec![call("transfer")])])), transfer());
    let runtime = desk.builder().tool(transfer.tool()).pause_on([ItemKind::Approval]).build().unwrap();
    let mut report = runtime.run("worker", "go").await.unwrap();
    for decision in [Decision::Approve, Decision::Reply("booked".to_owned())] {
        desk.answer(&only_item(&report), decision).await;
        report = runtime.resume(report.run_id).await.unwrap();
    }
    assert_eq!((results(&desk.model, "worker"), transfer.calls().len()), (vec!["booked".to_owned()], 1));
}

#[tokio::test(start_paused = true)]
async fn with_no_journal_a_pending_result_is_an_error() {
    let model = play([("worker", vec![call("transfer")])]);
    let report = trio(&model).tool(transfer().tool()).build().unwrap().run("worker", "go").await.unwrap();
    assert_eq!(report.output.status, Status::Success);
    assert_says(&results(&model, "worker")[0], "cannot");
}
