//! Allows or denies routes by name.

use depute_messages::middleware::{Middleware, Next, Outcome};
use depute_messages::{CapabilitySet, Refusal, Task, text};

/// Denies delegations by their route, at every depth and before any I/O.
#[derive(Clone, Debug)]
pub struct Routes {
    listed: CapabilitySet,
    allow: bool,
}

impl Routes {
    /// Denies every route but these.
    pub fn allow(routes: impl Into<CapabilitySet>) -> Self {
        Self { listed: routes.into(), allow: true }
    }

    /// Denies these routes.
    pub fn deny(routes: impl Into<CapabilitySet>) -> Self {
        Self { listed: routes.into(), allow: false }
    }
}

impl Middleware for Routes {
    async fn handle(&self, task: Task, next: Next<'_>) -> Result<Outcome, Refusal> {
        let route = next.route();
        if self.listed.contains(route) == self.allow {
            return next.run(task).await;
        }
        let instead =
            if self.allow { format!("one of: {}", text::list(self.listed.iter())) } else { "another".to_owned() };
        Err(Refusal::Denied(format!("the host does not allow `{route}`; choose {instead}")))
    }
}
