//! Limits on requests and tokens a minute.

use std::sync::Arc;

use depute::*;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::cast::*;

/// Bills 500 tokens a request, and notes when each came.
#[derive(Clone)]
struct Metered(RateLimits, Arc<Mutex<Vec<Instant>>>);

impl Model for Metered {
    fn name(&self) -> &str {
        "metered"
    }

    async fn complete(&self, request: &Request, _: Progress<'_>) -> Result<Reply, ModelError> {
        self.1.lock().push(Instant::now());
        Ok(act(request).await?.usage(TokenUsage::new(50, 450)))
    }

    fn rate_limits(&self) -> RateLimits {
        self.0
    }
}

/// The most requests in any 60 seconds, of 40 that wait for one of two permits, and the seconds for all.
async fn busiest_minute(limits: RateLimits) -> (usize, u64) {
    let (model, start) = (Metered(limits, Arc::default()), Instant::now());
    let runtime = team(&model, [Posture::new("worker").max_output_tokens(1000).cache(false)]).max_concurrency(2);
    let report = runtime.build().unwrap().delegate_all(vec![Delegation::new("worker", "sleep 3"); 40]).await.unwrap();
    assert_eq!(report.output.status, Status::Success);
    let sent = model.1.lock();
    let in_minute = |from: &Instant| sent.iter().filter(|at| (*from..*from + secs(60)).contains(at)).count();
    (sent.iter().map(in_minute).max().unwrap(), start.elapsed().as_secs())
}

#[tokio::test(start_paused = true)]
async fn no_minute_has_more_requests_than_the_limit() {
    let (most, seconds) = busiest_minute(RateLimits::default().requests(10)).await;
    assert_eq!(most, 10);
    assert!(seconds < 240, "{seconds}");
}

#[tokio::test(start_paused = true)]
async fn no_minute_has_more_tokens_than_the_limit_and_what_was_not_used_is_freed() {
    let (most, _) = busiest_minute(RateLimits::default().tokens(5000)).await;
    assert!((8..=10).contains(&most), "{most}");
}

#[tokio::test(start_paused = true)]
async fn a_request_above_the_limit_has_a_minute_to_itself() {
    assert_eq!(busiest_minute(RateLimits::default().tokens(100)).await.0, 1);
}
