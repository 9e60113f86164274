//! The providers that have answered and are now down. One request at a time probes each, while the rest wait.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use depute_messages::Name;
use depute_messages::model::NamedModel;
use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

/// So many failures with no answer between them are an outage. Fewer may be one request's own.
const FAILURES: u32 = 3;
/// The time between probes is a quarter of the outage so far, within these.
const SHORTEST_GAP: Duration = Duration::from_millis(250);
const LONGEST_GAP: Duration = Duration::from_secs(15);
/// Patience beyond this is taken to be this, so that times can be added.
const LONGEST_PATIENCE: Duration = Duration::from_secs(366 * 24 * 60 * 60);

/// The health of each rate-limit group that has answered. With no patience it keeps nothing.
#[derive(Default)]
pub struct Outages {
    patience: Duration,
    groups: RwLock<HashMap<Name, Arc<Group>>>,
}

#[derive(Default)]
struct Group {
    health: Mutex<Health>,
    /// The requests that wait, in order. The first of them holds the lock.
    line: tokio::sync::Mutex<()>,
    recovered: Notify,
}

/// What is known of one provider. No I/O and no clock.
#[derive(Default)]
struct Health {
    /// The times of the first and the last failure since its last answer, and how many there were.
    failing: Option<(Instant, Instant, u32)>,
    /// When the last request that had waited was let through.
    passed: Option<Instant>,
    /// How many have been let through since it recovered.
    returned: u32,
    waiting: usize,
    /// The message of its last failure.
    why: String,
}

/// How a request got past an outage.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Passage {
    /// The provider is thought to be up, or is no longer waited for.
    Open,
    /// The request is to find out whether the provider is back.
    Probe,
    /// Patience ran out while the request waited.
    Expired,
}

impl Health {
    /// When the outage began, if there is one.
    fn down_since(&self) -> Option<Instant> {
        self.failing.filter(|&(.., count)| count >= FAILURES).map(|(since, ..)| since)
    }

    /// When the first request in line may go, and as what.
    fn next(&self, patience: Duration) -> Option<(Instant, Passage)> {
        let (Some(since), Some((_, failed, _))) = (self.down_since(), self.failing) else {
            // The gaps shrink as 1/n, so the number that have returned grows by a like factor in each moment.
            return self.passed.map(|passed| (passed + SHORTEST_GAP / (self.returned + 1), Passage::Open));
        };
        let last = self.passed.map_or(failed, |passed| passed.max(failed));
        let probe = last + ((last - since) / 4).clamp(SHORTEST_GAP, LONGEST_GAP);
        Some(if probe < since + patience { (probe, Passage::Probe) } else { (since + patience, Passage::Expired) })
    }
}

/// Counts a request as waiting until this is dropped.
struct InLine<'a>(&'a Group);

impl Drop for InLine<'_> {
    fn drop(&mut self) {
        self.0.health.lock().waiting -= 1;
    }
}

impl Outages {
    /// Waits so long for a provider that has answered before.
    pub fn new(patience: Duration) -> Self {
        Self { patience: patience.min(LONGEST_PATIENCE), groups: RwLock::default() }
    }

    /// A model that has a fallback is never waited for.
    fn is_patient_with(&self, model: &NamedModel) -> bool {
        !self.patience.is_zero() && model.fallback.is_none()
    }

    fn group(&self, model: &NamedModel) -> Option<Arc<Group>> {
        self.is_patient_with(model).then(|| self.groups.read().get(&model.group).cloned()).flatten()
    }

    /// Notes that the provider has answered at some time, so that it is worth waiting for.
    pub(crate) fn trust(&self, model: &NamedModel) {
        if self.is_patient_with(model) && self.group(model).is_none() {
            self.groups.write().entry(model.group.clone()).or_default();
        }
    }

    /// Notes that the provider is up.
    pub(crate) fn answered(&self, model: &NamedModel) {
        let Some(group) = self.group(model) else { return self.trust(model) };
        let mut health = group.health.lock();
        if health.down_since().is_some() {
            (health.passed, health.returned) = (Some(Instant::now()), 0);
            group.recovered.notify_waiters();
        }
        health.failing = None;
    }

    /// Notes a failure of a request that first failed at `first`, and returns whether patience lasts for it.
    pub(crate) fn failed(&self, model: &NamedModel, first: Instant, why: &str) -> bool {
        let Some(group) = self.group(model) else { return false };
        let (now, mut health) = (Instant::now(), group.health.lock());
        // After a long silence, nothing shows that this is still the same outage.
        let recent = health.failing.filter(|&(_, last, _)| now - last < self.patience.max(LONGEST_GAP * 2));
        let (since, count) = recent.map_or((now, 1), |(since, _, count)| (since, count.saturating_add(1)));
        (health.failing, health.why) = (Some((since, now, count)), why.to_owned());
        drop(health);
        if count == FAILURES {
            tracing::warn!("{why}; waiting up to {:?} for the provider", self.patience);
        }
        now - since.min(first) < self.patience
    }

    /// Why a request whose wait has [expired](Passage::Expired) gets no reply.
    pub(crate) fn describe(&self, model: &NamedModel) -> String {
        let why = self.group(model).map(|group| group.health.lock().why.clone()).unwrap_or_default();
        format!("{why} (still so after {:?}, which is the limit of patience)", self.patience)
    }

    /// Whether the provider is down, and is still waited for.
    pub(crate) fn is_down(&self, model: &NamedModel) -> bool {
        let since = self.group(model).and_then(|group| group.health.lock().down_since());
        since.is_some_and(|since| since.elapsed() < self.patience)
    }

    /// Whether a request has to [wait](Self::wait): the provider is down, or others are still returning to it.
    pub(crate) fn has_line(&self, model: &NamedModel) -> bool {
        let is_returning = |health: &Health| health.waiting > 0 && health.down_since().is_none();
        self.is_down(model) || self.group(model).is_some_and(|group| is_returning(&group.health.lock()))
    }

    /// Waits until it is this request's turn to probe, or to return.
    pub(crate) async fn wait(&self, model: &NamedModel) -> Passage {
        let Some(group) = self.group(model) else { return Passage::Open };
        group.health.lock().waiting += 1;
        let (_in_line, _first) = (InLine(&group), group.line.lock().await);
        loop {
            let recovered = pin!(group.recovered.notified());
            let at = {
                let health = &mut *group.health.lock();
                match health.next(self.patience) {
                    Some((at, _)) if at > Instant::now() => at,
                    Some((at, passage)) => {
                        // The gaps of those that return can be shorter than a timer's, so they are added up.
                        health.passed = Some(if passage == Passage::Open { at } else { Instant::now() });
                        health.returned = health.returned.saturating_add(1);
                        return passage;
                    }
                    None => return Passage::Open,
                }
            };
            let _ = timeout_at(at, recovered).await;
        }
    }
}
