//! Races on real threads. Nothing here asserts how long anything takes.

use std::collections::{HashMap, HashSet};
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use depute::testing::ScriptedModel;
use depute::{
    Account, Budget, Caller, Delegation, EventKind, Load, Posture, Reply, Request, Runtime, RuntimeBuilder, Status,
    TokenUsage, Tool, ToolCall,
};
use futures_util::future::join_all;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::task::yield_now;
use tokio::time::{sleep, timeout};

const SIBLINGS: usize = 10_000;
/// Only a hang takes this long.
const WATCHDOG: Duration = Duration::from_secs(120);

fn team(model: &ScriptedModel) -> RuntimeBuilder {
    Runtime::builder().model(model.clone()).postures([
        Posture::new("lead"),
        Posture::new("middle").inherit_tools().delegates(["leaf"]),
        Posture::new("leaf").inherit_tools().max_output_tokens(200),
    ])
}

async fn unless_hung<T>(work: impl IntoFuture<Output = T>) -> T {
    timeout(WATCHDOG, work).await.expect("it hung")
}

/// An actor's task ends just after its report is sent, so this waits for it.
async fn assert_nothing_is_left(runtime: &Runtime) {
    assert_eq!(runtime.load(), Load::default());
    unless_hung(async {
        while Handle::current().metrics().num_alive_tasks() > 0 {
            sleep(Duration::from_millis(1)).await;
        }
    })
    .await;
}

fn result_of(output: &str) -> String {
    serde_json::from_str::<Value>(output).unwrap()["Result"].as_str().unwrap().to_owned()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn ten_thousand_siblings_fill_one_budget_and_never_pass_it() {
    const LIMIT: u64 = 1_000_000;
    // Each bills all the output that it may, so a hold that was granted twice shows in the sum.
    let model = ScriptedModel::from_async(|request| async move {
        yield_now().await;
        Ok(Reply::text("done").usage(TokenUsage::new(1, request.max_output_tokens().get())))
    });
    let runtime = team(&model).build().unwrap();
    let tasks = (0..SIBLINGS).map(|task| Delegation::new("leaf", task.to_string()));
    let budget = Budget::new().tokens(LIMIT).delegations(SIBLINGS as u64);
    let report = unless_hung(runtime.delegate_all(tasks).budget(budget)).await.unwrap();

    assert!((LIMIT - 200..=LIMIT).contains(&model.billed().get()), "billed {}", model.billed());
    assert_eq!(report.usage.tokens, model.billed());
    assert_eq!(report.sessions.iter().map(|session| session.usage.tokens.get()).sum::<u64>(), model.billed().get());
    let ended = |status| report.sessions.iter().filter(|session| session.status == status).count();
    let paid = model.requests().len();
    assert_eq!((ended(Status::Success), ended(Status::Partial)), (paid, SIBLINGS - paid));
    assert_nothing_is_left(&runtime).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn ten_thousand_calls_of_one_turn_return_in_call_order() {
    let model = ScriptedModel::new(|request| match (request.posture(), request.turn()) {
        ("lead", 0) => Reply::calls((0..SIBLINGS).map(|task| ToolCall::delegate("leaf", &task.to_string())))
            .usage(TokenUsage::new(1, 1)),
        _ => Reply::text(request.task()),
    });
    let runtime = team(&model).build().unwrap();
    let report = unless_hung(runtime.run("lead", "go").budget(Budget::new().delegations(SIBLINGS as u64))).await;

    assert_eq!(report.unwrap().usage.tokens, model.billed());
    let last = model.requests_from("lead").pop().unwrap();
    assert!(last.results().map(result_of).eq((0..SIBLINGS).map(|task| task.to_string())));
    assert_nothing_is_left(&runtime).await;
}

struct Marker(String);

/// A tree whose leaves answer with what the tool `marker` says. Every run asks its children the very same.
fn relay(request: &Request) -> Reply {
    match (request.posture(), request.turn()) {
        ("lead", 0) => Reply::calls([ToolCall::delegate("middle", "ask"), ToolCall::delegate("leaf", "ask")]),
        ("middle", 0) => Reply::calls([ToolCall::delegate("leaf", "ask below")]),
        ("leaf", 0) => Reply::calls([ToolCall::new("marker", json!({}))]),
        ("leaf", _) => Reply::text(request.results().collect::<String>()),
        _ => Reply::text(request.results().map(result_of).collect::<String>()),
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn the_markers_of_a_thousand_concurrent_runs_never_cross() {
    const RUNS: usize = 1000;
    let everyone = Arc::new(tokio::sync::Barrier::new(RUNS));
    let marker = Tool::with_caller("marker", "", move |_: Value, caller: Caller| {
        let everyone = everyone.clone();
        async move {
            // No run ends until all are under way.
            if caller.depth() == 2 {
                everyone.wait().await;
            }
            Ok(caller.data::<Marker>().unwrap().0.clone())
        }
    });
    let (model, account) = (ScriptedModel::new(relay), Account::with_tokens(100_000_000));
    let runtime = team(&model).tool(marker.read_only()).max_concurrency(16).build().unwrap();

    let runs = (0..RUNS).map(|run| {
        let marker = format!("<{run}>");
        let run = runtime.run("lead", &marker).data(Marker(marker.clone())).account(&account);
        tokio::spawn(async move {
            let (run, mut events) = run.watch().await.unwrap();
            while let Some(event) = events.next().await {
                assert_eq!(event.caller.unwrap().run(), run.id());
            }
            (marker, run.await)
        })
    });
    let (mut markers, mut tokens) = (HashMap::new(), 0);
    for (marker, report) in unless_hung(join_all(runs)).await.into_iter().map(Result::unwrap) {
        assert_eq!(report.output.result, marker.repeat(2));
        markers.extend(report.sessions.iter().map(|session| (session.id, marker.clone())));
        tokens += report.usage.tokens.get();
    }

    for request in model.requests() {
        let transcript = format!("{:?}", request.messages());
        assert!(!transcript.replace(&markers[&request.session()], "").contains('<'), "{transcript}");
    }
    assert_eq!((model.billed().get(), account.balance().tokens_spent.get()), (tokens, tokens));
    assert_eq!(account.balance().tokens_held, 0);
    assert_nothing_is_left(&runtime).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn a_cancel_that_races_with_spawning_leaves_no_child_behind() {
    // The leaves never answer, so one that the cancel misses hangs its run.
    let model = ScriptedModel::from_async(|request| async move {
        match request.posture() {
            "lead" => Ok(Reply::calls(vec![ToolCall::delegate("middle", "go"); 4])),
            "middle" => Ok(Reply::calls(vec![ToolCall::delegate("leaf", "go"); 4])),
            _ => pending().await,
        }
    });
    let (account, sunk) = (Account::with_tokens(u64::MAX), Arc::new(Mutex::new(Vec::new())));
    let sink = sunk.clone();
    let builder = team(&model).on_finish(move |report| {
        sink.lock().push(report.run_id);
        async {}
    });
    let runtime = builder.build().unwrap();

    for round in 0..600 {
        let (run, mut events) = runtime.run("lead", "go").account(&account).watch().await.unwrap();
        let (mut started, mut completed) = (HashSet::new(), HashSet::new());
        // The whole tree has twenty children, and the cancel comes after each of their starts in turn.
        let cancel_after = round % 21;
        unless_hung(async {
            loop {
                if started.len() == cancel_after {
                    run.cancel();
                }
                match events.next().await.map(|event| event.kind) {
                    Some(EventKind::DelegateStart { session: child_id, .. }) => assert!(started.insert(child_id)),
                    Some(EventKind::DelegateComplete { session: child_id, .. }) => {
                        assert!(completed.insert(child_id));
                    }
                    Some(_) => {}
                    None => break,
                }
            }
        })
        .await;
        let report = unless_hung(run).await;

        assert_eq!(started, completed);
        assert_eq!(report.sessions.len(), started.len() + 1);
        assert!(report.sessions.iter().all(|session| session.status == Status::Cancelled), "{report:#?}");
        assert_eq!((runtime.load().requests, account.balance().tokens_held.get()), (0, 0));
        assert_eq!(std::mem::take(&mut *sunk.lock()), [report.run_id]);
    }
    assert_nothing_is_left(&runtime).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn two_runtimes_with_the_same_names_share_nothing() {
    let [(east, east_model), (west, west_model)] = ["east", "west"].map(|side| {
        let model = ScriptedModel::new(relay);
        let marker = Tool::new("marker", "", move |_: Value| async move { Ok(side) }).read_only();
        (team(&model).tool(marker).max_concurrency(1).build().unwrap(), model)
    });
    let start = async |runtime: &Runtime| {
        let runs = join_all((0..200).map(|_| runtime.run("lead", "go").start())).await;
        runs.into_iter().map(Result::unwrap).collect::<Vec<_>>()
    };

    let (easts, wests) = (start(&east).await, start(&west).await);
    let (easts, wests) = unless_hung(async { tokio::join!(join_all(easts), join_all(wests)) }).await;
    for (reports, model, answer) in [(easts, east_model, "easteast"), (wests, west_model, "westwest")] {
        assert!(reports.iter().all(|report| report.output.result == answer));
        assert_eq!(reports.iter().map(|report| report.usage.tokens.get()).sum::<u64>(), model.billed().get());
    }

    let (_cancelled, survivors) = (start(&east).await, start(&west).await);
    unless_hung(east.shutdown(Duration::ZERO)).await;
    assert!(unless_hung(join_all(survivors)).await.iter().all(|report| report.output.result == "westwest"));
    assert_nothing_is_left(&east).await;
    assert_nothing_is_left(&west).await;
}
