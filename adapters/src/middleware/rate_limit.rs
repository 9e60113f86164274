//! Limits how fast delegations start.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use depute_messages::middleware::{Middleware, Next, Outcome};
use depute_messages::{Caller, Refusal, Task};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

const LONGEST_PERIOD: Duration = Duration::from_secs(366 * 24 * 60 * 60);

/// Lets a burst of delegations through, and then paces them evenly. The excess is denied before any I/O.
///
/// It follows tokio's clock, so it works in tests on a paused one.
#[must_use]
pub struct RateLimit {
    count: u32,
    period: Duration,
    max_wait: Duration,
    key: Box<dyn Fn(&Caller) -> String + Send + Sync>,
    /// When each key's allowance will be whole again.
    rested: Mutex<HashMap<String, Instant>>,
}

impl RateLimit {
    /// Allows `count` delegations in each `period`, which is at most a year, for the whole runtime.
    pub fn new(count: u32, period: Duration) -> Self {
        let (period, key) = (period.min(LONGEST_PERIOD), Box::new(|_: &Caller| String::new()));
        Self { count, period, max_wait: Duration::ZERO, key, rested: Mutex::default() }
    }

    /// Gives each key its own allowance: a tenant's id from [`Caller::data`], say.
    pub fn by(self, key: impl Fn(&Caller) -> String + Send + Sync + 'static) -> Self {
        Self { key: Box::new(key), ..self }
    }

    /// Lets a delegation wait up to so long for its turn, instead of being denied.
    pub fn max_wait(self, max_wait: Duration) -> Self {
        Self { max_wait, ..self }
    }

    /// Takes a turn, and says how long it is until then.
    fn take(&self, key: String) -> Option<Duration> {
        let (now, interval) = (Instant::now(), self.period.checked_div(self.count)?);
        let mut rested = self.rested.lock();
        if rested.len() == rested.capacity() {
            rested.retain(|_, at| *at > now);
        }
        let at = rested.entry(key).or_insert(now);
        let next = (*at).max(now) + interval;
        let wait = next.saturating_duration_since(now + self.period);
        (wait <= self.max_wait).then(|| *at = next).map(|()| wait)
    }
}

impl Middleware for RateLimit {
    async fn handle(&self, task: Task, next: Next<'_>) -> Result<Outcome, Refusal> {
        let Self { count, period, .. } = self;
        let denied = || {
            Refusal::Denied(format!(
                "the limit is {count} delegations in {period:?}; do the task yourself, or ask later"
            ))
        };
        let wait = self.take((self.key)(next.caller())).ok_or_else(denied)?;
        if !wait.is_zero() {
            sleep(wait).await;
        }
        next.run(task).await
    }
}

impl fmt::Debug for RateLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RateLimit").field("count", &self.count).field("period", &self.period).finish_non_exhaustive()
    }
}
