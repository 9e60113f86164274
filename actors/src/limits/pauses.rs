//! The providers that have asked to be left alone for a while.

use std::collections::HashMap;
use std::time::Duration;

use depute_messages::Name;
use parking_lot::RwLock;
use tokio::time::Instant;

/// A pause longer than this is a provider's mistake, and would outlast the cause.
const LONGEST: Duration = Duration::from_secs(24 * 60 * 60);

/// When each rate-limit group may be sent to again.
#[derive(Default)]
pub struct Pauses(RwLock<HashMap<Name, Instant>>);

impl Pauses {
    pub(crate) fn pause(&self, group: &Name, length: Duration) {
        let now = Instant::now();
        let mut pauses = self.0.write();
        pauses.retain(|_, until| *until > now);
        let until = pauses.entry(group.clone()).or_insert(now);
        *until = (*until).max(now + length.min(LONGEST));
    }

    pub(crate) fn until(&self, group: &str) -> Option<Instant> {
        self.0.read().get(group).copied().filter(|&until| until > Instant::now())
    }
}
