//! Tries a failed delegation again, on purpose.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use depute_messages::middleware::{Middleware, Next, Outcome};
use depute_messages::output::{Output, Status};
use depute_messages::{Refusal, Task};

/// Starts a fresh child when one fails. Each attempt passes every check, and is paid for.
///
/// It never retries a refusal, or an attempt that may have written unless it is told to.
#[derive(Clone)]
#[must_use]
pub struct Retry {
    retries: u32,
    delay: Duration,
    when: Arc<dyn Fn(&Output) -> bool + Send + Sync>,
    despite_writes: bool,
}

impl Retry {
    /// Retries a child that ends as an error, at most so many times.
    pub fn times(retries: u32) -> Self {
        let when = Arc::new(|output: &Output| output.status == Status::Error);
        Self { retries, delay: Duration::ZERO, when, despite_writes: false }
    }

    /// Waits so long before each retry.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Decides which outputs are worth a retry.
    pub fn when(self, when: impl Fn(&Output) -> bool + Send + Sync + 'static) -> Self {
        Self { when: Arc::new(when), ..self }
    }

    /// Retries even after writes, which may then happen twice.
    pub fn despite_writes(self) -> Self {
        Self { despite_writes: true, ..self }
    }
}

impl Middleware for Retry {
    async fn handle(&self, task: Task, next: Next<'_>) -> Result<Outcome, Refusal> {
        let next = if self.despite_writes { next.despite_writes() } else { next };
        let mut outcome = next.run(task.clone()).await?;
        for _ in 0..self.retries {
            let is_safe = self.despite_writes || !outcome.may_have_written();
            if !(self.when)(&outcome) || !is_safe || next.caller().is_stopping() {
                break;
            }
            tokio::time::sleep(self.delay).await;
            // If the retry is refused, the parent is better served by what did happen.
            let Ok(again) = next.run(task.clone()).await else { break };
            outcome = again;
        }
        Ok(outcome)
    }
}

impl fmt::Debug for Retry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Retry").field("retries", &self.retries).field("delay", &self.delay).finish_non_exhaustive()
    }
}
