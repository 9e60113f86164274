//! With patience, a provider that has answered is waited for.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use depute::journal::Wait;
use depute::testing::ScriptedModel;
use depute::*;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::cast::*;

type Times = Arc<Mutex<Vec<Duration>>>;

/// A model that takes a tenth of a second and fails in the seconds that it is `down`, and the times of its requests.
fn down(seconds: Range<u64>, error: ModelError) -> (ScriptedModel, Times) {
    let (start, times) = (Instant::now(), Times::default());
    let record = times.clone();
    let model = ScriptedModel::from_async(move |_| {
        record.lock().push(start.elapsed());
        let failure = seconds.contains(&start.elapsed().as_secs()).then(|| error.clone());
        async {
            sleep(secs(1) / 10).await;
            failure.map_or_else(|| Ok(Reply::text("done")), Err)
        }
    });
    (model, times)
}

fn unavailable() -> ModelError {
    ModelError::Unavailable("503 overloaded".to_owned())
}

/// Builds a runtime, has its model answer once, and waits until a second has passed.
async fn answered(builder: RuntimeBuilder) -> Runtime {
    let runtime = builder.cache(false).build().unwrap();
    let (report, ()) = tokio::join!(runtime.run("worker", "go").into_future(), sleep(secs(1)));
    assert_eq!(report.unwrap().output.status, Status::Success);
    runtime
}

fn crowd(runtime: &Runtime) -> RunBuilder {
    runtime.delegate_all(vec![Delegation::new("worker", "go"); 50])
}

#[tokio::test(start_paused = true)]
async fn one_request_probes_while_the_rest_hold_nothing_and_then_they_return_gradually() {
    for error in [unavailable(), ModelError::RateLimited("429".to_owned(), None)] {
        let ((model, times), account) = (down(1..61, error), Account::with_tokens(1_000_000));
        let runtime = answered(trio(&model).patience(secs(300))).await;
        let run = crowd(&runtime).account(&account).start().await.unwrap();
        sleep(secs(30)).await;
        let waiting =
            run.snapshot().iter().filter(|it| matches!(it.waits_for, Some(Wait::Retry | Wait::RateLimit))).count();
        assert!(waiting >= 49 && runtime.load().requests <= 1 && account.balance().tokens_held < 10_000, "{waiting}");
        assert_eq!(statuses(&run.await), [Status::Success; 50]);

        let (probes, returns): (Vec<_>, Vec<_>) = times.lock()[51..].iter().partition(|&&at| at < secs(61));
        let (probes, returns): (Vec<Duration>, Vec<Duration>) = (probes, returns);
        assert!(probes.len() < 30 && probes.is_sorted_by(|one, next| *one + secs(1) / 10 <= *next), "{probes:?}");
        let spread = returns[49] - returns[1];
        assert!(returns[0] < secs(80) && spread > secs(1) / 2 && spread < secs(3), "{returns:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn patience_runs_out_for_all_at_once_and_later_requests_fail_fast() {
    let runtime = answered(trio(&down(1..9999, unavailable()).0).patience(secs(60))).await;
    let report = crowd(&runtime).await.unwrap();
    assert_eq!((statuses(&report), report.output.elapsed.as_secs()), (vec![Status::Error; 50], 60));
    assert_says(&report.sessions[7].error, "503 overloaded (still so after 60s");
    assert!(runtime.run("worker", "go").await.unwrap().output.elapsed < secs(5));
}

#[tokio::test(start_paused = true)]
async fn a_deadline_ends_the_wait() {
    let runtime = answered(trio(&down(1..9999, unavailable()).0).patience(Duration::MAX)).await;
    let output = crowd(&runtime).budget(Budget::new().timeout(secs(20))).await.unwrap().output;
    assert_eq!((output.status, output.elapsed.as_secs()), (Status::Timeout, 20));
}

#[tokio::test(start_paused = true)]
async fn a_provider_that_has_never_answered_fails_fast() {
    let runtime = trio(&down(0..9999, unavailable()).0).patience(secs(300)).build().unwrap();
    let output = crowd(&runtime).await.unwrap().output;
    assert!(output.status == Status::Error && output.elapsed < secs(5), "{output:?}");
}

#[tokio::test(start_paused = true)]
async fn with_no_patience_or_a_number_of_retries_a_request_is_sent_only_so_often() {
    for (builder, tries) in
        [(std::convert::identity as fn(RuntimeBuilder) -> _, 5), (|it| it.patience(secs(300)).retries(3), 4)]
    {
        let (model, times) = down(1..9999, unavailable());
        let output = answered(builder(trio(&model))).await.run("worker", "go").await.unwrap().output;
        assert_eq!((output.status, times.lock().len() - 1), (Status::Error, tries));
    }
}

#[tokio::test(start_paused = true)]
async fn a_fallback_is_asked_with_no_such_wait() {
    let (first, second) = (down(1..9999, unavailable()).0.named("first"), play([]).named("second"));
    let runtime = team(&first, [Posture::new("worker").model_role("smart")]).patience(secs(300));
    let output = crowd(&answered(runtime.role_with_fallback("smart", first, second)).await).await.unwrap().output;
    assert!(output.status == Status::Success && output.elapsed < secs(5), "{output:?}");
}

#[tokio::test(start_paused = true)]
async fn a_fallback_that_has_never_answered_fails_fast_in_a_later_turn_too() {
    let first = ScriptedModel::from_async(async |request| match request.turn() {
        0 => Ok(Reply::calls([call("missing")])),
        _ => Err(ModelError::Rejected("no".to_owned())),
    });
    let runtime = team(&first, [Posture::new("worker").model_role("smart")]).patience(secs(300));
    let runtime = runtime.role_with_fallback("smart", first, down(0..9999, unavailable()).0.named("second"));
    assert!(runtime.build().unwrap().run("worker", "go").await.unwrap().output.elapsed < secs(5));
}

#[tokio::test(start_paused = true)]
async fn one_request_that_always_fails_holds_up_no_others_for_long() {
    let model = ScriptedModel::from_async(async |request| match request.task() {
        "poison" => Err(unavailable()),
        _ => act(&request).await,
    });
    let runtime = answered(trio(&model).patience(secs(300))).await;
    let poisoned = runtime.run("worker", "poison").start().await.unwrap();
    sleep(secs(10)).await;
    assert!(crowd(&runtime).await.unwrap().output.elapsed < secs(10));
    assert_eq!(poisoned.await.output.status, Status::Error);
}
