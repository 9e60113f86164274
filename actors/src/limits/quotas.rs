//! Limits on the requests and tokens that go to a provider in any minute.
//!
//! A request takes its part before it takes a hold, and gives it back a minute after it was sent.
//! So the limit holds however long it then waits for the budget or for a permit.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::{Arc, Weak};
use std::time::Duration;

use depute_messages::model::{NamedModel, RateLimits};
use depute_messages::{Name, RunId, Wait};
use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep_until};

use super::Permits;

const MINUTE: Duration = Duration::from_secs(60);

/// The window of each rate-limit group, for as long as anything counts against it.
#[derive(Default)]
pub struct Quotas(Mutex<HashMap<(Name, RateLimits), Weak<Window>>>);

struct Window {
    requests: Option<Permits>,
    tokens: Option<Permits>,
}

/// One request's part of a minute. Dropped unspent, it is free again at once.
pub(crate) struct Quota {
    _window: Arc<Window>,
    _request: Option<OwnedSemaphorePermit>,
    tokens: Option<OwnedSemaphorePermit>,
    sent: Instant,
}

impl Quotas {
    /// Waits until `model` may be sent a request of `tokens`. One above the limit takes a whole minute's.
    pub(crate) async fn take(&self, model: &NamedModel, run: RunId, tokens: u64) -> Box<Quota> {
        let window = self.window(model);
        let take = async |permits: &Option<Permits>, count| Some(permits.as_ref()?.acquire(run, count).await);
        let _request = take(&window.requests, 1).await;
        let tokens = take(&window.tokens, tokens).await;
        Box::new(Quota { _window: window, _request, tokens, sent: Instant::now() })
    }

    fn window(&self, model: &NamedModel) -> Arc<Window> {
        let (key, mut windows) = ((model.group.clone(), model.rate_limits), self.0.lock());
        windows.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            if windows.len() == windows.capacity() {
                windows.retain(|_, window| window.strong_count() > 0);
            }
            let permits =
                |limit: Option<NonZeroU32>| limit.map(|limit| Permits::new(limit.get() as usize, Wait::RateLimit));
            let window = Arc::new(Window { requests: permits(key.1.requests), tokens: permits(key.1.tokens) });
            windows.insert(key, Arc::downgrade(&window));
            window
        })
    }
}

impl Quota {
    /// Starts its minute.
    pub(crate) fn start(mut self: Box<Self>) -> Box<Self> {
        self.sent = Instant::now();
        self
    }

    /// Frees all but `tokens` now, and the rest when its minute is over.
    pub(crate) fn spend(mut self: Box<Self>, tokens: u64) {
        if let Some(held) = &mut self.tokens {
            drop(held.split(held.num_permits().saturating_sub(usize::try_from(tokens).unwrap_or(usize::MAX))));
        }
        if let Ok(tokio) = tokio::runtime::Handle::try_current() {
            tokio.spawn(async move {
                sleep_until(self.sent + MINUTE).await;
                drop(self);
            });
        }
    }
}
