//! Runs that wait for money or for a provider.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use depute::inbox::{Decision, ItemKind};
use depute::journal::{Journal, RunState, Sqlite};
use depute::testing::ScriptedModel;
use depute::*;

use crate::cast::*;
use crate::world::*;

/// A `lead` with three workers, each of which asks five times. Every request is billed 1,000 tokens.
fn desk() -> Desk {
    Desk::of(ScriptedModel::new(|request| {
        let reply = match (request.posture(), request.turn()) {
            _ if request.purpose() != Purpose::Turn => Reply::text("so far"),
            ("lead", 0) => Reply::calls(["a", "b", "c"].map(|task| to("worker", task))),
            ("worker", turn @ ..4) => Reply::calls([refund(turn.into())]),
            _ => Reply::text("done"),
        };
        reply.usage(TokenUsage::new(10, 990))
    }))
}

fn runtime(desk: &Desk) -> Runtime {
    desk.builder().max_output_tokens(1000).pause_on([ItemKind::Budget]).build().unwrap()
}

#[track_caller]
fn assert_whole(desk: &Desk, report: &Report) {
    assert_eq!((statuses(report), desk.refunded().len()), (vec![Status::Success; 4], 12), "{:?}", report.output);
    // Before each pause, one reply may be cut by what was left.
    let (requests, tokens) = (desk.model.requests(), report.usage.tokens.get());
    assert_eq!(requests.iter().filter(|request| request.max_output_tokens().get() >= 990).count(), 17);
    assert!(requests.len() <= 19 && (17_000..19_000).contains(&tokens));
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_given_more_does_the_same_work_as_one_that_had_enough() {
    let steps = |limit: fn(u64) -> Budget, totals: [u64; 3]| totals.map(limit);
    for [first, second, third] in [
        steps(tokens, [7000, 12_000, 50_000]),
        steps(|calls| Budget::new().tool_calls(calls), [4, 9, 100]),
        steps(|children| Budget::new().delegations(children), [1, 2, 3]),
    ] {
        let (desk, mut ids) = (desk(), Vec::new());
        let mut report = runtime(&desk).run("lead", "go").budget(first).await.unwrap();
        for (limit, more) in [(first, second), (second, third)] {
            let item = only_item(&report);
            assert_eq!((item.kind, desk.state(item.run_id).await), (ItemKind::Budget, RunState::Waiting));
            assert!(limit.tokens.is_none_or(|limit| report.usage.tokens <= limit));
            ids.push(item.id);
            assert_eq!(desk.items().await, [item]);
            report = runtime(&desk).resume(report.run_id).raise(more).await.unwrap();
        }
        assert_whole(&desk, &report);
        assert!(ids[0] != ids[1] && desk.items().await.is_empty());
        let stored = desk.journal.read(report.run_id).await.unwrap().unwrap().budget;
        assert_eq!(stored, third.or(stored));
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_told_to_finish_answers_with_what_it_has_within_its_limit() {
    let desk = desk();
    let item = only_item(&runtime(&desk).run("lead", "go").budget(tokens(9000)).await.unwrap());
    desk.answer(&item, Decision::Deny(String::new())).await;
    let report = runtime(&desk).resume(item.run_id).await.unwrap();
    assert!(!report.resumable && report.usage.tokens.get() <= 9000 && !report.output.result.is_empty(), "{report:#?}");
    assert!(statuses(&report).contains(&Status::Partial));
}

#[tokio::test(start_paused = true)]
async fn a_childs_own_limit_ends_it_and_pauses_nothing() {
    let desk = desk();
    let thrifty = Posture::new("worker").inherit_tools().max_budget(tokens(3000));
    let runtime = team(&desk.model, [Posture::new("lead"), thrifty]).tool(desk.refund.tool()).max_output_tokens(1000);
    let runtime = runtime.journal(desk.journal.clone()).pause_on([ItemKind::Budget]).build().unwrap();
    let report = runtime.run("lead", "go").await.unwrap();
    assert_eq!(statuses(&report), [Status::Success, Status::Partial, Status::Partial, Status::Partial]);
}

#[tokio::test]
async fn a_top_up_of_its_stored_account_wakes_a_run() {
    let folder = tempfile::tempdir().unwrap();
    let desk = Desk { journal: Journal::new(Sqlite::open(folder.path().join("journal.db")).unwrap()), ..desk() };
    desk.journal.top_up_tokens("acme", 7000).await.unwrap();
    let item = only_item(&runtime(&desk).run("lead", "go").stored_account("acme").await.unwrap());
    assert_eq!(item.account.as_deref(), Some("acme"));
    assert_eq!(desk.journal.balance("acme").await.unwrap().tokens_held.get(), 0);

    desk.journal.top_up_tokens("globex", 50_000).await.unwrap();
    assert_eq!(desk.state(item.run_id).await, RunState::Waiting);
    desk.journal.top_up_tokens("acme", 50_000).await.unwrap();
    assert_eq!(desk.state(item.run_id).await, RunState::Interrupted);
    let report = runtime(&desk).resume(item.run_id).await.unwrap();
    assert_whole(&desk, &report);
    assert_eq!(desk.journal.balance("acme").await.unwrap().tokens_spent, report.usage.tokens);
}

#[tokio::test(start_paused = true)]
async fn a_run_waits_for_an_account_in_memory_too() {
    let (desk, account) = (desk(), Account::with_tokens(7000));
    let item = only_item(&runtime(&desk).run("lead", "go").account(&account).await.unwrap());
    account.top_up_tokens(50_000);
    assert_whole(&desk, &runtime(&desk).resume(item.run_id).account(&account).await.unwrap());
}

fn desk_in_an_outage() -> (Desk, Arc<AtomicBool>) {
    let is_back = Arc::new(AtomicBool::new(false));
    let flag = is_back.clone();
    let model = ScriptedModel::from_async(move |request| {
        std::future::ready(match (request.posture(), request.turn()) {
            ("lead", 0) => Ok(Reply::calls(["a", "b", "c"].map(|task| to("worker", task)))),
            ("worker", _) if !flag.load(SeqCst) => Err(ModelError::Unavailable("503".to_owned())),
            _ => Ok(Reply::text("done")),
        })
    });
    (Desk::of(model), is_back)
}

#[tokio::test(start_paused = true)]
async fn an_outage_is_one_item_and_a_resume_goes_on_from_it() {
    let (desk, is_back) = desk_in_an_outage();
    let first = only_item(&desk.pausing(ItemKind::Outage).run("lead", "go").await.unwrap());
    assert_says(first.reason.as_deref().unwrap(), "503");
    let second = only_item(&desk.resume(&first).await);
    assert_eq!(desk.items().await, [second]);
    is_back.store(true, SeqCst);
    let report = desk.resume(&first).await;
    assert_eq!((statuses(&report), desk.model.requests_from("lead").len()), (vec![Status::Success; 4], 2));
}

#[tokio::test(start_paused = true)]
async fn an_outage_that_is_denied_fails_its_sessions() {
    let (desk, _) = desk_in_an_outage();
    let item = only_item(&desk.pausing(ItemKind::Outage).run("lead", "go").await.unwrap());
    desk.answer(&item, Decision::Deny(String::new())).await;
    assert_eq!(statuses(&desk.resume(&item).await), [Status::Success, Status::Error, Status::Error, Status::Error]);
}

#[tokio::test(start_paused = true)]
async fn a_raise_above_the_roots_max_budget_is_refused() {
    let desk = desk();
    let capped = Posture::new("capped").delegates(["worker"]).inherit_tools().max_budget(tokens(100));
    let runtime = desk.builder().posture(capped).pause_on([ItemKind::Budget]).build().unwrap();
    let item = only_item(&runtime.run("capped", "go").await.unwrap());
    assert_says(&runtime.resume(item.run_id).raise(tokens(101)).await.unwrap_err().to_string(), "max_budget");
    assert_eq!(desk.items().await, [item]);
}

#[tokio::test(start_paused = true)]
async fn a_closing_answer_waits_out_an_outage() {
    let is_back = Arc::new(AtomicBool::new(false));
    let flag = is_back.clone();
    let desk = Desk::of(ScriptedModel::from_async(move |request| {
        std::future::ready(match request.purpose() {
            Purpose::Turn => Ok(Reply::calls([refund(7)])),
            _ if flag.load(SeqCst) => Ok(Reply::text("so far")),
            _ => Err(ModelError::Unavailable("503".to_owned())),
        })
    }));
    let run = desk.pausing(ItemKind::Outage).run("worker", "go").budget(Budget::new().turns(2));
    let item = only_item(&run.await.unwrap());
    is_back.store(true, SeqCst);
    assert_says(&desk.resume(&item).await.output.result, "so far");
}
