//! How a node treats a session that crashes, and work that is slow to stop.

use std::time::Duration;

/// The supervision settings of every node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct RestartPolicy {
    /// How often a session is restarted without getting further, before it ends as an error.
    pub max_restarts: u32,
    /// How long a write that has started may go on after cancel or a deadline.
    pub grace: Duration,
}

/// Three restarts, and five seconds of grace.
impl Default for RestartPolicy {
    fn default() -> Self {
        Self { max_restarts: 3, grace: Duration::from_secs(5) }
    }
}

impl RestartPolicy {
    /// Sets how often a session is restarted without getting further.
    pub fn max_restarts(self, max_restarts: u32) -> Self {
        Self { max_restarts, ..self }
    }

    /// Sets how long a started write may go on.
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace, ..self }
    }
}

/// One session's crashes.
#[derive(Default)]
pub(crate) struct Crashes {
    in_a_row: u32,
    progress: u64,
}

impl Crashes {
    /// Counts a crash at this `progress`, and returns whether the session starts again.
    pub(crate) fn allow_restart(&mut self, policy: &RestartPolicy, progress: u64) -> bool {
        if progress != self.progress {
            (self.progress, self.in_a_row) = (progress, 0);
        }
        self.in_a_row += 1;
        self.in_a_row <= policy.max_restarts
    }
}
