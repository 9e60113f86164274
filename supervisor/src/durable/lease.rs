//! A lease that is given back, however its owner ends.

use std::sync::Arc;

use depute_actors::contain;
use depute_messages::store::{Lease, Store, StoreError};
use tokio::time::{sleep, timeout};

/// A lease that is released when it is dropped.
pub(crate) struct LeaseGuard {
    store: Arc<dyn Store>,
    lease: Option<Lease>,
}

impl LeaseGuard {
    /// Guards `lease`.
    pub(crate) fn new(store: Arc<dyn Store>, lease: Lease) -> Self {
        Self { store, lease: Some(lease) }
    }

    /// Releases it, and waits for the first try.
    pub(crate) async fn release(mut self) {
        if let Some(lease) = self.lease
            && try_release(&*self.store, lease).await
        {
            self.lease = None;
        }
    }
}

impl Drop for LeaseGuard {
    fn drop(&mut self) {
        if let (Some(lease), Ok(tokio)) = (self.lease.take(), tokio::runtime::Handle::try_current()) {
            tokio.spawn(keep_releasing(self.store.clone(), lease));
        }
    }
}

/// Returns whether there is no use in another try.
async fn try_release(store: &dyn Store, lease: Lease) -> bool {
    let released = timeout(store.patience(), contain(async { store.release(lease).await })).await;
    !matches!(released, Err(_) | Ok(Ok(Err(StoreError::Failed(_)))))
}

/// Not every lease lapses by itself: one in SQLite lasts as long as its store is open.
async fn keep_releasing(mut store: Arc<dyn Store>, lease: Lease) {
    while !try_release(&*store, lease).await {
        let (pause, weak) = (store.heartbeat(), Arc::downgrade(&store));
        drop(store);
        sleep(pause).await;
        let Some(still_open) = weak.upgrade() else { return };
        store = still_open;
    }
}
