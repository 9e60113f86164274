//! A limit on concurrency that runs share fairly.

use std::collections::HashMap;
use std::sync::Arc;

use depute_messages::{RunId, Wait};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::telemetry::Gauge;

/// Permits for which runs take turns.
///
/// The semaphore serves waiters in order, and each run's lane lets only one of its own wait there.
/// A run with one request is therefore behind at most one request of each other run.
pub struct Permits {
    semaphore: Arc<Semaphore>,
    /// How many there are.
    pub total: usize,
    reason: Wait,
    lanes: Mutex<HashMap<RunId, Lane>>,
}

#[derive(Default)]
struct Lane {
    queue: Arc<tokio::sync::Mutex<()>>,
    waiting: usize,
}

/// A request that waits in its run's lane. The lane is removed when the last of them is dropped.
struct Waiter<'a>(&'a Permits, RunId);

impl Permits {
    /// So many permits. Whoever has to wait for one is counted under `reason`.
    pub fn new(total: usize, reason: Wait) -> Self {
        let total = total.min(Semaphore::MAX_PERMITS);
        Self { semaphore: Arc::new(Semaphore::new(total)), total, reason, lanes: Mutex::default() }
    }

    /// How many are taken.
    pub fn in_use(&self) -> usize {
        self.total - self.semaphore.available_permits()
    }

    /// Waits for the turn of `run`, and takes so many, or all if there are fewer.
    pub async fn acquire(&self, run: RunId, count: u64) -> OwnedSemaphorePermit {
        let count = u32::try_from(count.min(self.total as u64)).unwrap_or(u32::MAX);
        match self.semaphore.clone().try_acquire_many_owned(count) {
            Ok(permit) => permit,
            Err(_) => Box::pin(self.wait(run, count)).await,
        }
    }

    async fn wait(&self, run: RunId, count: u32) -> OwnedSemaphorePermit {
        let queue = {
            let mut lanes = self.lanes.lock();
            let lane = lanes.entry(run).or_default();
            lane.waiting += 1;
            lane.queue.clone()
        };
        let _waiting = Gauge::wait(self.reason);
        let _waiter = Waiter(self, run);
        let _turn = queue.lock().await;
        self.semaphore.clone().acquire_many_owned(count).await.expect("the semaphore is never closed")
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        let mut lanes = self.0.lanes.lock();
        if let Some(lane) = lanes.get_mut(&self.1) {
            lane.waiting -= 1;
            if lane.waiting == 0 {
                lanes.remove(&self.1);
            }
        }
    }
}
