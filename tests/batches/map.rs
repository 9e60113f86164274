//! `Runtime::map`, on a paused clock.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use depute::inbox::{Decision, ItemKind};
use depute::journal::{Journal, Query, RunState};
use depute::testing::ScriptedModel;
use depute::*;
use futures_util::{StreamExt, stream};
use serde_json::json;
use tokio::time::sleep;

use crate::broker::Broker;
use crate::cast::*;
use crate::disk::Disk;

fn runtime(model: &ScriptedModel, journal: &Journal) -> Runtime {
    trio(model).journal(journal.clone()).build().unwrap()
}

fn map_of(runtime: &Runtime, tasks: impl IntoIterator<Item = impl ToString>) -> MapBuilder {
    let items =
        tasks.into_iter().enumerate().map(|(i, task)| (format!("k{i}"), Delegation::new("worker", task.to_string())));
    runtime.map(stream::iter(Vec::from_iter(items))).id(RunId::from_key("batch"))
}

/// The indexes of its results, in order, and its report.
async fn all(map: MapBuilder) -> (Vec<u64>, Report) {
    let mut map = map.start().await.unwrap();
    let mut indexes: Vec<u64> = (&mut map).map(|result| result.index).collect().await;
    indexes.sort();
    (indexes, map.finish().await)
}

fn counts(report: &Report) -> (u64, u64, Option<u64>) {
    report.items.map(|items| (items.succeeded, items.failed, items.left)).unwrap()
}

#[tokio::test(start_paused = true)]
async fn no_default_limit_refuses_an_item_and_input_is_read_only_as_it_is_needed() {
    let (runtime, read) = (trio(&play([])).build().unwrap(), Arc::new(AtomicU64::new(0)));
    let counter = read.clone();
    let items =
        (0..500).map(move |i| (counter.fetch_add(1, SeqCst).to_string(), Delegation::new("worker", format!("t{i}"))));
    let mut map = runtime.map(stream::iter(items)).concurrency(4).start().await.unwrap();
    let first = map.next().await.unwrap();
    assert_eq!(first.output.result, format!("t{} done", first.key));
    sleep(secs(60)).await;
    assert_eq!(read.load(SeqCst), 5);
    let report = map.finish().await;
    assert_eq!(
        (report.output.status, counts(&report), report.usage.requests),
        (Status::Success, (500, 0, Some(0)), 500)
    );
}

#[tokio::test(start_paused = true)]
async fn results_come_as_they_finish_and_a_failed_item_costs_only_itself() {
    let runtime = trio(&play([])).build().unwrap();
    let items = ["sleep 9", "fail", "sleep 1"].map(|task| MapItem::new(task, Delegation::new("worker", task)));
    let items = stream::iter(items.into_iter().chain([MapItem::invalid("bad", "line 4 is torn")]));
    let mut map = runtime.map(items).start().await.unwrap();
    let keys: Vec<String> = (&mut map).map(|result| result.key).collect().await;
    assert_eq!(keys[2..], ["sleep 1", "sleep 9"]);
    let report = map.finish().await;
    assert_eq!((report.output.status, counts(&report), report.problems.child), (Status::Partial, (2, 2, Some(0)), 2));
    assert!(report.first_problems.iter().any(|problem| problem.reason == "line 4 is torn"));
}

#[tokio::test(start_paused = true)]
async fn a_result_is_given_again_until_it_is_acknowledged_and_is_not_paid_for_again() {
    let (model, journal) = (play([]), Disk::default().journal());
    let mut map = map_of(&runtime(&model, &journal), 0..10).start().await.unwrap();
    while let Some(result) = map.next().await {
        if result.index % 2 == 0 {
            map.acknowledge(result.index);
        }
    }
    map.finish().await;
    let (again, report) = all(map_of(&runtime(&model, &journal), 0..12)).await;
    assert_eq!((again, counts(&report), model.requests().len()), (vec![1, 3, 5, 7, 9, 10, 11], (12, 0, Some(0)), 12));
}

#[tokio::test(start_paused = true)]
async fn after_a_crash_at_any_commit_each_item_has_one_result_and_no_write_is_repeated() {
    for (commits, is_stored) in (0..40).flat_map(|commits| [(commits, false), (commits, true)]) {
        let model = ScriptedModel::new(|request| match request.turn() {
            0 => Reply::calls([ToolCall::new("pay", json!({"to": request.task()}))]),
            _ => Reply::text("paid"),
        });
        let (disk, pay) = (Disk::slow(commits as u64), writer("pay"));
        let batch =
            || map_of(&trio(&model).tool(pay.tool()).journal(disk.journal()).build().unwrap(), 0..8).concurrency(3);
        disk.fail_after(commits, is_stored);
        let mut given = Vec::new();
        if let Ok(mut map) = batch().start().await {
            given = (&mut map).map(|result| result.index).collect().await;
            map.finish().await;
        }
        let asked = model.requests().len();
        disk.fail_after(usize::MAX, false);
        disk.lapse();
        let (indexes, report) = all(batch()).await;
        assert_eq!((indexes, counts(&report)), (Vec::from_iter(0..8), (8, 0, Some(0))), "after {commits}");
        assert!(model.requests()[asked..].iter().all(|request| !given.contains(&request.task().parse().unwrap())));
        assert_eq!(BTreeSet::from_iter(pay.calls().iter().map(ToString::to_string)).len(), pay.calls().len());
        assert!(report.usage.requests >= model.requests().len() as u64);
    }
}

#[tokio::test(start_paused = true)]
async fn input_that_has_changed_is_refused_and_leaves_the_map_as_it_was() {
    let (model, journal) = (play([]), Disk::default().journal());
    all(map_of(&runtime(&model, &journal), ["a", "b"])).await;
    for changed in [&["a", "c"][..], &["a"], &["b", "a"]] {
        assert_says(&map_of(&runtime(&model, &journal), changed).start().await.unwrap_err().to_string(), "has changed");
    }
    let run = journal.runs(Query::default()).await.unwrap().remove(0);
    assert_eq!((run.state, run.status, model.requests().len()), (RunState::Finished, Some(Status::Success), 2));
}

#[tokio::test(start_paused = true)]
async fn failed_items_run_again_without_the_rest_and_may_have_been_mended() {
    let (model, journal) = (play([]), Disk::default().journal());
    all(map_of(&runtime(&model, &journal), ["a", "fail", "c"])).await;
    let (indexes, report) = all(map_of(&runtime(&model, &journal), ["a", "b", "c"]).retry_failed(true)).await;
    assert_eq!((indexes, report.output.status, report.problems.child), (vec![0, 1, 2], Status::Success, 0));
    assert_eq!(model.requests().len(), 4);
    let item = journal.read_map_item(report.run_id, 1).await.unwrap().unwrap();
    assert_eq!(item.report.output.result, "b done");
}

#[tokio::test(start_paused = true)]
async fn at_the_end_of_its_budget_a_map_says_what_is_left_and_goes_on_with_more() {
    let dear = || ScriptedModel::new(|_| Reply::text("done").usage(TokenUsage::new(1, 209)));
    for limit in [tokens(5000), Budget::new().delegations(20)] {
        let (model, journal) = (dear(), Disk::default().journal());
        let (done, report) = all(map_of(&runtime(&model, &journal), 0..100).budget(limit)).await;
        assert!(report.usage.tokens <= 5000 && done.len() >= 15, "{report:#?}");
        assert_eq!(
            (counts(&report), report.waiting[0].kind),
            ((done.len() as u64, 0, Some(100 - done.len() as u64)), ItemKind::Budget)
        );
        assert_eq!(journal.runs(Query::default()).await.unwrap()[0].state, RunState::Waiting);
        let (done, report) =
            all(map_of(&runtime(&model, &journal), 0..100).budget(tokens(50_000).delegations(100))).await;
        assert_eq!((done.len(), report.output.status, report.usage.tokens), (100, Status::Success, model.billed()));
        // Only a reply that the end of the budget cut short is asked for again.
        assert!(model.requests().len() <= 101);
    }
    let (_, report) = all(map_of(&trio(&dear()).build().unwrap(), 0..100).budget(tokens(5000))).await;
    assert_eq!((report.output.status, report.resumable, report.usage.tokens <= 5000), (Status::Partial, false, true));
    assert_says(&report.output.error, "items are left");
}

#[tokio::test(start_paused = true)]
async fn a_stored_account_bounds_a_map_and_a_top_up_lets_it_finish() {
    let (model, journal) = (
        ScriptedModel::new(|_| Reply::text("done").usage(TokenUsage::new(1, 209))),
        Journal::new(testing::MemoryStore::new()),
    );
    let batch = || map_of(&runtime(&model, &journal), 0..50).with(|run| run.stored_account("acme"));
    journal.top_up_tokens("acme", 5000).await.unwrap();
    let (_, report) = all(batch()).await;
    assert!(report.resumable && report.usage.tokens <= 5000, "{report:#?}");
    journal.top_up_tokens("acme", 50_000).await.unwrap();
    assert_eq!(counts(&all(batch()).await.1), (50, 0, Some(0)));
    assert_eq!(journal.balance("acme").await.unwrap().tokens_spent, model.billed());
}

#[tokio::test(start_paused = true)]
async fn an_item_waits_for_its_approval_while_the_others_go_on() {
    let model = ScriptedModel::new(|request| match (request.task(), request.turn()) {
        ("3", 0) => Reply::calls([call("pay")]),
        _ => Reply::text("done"),
    });
    let (journal, pay) = (Disk::default().journal(), writer("pay"));
    let runtime =
        || trio(&model).tool(pay.tool()).journal(journal.clone()).pause_on([ItemKind::Approval]).build().unwrap();
    let (_, report) = all(map_of(&runtime(), 0..10).concurrency(1)).await;
    assert_eq!((counts(&report), report.waiting.len(), pay.calls().len()), ((9, 0, Some(1)), 1, 0));
    journal.answer(report.waiting[0].id, Decision::Approve, "ops").await.unwrap();
    let (_, report) = all(map_of(&runtime(), 0..10)).await;
    assert_eq!(
        (counts(&report), pay.calls().len(), report.writes.len(), model.requests().len()),
        ((10, 0, Some(0)), 1, 1, 11)
    );
}

#[tokio::test(start_paused = true)]
async fn items_run_in_a_pool() {
    let (broker, here, there) = (Broker::default(), play([]), play([]));
    let machine = |model| team(model, [Posture::new("worker").pool("gpu").max_output_tokens(256)]).pools(broker.link());
    let worker = machine(&there).build().unwrap().worker("gpu");
    tokio::spawn(async { worker.run_until(std::future::pending()).await.unwrap() });
    let host = machine(&here).journal(Disk::default().journal()).build().unwrap();
    let (_, report) = all(map_of(&host, 0..40).budget(tokens(100_000))).await;
    assert_eq!((counts(&report), here.requests().len(), there.requests().len()), ((40, 0, Some(0)), 0, 40));
    assert_eq!(report.usage.requests, 40);
}

#[tokio::test(start_paused = true)]
async fn typed_results_reach_a_reduce_step_by_handle_and_it_runs_once() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Count {
        n: u64,
    }
    let model = ScriptedModel::new(|request| match (request.posture(), request.turn()) {
        ("worker", _) => Reply::text(format!(r#"{{"n": {}}}"#, request.task())),
        (_, 0) => {
            let handle = request.task().split([' ', '.']).find(|word| word.starts_with("res_")).unwrap();
            Reply::calls([ToolCall::new("read_result", json!({"handle": handle}))])
        }
        _ => Reply::text("the sum"),
    });
    let journal = Disk::default().journal();
    for _ in 0..2 {
        let map =
            map_of(&runtime(&model, &journal), 0..5).output::<Count>().reduce(Delegation::new("lead", "Add them"));
        let mut map = map.start().await.unwrap();
        let sum = (&mut map).fold(0, async |sum, result| sum + result.output.parse::<Count>().unwrap().n).await;
        let report = map.finish().await;
        assert_eq!((sum, &*report.output.result, report.usage.requests), (10, "the sum", 7));
    }
    assert_says(&results(&model, "lead")[0], r#""key":"k4""#);
}

#[tokio::test(start_paused = true)]
async fn a_map_can_be_cancelled_from_another_process() {
    let journal = Disk::default().journal();
    let map = map_of(&runtime(&play([]), &journal), ["a", "hang"]).start().await.unwrap();
    sleep(secs(1)).await;
    assert!(journal.cancel(map.id()).await.unwrap());
    let report = map.finish().await;
    assert_eq!((report.output.status, report.resumable, counts(&report)), (Status::Cancelled, false, (1, 1, Some(0))));
}

#[tokio::test(start_paused = true)]
async fn a_scarce_budget_is_spent_on_items_that_finish() {
    let model = ScriptedModel::from_async(async |request| {
        sleep(secs(1)).await;
        let reply = if request.turn() < 2 { Reply::calls([call("look")]) } else { Reply::text("done") };
        Ok(reply.usage(TokenUsage::new(1, 249)))
    });
    let runtime = trio(&model).tool(reader("look").tool()).journal(Disk::default().journal()).build().unwrap();
    let (done, _) = all(map_of(&runtime, 0..100).budget(tokens(15_000))).await;
    assert!(done.len() >= 17, "{done:?}");
}

#[tokio::test(start_paused = true)]
async fn a_retry_with_other_changes_and_a_map_that_was_cancelled_run_nothing() {
    let (model, journal) = (play([]), Disk::default().journal());
    let (_, report) =
        all(map_of(&runtime(&model, &journal), ["fail", "b", "c"]).budget(Budget::new().delegations(2))).await;
    let refusal = async |map: MapBuilder| map.retry_failed(true).start().await.unwrap_err().to_string();
    assert_says(&refusal(map_of(&runtime(&model, &journal), ["a", "other", "c"])).await, "has changed");
    journal.cancel(report.run_id).await.unwrap();
    assert_says(&refusal(map_of(&runtime(&model, &journal), ["a", "b", "c"])).await, "was cancelled");
    assert_eq!(model.requests().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn what_belongs_to_one_conversation_is_refused_and_not_dropped() {
    let runtime = trio(&ScriptedModel::new(|_| Reply::text("done"))).build().unwrap();
    let options: [fn(RunBuilder) -> RunBuilder; 3] =
        [|run| run.history([Message::user("Hi")]), |run| run.set_aside("text"), |run| run.posture("lead")];
    for option in options {
        assert!(matches!(map_of(&runtime, ["a"]).with(option).start().await, Err(StartError::BadSetting(_))));
    }
}

#[tokio::test(start_paused = true)]
async fn faults_that_are_injected_strike_the_items() {
    let runtime = trio(&ScriptedModel::new(|_| Reply::text("done"))).build().unwrap();
    let crashing = |run: RunBuilder| run.inject_faults(|_, _| Some(testing::Fault::KillSession));
    let report = map_of(&runtime, ["a", "b"]).with(crashing).start().await.unwrap().finish().await;
    assert_eq!(report.items.unwrap().failed, 2);
}
