//! A request that the provider never took is sent again, and a write never is.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use depute::testing::{Checkpoint, Fault, RecordedTool, ScriptedModel};
use depute::*;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use crate::cast::*;

/// A model that fails its first requests, and the second at which each request came.
fn flaky(failures: usize, error: ModelError) -> (ScriptedModel, Arc<Mutex<Vec<u64>>>) {
    let (start, times) = (Instant::now(), Arc::new(Mutex::new(Vec::new())));
    let record = times.clone();
    let model = ScriptedModel::from_async(move |_| {
        let mut times = record.lock();
        times.push(start.elapsed().as_secs());
        std::future::ready(if times.len() <= failures { Err(error.clone()) } else { Ok(Reply::text("done")) })
    });
    (model, times)
}

fn overloaded() -> ModelError {
    ModelError::Unavailable("503 overloaded".to_owned())
}

fn retry_after(seconds: u64) -> ModelError {
    ModelError::RateLimited("429".to_owned(), Some(secs(seconds)))
}

#[tokio::test(start_paused = true)]
async fn a_server_error_is_retried_and_only_the_reply_is_billed() {
    let (model, _) = flaky(2, overloaded());
    let report = trio(&model).build().unwrap().run("worker", "go").await.unwrap();
    assert_eq!((report.output.status, model.requests().len()), (Status::Success, 3));
    assert_eq!((report.usage.tokens, report.usage.requests), (model.billed(), 1));
}

#[tokio::test(start_paused = true)]
async fn retries_run_out() {
    for error in [overloaded(), retry_after(1)] {
        let (model, _) = flaky(usize::MAX, error.clone());
        let output = trio(&model).retries(2).build().unwrap().run("worker", "go").await.unwrap().output;
        assert_eq!((output.status, model.requests().len()), (Status::Error, 3));
        assert_says(&output.error, &error.to_string());
    }
}

#[tokio::test(start_paused = true)]
async fn a_rejected_request_is_not_retried() {
    let model = play([]);
    trio(&model).build().unwrap().run("worker", "fail").await.unwrap();
    assert_eq!(model.requests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn after_a_429_no_session_sends_to_that_provider_until_the_pause_is_over() {
    let (model, times) = flaky(1, retry_after(30));
    let runtime = trio(&model).max_concurrency(1).build().unwrap();
    let siblings = runtime.delegate_all(vec![Delegation::new("worker", "go"); 2]).start().await.unwrap();
    sleep(secs(5)).await;
    let elsewhere = runtime.run("worker", "go").model(play([]).named("other")).await.unwrap();
    assert!(elsewhere.output.elapsed < secs(1), "another provider is not paused");
    runtime.run("worker", "go").await.unwrap();
    assert_eq!(siblings.await.output.status, Status::Success);
    assert_eq!(*times.lock(), [0, 30, 30, 30]);
}

#[tokio::test(start_paused = true)]
async fn a_back_off_keeps_neither_hold_nor_permit() {
    let (model, _) = flaky(1, overloaded());
    let runtime = trio(&model).max_concurrency(1).build().unwrap();
    let both = ["first", "second"].map(|task| Delegation::new("worker", task));
    runtime.delegate_all(both).budget(tokens(10_000)).await.unwrap();
    assert_eq!(model.requests().iter().map(Request::task).collect::<Vec<_>>(), ["first", "second", "first"]);
}

#[tokio::test(start_paused = true)]
async fn a_pause_past_the_deadline_is_a_timeout() {
    let (model, _) = flaky(1, retry_after(60));
    let runtime = trio(&model).build().unwrap();
    let output = runtime.run("worker", "go").budget(Budget::new().timeout(secs(10))).await.unwrap().output;
    assert_eq!((output.status, model.requests().len()), (Status::Timeout, 1));
    assert!(output.elapsed < secs(11));
}

#[tokio::test(start_paused = true)]
async fn a_write_that_timed_out_is_not_repeated_and_its_outcome_is_unknown() {
    let (model, pay) = (play([("lead", vec![call("pay")])]), RecordedTool::wrap(slow("pay", 60)));
    let report = trio(&model).tool(pay.tool().timeout(secs(1))).build().unwrap().run("lead", "go").await.unwrap();
    assert_eq!(pay.calls(), [Value::Object(Default::default())]);
    assert_says(&results(&model, "lead")[0], "outcome unknown");
    assert_eq!(report.writes[0].outcome, WriteOutcome::Unknown);
}

#[tokio::test(start_paused = true)]
async fn neither_a_restart_nor_a_lost_call_repeats_a_request_or_a_write() {
    for (fault, at, restarts) in [
        (Fault::KillSession, Checkpoint::DuringRequest, 1),
        (Fault::KillSession, Checkpoint::DuringCalls, 1),
        (Fault::InterruptTool, Checkpoint::InTool, 0),
    ] {
        let model = ScriptedModel::from_async(async |request| {
            sleep(secs(1)).await;
            Ok(if request.turn() == 0 { Reply::calls([call("pay")]) } else { Reply::text("paid") })
        });
        let (pay, visits) = (RecordedTool::wrap(slow("pay", 1)), AtomicUsize::new(0));
        let once = move |_: &Caller, here| (here == at && visits.fetch_add(1, SeqCst) == 0).then_some(fault);
        let runtime = trio(&model).tool(pay.tool()).build().unwrap();
        let report = runtime.run("worker", "go").inject_faults(once).await.unwrap();
        assert_eq!((report.output.result.as_str(), report.sessions[0].restarts), ("paid", restarts), "{at:?}");
        assert_eq!((model.requests().len(), pay.calls().len()), (2, 1), "{at:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_pause_is_never_shorter_than_the_back_off() {
    let (model, _) = flaky(4, retry_after(0));
    let output = trio(&model).build().unwrap().run("worker", "go").await.unwrap().output;
    assert_eq!(output.status, Status::Success);
    assert!(output.elapsed.as_millis() >= 125 + 250 + 500 + 1000, "{:?}", output.elapsed);
}

#[tokio::test(start_paused = true)]
async fn a_retry_that_must_be_cut_after_it_was_counted_stays_under_the_ceiling() {
    let (tries, failed) = (AtomicUsize::new(0), Arc::new(Notify::new()));
    let model = ScriptedModel::from_async(move |request| {
        let failed = failed.clone();
        let is_first_try = (request.posture(), request.turn()) == ("mid", 1) && tries.fetch_add(1, SeqCst) == 0;
        async move {
            match (request.posture(), request.turn()) {
                ("worker", _) => act(&request).await,
                // It shrinks the budget during the back-off.
                ("spender", _) => {
                    failed.notified().await;
                    Ok(Reply::text("spent").usage(TokenUsage::new(6500, 1)))
                }
                (_, 0) => Ok(Reply::calls([to("worker", "write 16000")])),
                _ if is_first_try => {
                    failed.notify_one();
                    Err(overloaded())
                }
                _ => Ok(Reply::text("x".repeat(request.max_output_tokens().get() as usize * 4))),
            }
        }
    });
    let postures = [
        Posture::new("mid").delegates(["worker"]).max_output_tokens(1024),
        Posture::new("worker"),
        Posture::new("spender").max_output_tokens(10),
    ];
    let runtime = team(&Quirky::counting(&model, Some(TokenCount::Estimate)), postures).build().unwrap();
    let both = ["mid", "spender"].map(|posture| Delegation::new(posture, "go"));
    let report = runtime.delegate_all(both).budget(tokens(14_000)).await.unwrap();
    let sent = model.requests_from("mid");
    assert_ne!(sent[1].messages(), sent[2].messages(), "the retry was to be cut");
    assert_eq!(report.sessions[0].usage.overrun_tokens, 0);
    assert!(model.billed() <= 14_000, "billed {}", model.billed());
}
