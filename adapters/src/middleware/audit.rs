//! A record of every delegation.

use std::fmt;

use depute_messages::middleware::{Middleware, Next, Outcome};
use depute_messages::output::Output;
use depute_messages::{Caller, Refusal, Task};

/// Gives a function one record for each delegation that reaches it, however that ends.
///
/// Add it first to see what other middleware denies, or after [`Retry`](super::Retry) to see each attempt.
pub struct Audit(Box<dyn Fn(AuditRecord<'_>) + Send + Sync>);

/// One delegation, as [`Audit`] saw it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct AuditRecord<'a> {
    /// The session that delegated.
    pub caller: &'a Caller,
    /// The route that it took.
    pub route: &'a str,
    /// The task, before any later middleware changed it.
    pub task: &'a Task,
    /// The child's output, or why there is none.
    pub result: Result<&'a Output, &'a Refusal>,
}

impl Audit {
    /// Calls `record` on an async thread, so it should not block.
    pub fn new(record: impl Fn(AuditRecord<'_>) + Send + Sync + 'static) -> Self {
        Self(Box::new(record))
    }
}

/// Writes the record of a delegation that is dropped half way.
struct Pending<'a> {
    audit: Option<&'a Audit>,
    next: Next<'a>,
    task: Task,
}

impl Pending<'_> {
    fn record(&mut self, result: Result<&Output, &Refusal>) {
        if let Some(audit) = self.audit.take() {
            audit.0(AuditRecord { caller: self.next.caller(), route: self.next.route(), task: &self.task, result });
        }
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            // The function may panic too, and a second panic would abort the process.
            let refusal = Refusal::Denied("a middleware panicked".to_owned());
            let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| self.record(Err(&refusal))));
        }
        self.record(Err(&Refusal::Stopping));
    }
}

impl Middleware for Audit {
    async fn handle(&self, task: Task, next: Next<'_>) -> Result<Outcome, Refusal> {
        let mut pending = Pending { audit: Some(self), next, task: task.clone() };
        let result = next.run(task).await;
        pending.record(result.as_deref());
        result
    }
}

impl fmt::Debug for Audit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Audit").finish_non_exhaustive()
    }
}
