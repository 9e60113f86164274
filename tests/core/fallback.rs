//! A role's fallback is asked only for what the first model never took.

use std::future::ready;

use depute::testing::ScriptedModel;
use depute::*;
use tokio::time::Instant;

use crate::cast::*;

async fn with_fallback(error: ModelError) -> (Report, usize, usize) {
    let first = ScriptedModel::from_async(move |_| ready(Err(error.clone()))).named("first");
    let second = play([]).named("second").priced(Price::per_million(2.0, 2.0));
    let runtime = team(&play([]), [Posture::new("worker").model_role("smart")]);
    let runtime = runtime.role_with_fallback("smart", first.clone(), second.clone()).build().unwrap();
    (ask(&runtime, "worker", "go").await.unwrap(), first.requests().len(), second.requests().len())
}

#[tokio::test(start_paused = true)]
async fn it_serves_after_a_refusal_or_the_last_retry_at_its_own_price() {
    let why = || "no".to_owned();
    for (error, tries) in
        [(ModelError::Rejected(why()), 1), (ModelError::ContextFull(why()), 1), (ModelError::Unavailable(why()), 5)]
    {
        let (report, first, second) = with_fallback(error).await;
        assert_eq!((report.output.status, first, second), (Status::Success, tries, 1));
        assert_eq!(report.usage.cost.micros(), report.usage.tokens.get() * 2);
    }
}

#[tokio::test(start_paused = true)]
async fn it_serves_at_once_while_the_first_is_paused() {
    let start = Instant::now();
    let (report, first, _) = with_fallback(ModelError::RateLimited("429".to_owned(), Some(secs(60)))).await;
    assert_eq!((report.output.status, first), (Status::Success, 1));
    assert!(start.elapsed() < secs(1));
}

#[tokio::test(start_paused = true)]
async fn a_request_that_was_cut_is_sent_again_only_to_the_first() {
    let (report, first, second) = with_fallback(ModelError::Interrupted("cut".to_owned())).await;
    assert_eq!((report.output.status, first, second), (Status::Error, 5, 0));
}

#[tokio::test(start_paused = true)]
async fn with_no_fallback_a_full_context_window_is_partial_and_keeps_the_text() {
    let model = ScriptedModel::from_async(|request| {
        ready(match request.turn() {
            0 => Ok(Reply::text("So far.").and_calls([call("missing")])),
            _ => Err(ModelError::ContextFull("the context window is full".to_owned())),
        })
    });
    let report = ask(&trio(&model).build().unwrap(), "worker", "go").await.unwrap();
    assert_eq!((report.output.status, &*report.output.result), (Status::Partial, "So far."));
    assert_eq!(report.usage.tokens, model.billed());
}
