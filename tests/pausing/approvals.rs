//! Calls that wait for leave to run.

use std::sync::Arc;
use std::time::Duration;

use depute::inbox::{Decision, InboxError, ItemKind};
use depute::journal::RunState;
use depute::*;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::cast::*;
use crate::world::*;

#[tokio::test(start_paused = true)]
async fn a_grandchilds_call_waits_in_the_journal_and_runs_once_in_another_runtime() {
    let desk = Desk::new();
    let item = desk.until_approval().await;
    assert_eq!(
        (item.kind, &*item.posture, &item.arguments),
        (ItemKind::Approval, "worker", &Some(json!({"order": 7})))
    );
    assert_eq!((desk.items().await, desk.state(item.run_id).await), (vec![item.clone()], RunState::Waiting));

    // To resume it with no answer asks nothing again.
    assert_eq!(only_item(&desk.resume(&item).await), item);
    assert_eq!((desk.model.requests().len(), desk.refunded()), (3, vec![]));

    desk.answer(&item, Decision::Approve).await;
    let report = desk.resume(&item).await;
    assert_eq!((statuses(&report), desk.refunded()), (vec![Status::Success; 3], vec![7]));
    assert_eq!((desk.model.requests().len(), report.usage.requests, desk.items().await), (6, 6, vec![]));
    let (answered, answer) = desk.journal.read(item.run_id).await.unwrap().unwrap().answers.pop().unwrap();
    assert_eq!((answered.id, &*answer.by), (item.id, "the manager"));
    assert!(answer.time() >= item.created());
}

#[tokio::test(start_paused = true)]
async fn a_denied_call_never_runs_and_the_model_reads_why() {
    let desk = Desk::new();
    let item = desk.until_approval().await;
    desk.answer(&item, Decision::Deny("it was paid back in March".to_owned())).await;
    let report = desk.resume(&item).await;
    assert_eq!((report.output.status, report.writes.len(), desk.refunded()), (Status::Success, 0, vec![]));
    assert_says(&results(&desk.model, "worker")[0], "it was paid back in March");
}

#[tokio::test(start_paused = true)]
async fn edited_arguments_are_what_runs_and_the_model_and_the_report_say_so() {
    let desk = Desk::new();
    let item = desk.until_approval().await;
    desk.answer(&item, Decision::ApproveWith(json!({"order": 9}))).await;
    let report = desk.resume(&item).await;
    assert_eq!((desk.refunded(), &*report.writes[0].arguments), (vec![9], r#"{"order":9}"#));
    assert_says(&results(&desk.model, "worker")[0], r#"{"order":9}"#);
}

struct NotNine;

impl Hook for NotNine {
    async fn before_call(&self, _: &Caller, call: &mut ToolCall) -> Result<(), Veto> {
        if call.arguments.contains('9') { Err("order 9 is frozen".into()) } else { Ok(()) }
    }
}

#[tokio::test(start_paused = true)]
async fn edited_arguments_pass_the_hooks_and_the_approver_again() {
    let no_edits = |it: Approval| async move { if it.is_edit { Err("order 9 is frozen".into()) } else { it.defer() } };
    for is_hook in [true, false] {
        let desk = Desk::new();
        let item = desk.until_approval().await;
        desk.answer(&item, Decision::ApproveWith(json!({"order": 9}))).await;
        let runtime = desk.builder().pause_on([ItemKind::Approval]);
        let runtime = if is_hook { runtime.hook(NotNine) } else { runtime.approver(no_edits) };
        runtime.build().unwrap().resume(item.run_id).await.unwrap();
        assert!(desk.refunded().is_empty());
        assert_says(&results(&desk.model, "worker")[0], "order 9 is frozen");
    }
}

#[tokio::test(start_paused = true)]
async fn a_denial_holds_in_a_runtime_that_asks_for_no_approvals() {
    let desk = Desk::new();
    let item = desk.until_approval().await;
    let lax = desk.builder().build().unwrap();
    assert_eq!(only_item(&lax.resume(item.run_id).await.unwrap()), item);
    desk.answer(&item, Decision::Deny(String::new())).await;
    assert_eq!((lax.resume(item.run_id).await.unwrap().output.status, desk.refunded()), (Status::Success, vec![]));
}

#[tokio::test(start_paused = true)]
async fn an_approver_allows_edits_or_defers_each_call_of_a_turn() {
    let desk = Desk::of(play([("worker", vec![refund(1), refund(2), refund(300)])]));
    let approver = |it: Approval| async move {
        match it.arguments["order"].as_u64().unwrap() {
            2 => it.edit(json!({"order": 20})),
            100.. => it.defer(),
            _ => Ok(()),
        }
    };
    let runtime = desk.builder().approver(approver).build().unwrap();
    let item = only_item(&ask(&runtime, "worker", "go").await.unwrap());
    assert_eq!(desk.refunded(), [1, 20]);
    desk.answer(&item, Decision::Approve).await;
    assert_eq!(runtime.resume(item.run_id).await.unwrap().writes.len(), 3);
    assert_eq!(desk.refunded(), [1, 20, 300]);
}

#[tokio::test(start_paused = true)]
async fn of_two_answers_one_counts_and_the_other_is_told_which() {
    let desk = Desk::new();
    let item = desk.until_approval().await;
    let answer = |decision, by| desk.journal.answer(item.id, decision, by);
    let (first, second) =
        tokio::join!(answer(Decision::Deny("no".to_owned()), "legal"), answer(Decision::Approve, "sales"));
    assert!(first.is_ok() && matches!(&second, Err(InboxError::Answered(it)) if it.by == "legal"), "{second:?}");
    desk.resume(&item).await;
    assert!(desk.refunded().is_empty());
    assert!(matches!(answer(Decision::Approve, "sales").await, Err(InboxError::Answered(_))));
}

#[tokio::test(start_paused = true)]
async fn an_answer_of_the_wrong_shape_leaves_the_item_open() {
    let desk = Desk::new();
    let item = desk.until_approval().await;
    for decision in
        [Decision::Reply("yes".to_owned()), Decision::ApproveWith(json!([9])), Decision::Deny("x".repeat(2 << 20))]
    {
        assert!(matches!(desk.journal.answer(item.id, decision, "").await, Err(InboxError::Invalid(_))));
    }
    let unknown = "0123456789abcdef".parse().unwrap();
    assert_eq!(desk.journal.answer(unknown, Decision::Approve, "").await, Err(InboxError::NoSuchItem(unknown)));
    assert_eq!(desk.items().await, [item]);
}

#[tokio::test(start_paused = true)]
async fn siblings_items_are_answered_one_at_a_time_in_any_order() {
    let model = testing::ScriptedModel::new(|request| match (request.posture(), request.turn()) {
        ("lead", 0) => Reply::calls(["1", "2", "3"].map(|order| to("worker", order))),
        ("worker", 0) => Reply::calls([refund(request.task().parse().unwrap())]),
        _ => Reply::text("done"),
    });
    let desk = Desk::of(model);
    let mut report = desk.pausing(ItemKind::Approval).run("lead", "go").await.unwrap();
    for order in [2, 3, 1] {
        let item = report.waiting.iter().find(|it| it.arguments == Some(json!({"order": order}))).unwrap().clone();
        desk.answer(&item, Decision::Approve).await;
        report = desk.resume(&item).await;
    }
    assert_eq!((report.output.status, desk.refunded(), report.usage.requests), (Status::Success, vec![2, 3, 1], 8));
}

/// A `lead` whose `worker` refunds, while its `mid` takes a minute over a write that needs no approval.
fn busy_desk() -> (Desk, RuntimeBuilder) {
    let parts =
        [("lead", vec![to("worker", "w"), to("mid", "m")]), ("worker", vec![refund(7)]), ("mid", vec![call("ship")])];
    let desk = Desk::of(play(parts));
    let approver = |it: Approval| async move { if &*it.tool == "ship" { Ok(()) } else { it.defer() } };
    let runtime = desk.builder().tool(slow("ship", 60)).approver(approver);
    (desk, runtime)
}

#[tokio::test(start_paused = true)]
async fn a_siblings_write_ends_before_the_run_waits() {
    let (_desk, runtime) = busy_desk();
    let report = runtime.build().unwrap().run("lead", "go").await.unwrap();
    only_item(&report);
    assert_eq!(Vec::from_iter(report.writes.iter().map(|it| (&*it.tool, it.outcome))), [("ship", WriteOutcome::Done)]);
    assert_eq!(report.sessions.iter().find(|it| &*it.posture == "mid").unwrap().status, Status::Success);
}

#[tokio::test(start_paused = true)]
async fn a_live_run_tells_of_its_item_once_and_hears_the_answer_within_two_seconds() {
    let ((desk, runtime), told) = (busy_desk(), Arc::new(Mutex::new(Vec::new())));
    let list = told.clone();
    let runtime = runtime.on_inbox_item(move |item| {
        list.lock().push(item);
        async {}
    });
    let (run, mut events) = runtime.build().unwrap().run("lead", "go").watch().await.unwrap();
    let item = desk.next_item().await;
    desk.answer(&item, Decision::Approve).await;
    let (answered, mut names) = (Instant::now(), Vec::new());
    while let Some(event) = events.next().await {
        if event.kind.name().starts_with("inbox") {
            names.push(event.kind.name());
            assert!(answered.elapsed() < secs(2));
        }
    }
    assert_eq!((run.await.output.status, desk.refunded()), (Status::Success, vec![7]));
    assert_eq!((names, told.lock().clone()), (vec!["inbox.item", "inbox.answer"], vec![item]));
}

#[tokio::test(start_paused = true)]
async fn an_item_that_has_expired_counts_as_denied() {
    let desk = Desk::new();
    let runtime = desk.builder().pause_on([ItemKind::Approval]).item_expiry(Duration::from_millis(1)).build().unwrap();
    let run = runtime.run("lead", "go").start().await.unwrap();
    let mut report = run.await;
    // Expiry is by the calendar, which a paused clock does not move.
    std::thread::sleep(Duration::from_millis(2));
    if report.resumable {
        assert_eq!((desk.items().await, desk.state(report.run_id).await), (vec![], RunState::Interrupted));
        let late = desk.journal.answer(report.waiting[0].id, Decision::Approve, "").await;
        assert!(matches!(late, Err(InboxError::Answered(it)) if it.by == "expiry"));
        report = runtime.resume(report.run_id).await.unwrap();
    }
    assert_eq!((report.output.status, desk.refunded()), (Status::Success, vec![]));
    assert_says(&results(&desk.model, "worker")[0], "nobody answered in time");
}

struct AddsKey;

impl Hook for AddsKey {
    async fn before_call(&self, _: &Caller, call: &mut ToolCall) -> Result<(), Veto> {
        let mut arguments: Value = call.arguments.parse().unwrap();
        if call.name == "refund" {
            arguments["key"] = "sk-secret".into();
        }
        call.arguments = arguments.to_string();
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn what_a_hook_adds_reaches_the_tool_and_not_the_journal() {
    let disk = crate::disk::Disk::default();
    let desk = Desk { journal: disk.journal(), ..Desk::new() };
    let runtime = desk.builder().pause_on([ItemKind::Approval]).hook(AddsKey).build().unwrap();
    let item = only_item(&runtime.run("lead", "go").await.unwrap());
    desk.answer(&item, Decision::ApproveWith(json!({"order": 9}))).await;
    runtime.resume(item.run_id).await.unwrap();
    assert_eq!(desk.refund.calls(), [json!({"order": 9, "key": "sk-secret"})]);
    assert!(!format!("{item:?}{:?}", disk.records()).contains("sk-secret"));
}

#[tokio::test(start_paused = true)]
async fn with_no_inbox_pausing_is_an_error_and_a_deferred_call_is_denied() {
    let desk = Desk::new();
    let bare = || trio(&desk.model).tool(desk.refund.tool());
    for runtime in [bare(), bare().journal(crate::disk::Disk::without_blobs().journal())] {
        let why = match runtime.pause_on([ItemKind::Approval]).build() {
            Ok(runtime) => runtime.run("lead", "go").await.unwrap_err().to_string(),
            Err(error) => error.to_string(),
        };
        assert!(why.contains("journal") || why.contains("keeps an inbox"), "{why}");
    }
    assert!(desk.model.requests().is_empty());
    let report =
        bare().approver(|it: Approval| async move { it.defer() }).build().unwrap().run("lead", "go").await.unwrap();
    assert_eq!((report.output.status, desk.refunded()), (Status::Success, vec![]));
}
