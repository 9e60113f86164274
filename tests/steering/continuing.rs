//! `delegate_continue`: the history, the allowance, the gateway and the cache.

use std::sync::Arc;

use depute::middleware::Audit;
use depute::testing::{Checkpoint, Fault};
use depute::*;
use parking_lot::Mutex;
use serde_json::json;

use crate::cast::*;
use crate::script::*;

#[tokio::test(start_paused = true)]
async fn a_partial_child_goes_on_with_its_history_and_repeats_no_write() {
    let (model, pay) = (steer([vec![to("worker", "use pay")], vec![carry_on("$0", "finish")]]), writer("pay"));
    let worker = Posture::new("worker").inherit_tools().default_budget(Budget::new().turns(1));
    let report = lead(crew_with(&model, worker).tool(pay.tool())).await;
    assert_eq!(statuses(&report), [Status::Success, Status::Partial, Status::Success]);
    assert_eq!(read(&model, 1)[0]["Result"], "use pay, finish");
    let taken_up = model.requests_from("worker").pop().unwrap();
    assert!(matches!(&taken_up.messages()[2], Message::Tool(result) if result.content == "written"));
    assert_eq!((pay.calls().len(), report.usage.delegations), (1, 2));
    assert_eq!(read(&model, 1)[0]["TokensUsed"], json!(report.sessions[2].usage.tokens), "the bill is fresh too");
}

#[tokio::test(start_paused = true)]
async fn the_fresh_allowance_is_the_default_or_the_override_within_max_budget() {
    let more =
        |max_tokens| ToolCall::new("delegate_continue", json!({"id": "$0", "task": "b", "max_tokens": max_tokens}));
    let model = steer([vec![to("worker", "a")], vec![more(0)], vec![more(2000)], vec![more(1_000_000)]]);
    let worker = Posture::new("worker").allowed_tools(["nap"]).default_budget(tokens(1000)).max_budget(tokens(3000));
    lead(crew_with(&model, worker)).await;
    let limits = model.requests_from("worker").into_iter().map(|request| request.max_output_tokens().get());
    assert_eq!(limits.map(|limit| limit.div_ceil(1000)).collect::<Vec<_>>(), [1, 1, 2, 3]);
}

#[tokio::test(start_paused = true)]
async fn any_id_of_a_child_leads_to_its_latest_history_and_a_refusal_adds_nothing() {
    let model = steer([
        vec![start("a"), wait("all")],
        vec![carry_on("$0", "b")],
        vec![carry_on("$0", "forbidden")],
        vec![carry_on("$0", "c")],
        vec![carry_on("$1", "d")],
    ]);
    lead(crew(&model).middleware(Doorman(0))).await;
    assert_refused(&read(&model, 2)[0], "not that");
    assert_eq!(read(&model, 4)[0]["Result"], "a, b, c, d");
}

#[tokio::test(start_paused = true)]
async fn it_is_refused_once_no_delegation_is_left() {
    let model = steer([vec![to("worker", "a")], vec![carry_on("$0", "b")]]);
    crew(&model).build().unwrap().run("lead", "go").budget(Budget::new().delegations(1)).await.unwrap();
    assert_refused(&read(&model, 1)[0], "no delegations left");
}

#[tokio::test(start_paused = true)]
async fn a_child_is_not_continued_while_it_runs_or_twice_at_once() {
    let twice = vec![carry_on("$0", "b"), carry_on("$0", "c")];
    let model = steer([vec![start("hang"), call("nap")], vec![carry_on("$0", "b")], vec![cancel("$0")], twice]);
    lead(crew(&model)).await;
    assert_refused(&read(&model, 1)[0], "still running");
    assert_eq!(read(&model, 3)[0]["Result"], "hang, b");
    assert_refused(&read(&model, 3)[1], "still running");
}

#[tokio::test(start_paused = true)]
async fn a_call_that_the_cancel_cut_off_has_a_result_in_the_history() {
    let model = steer([vec![start("use pay"), call("nap")], vec![cancel("$0")], vec![carry_on("$0", "b")]]);
    lead(crew(&model).tool(slow("pay", 9999))).await;
    let taken_up = model.requests_from("worker").pop().unwrap();
    assert!(matches!(&taken_up.messages()[2], Message::Tool(result) if result.is_error), "{taken_up:?}");
    assert_eq!(read(&model, 2)[0]["Result"], "use pay, b");
}

#[tokio::test(start_paused = true)]
async fn a_continued_child_neither_reads_nor_fills_the_cache() {
    let model = steer([
        vec![to("worker", "a"), to("worker", "cached")],
        vec![carry_on("$0", "cached")],
        vec![carry_on("$0", "new")],
        vec![to("worker", "new"), to("worker", "a")],
    ]);
    lead(crew(&model)).await;
    assert_eq!(read(&model, 1)[0]["Result"], "a, cached");
    assert_eq!(each(&read(&model, 3).into(), "Result"), ["new done", "a done"]);
}

#[tokio::test(start_paused = true)]
async fn a_cache_hit_is_continued_from_its_task_and_its_answer() {
    let model = steer([vec![to("worker", "a")], vec![to("worker", "a")], vec![carry_on("$1", "b")]]);
    lead(crew(&model)).await;
    assert_eq!(read(&model, 1)[0]["Status"], "cache_hit");
    let taken_up = model.requests_from("worker").pop().unwrap();
    assert!(matches!(&taken_up.messages()[1], Message::Assistant(turn) if turn.text == "a done"));
}

#[tokio::test(start_paused = true)]
async fn a_child_whose_history_died_is_not_continued_from_nothing() {
    let model = steer([vec![to("worker", "hang")], vec![carry_on("$0", "b")]]);
    let kill =
        |caller: &Caller, at| (caller.depth() == 1 && at == Checkpoint::DuringRequest).then_some(Fault::KillHistory);
    let report = crew(&model).build().unwrap().run("lead", "go").inject_faults(kill).await.unwrap();
    assert_refused(&read(&model, 1)[0], "lost its history");
    assert_eq!(report.sessions.len(), 2);
}

/// Gives up on each child after a second.
struct Impatient;

impl middleware::Middleware for Impatient {
    async fn handle(&self, task: Task, next: middleware::Next<'_>) -> Result<middleware::Outcome, Refusal> {
        tokio::time::timeout(secs(1), next.run(task)).await.unwrap_or(Err(Refusal::Denied("too slow".to_owned())))
    }
}

#[tokio::test(start_paused = true)]
async fn what_a_child_did_before_middleware_dropped_it_stays_in_its_history() {
    let model = steer([vec![to("worker", "a")], vec![carry_on("$0", "use pay")], vec![carry_on("$0", "c")]]);
    lead(crew(&model).tool(slow("pay", 2)).middleware(Impatient)).await;
    assert_refused(&read(&model, 1)[0], "too slow");
    assert_eq!(read(&model, 2)[0]["Result"], "a, use pay, c");
}

#[tokio::test(start_paused = true)]
async fn middleware_sees_how_each_child_ended_when_the_run_is_cancelled() {
    let model = steer([vec![to("worker", "a")], vec![start("hang"), carry_on("$0", "hang")]]);
    let audited = Arc::new(Mutex::new(0));
    let count = audited.clone();
    let runtime = crew(&model).middleware(Audit::new(move |record| *count.lock() += u32::from(record.result.is_ok())));
    let run = runtime.build().unwrap().run("lead", "go").start().await.unwrap();
    tokio::time::sleep(secs(1)).await;
    run.cancel();
    assert_eq!((run.await.sessions.len(), *audited.lock()), (4, 3));
}
