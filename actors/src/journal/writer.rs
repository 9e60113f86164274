//! Commits one run's records in order, in groups, and keeps its lease.
//!
//! What is stored is always a prefix of what was recorded. After the first failure nothing more is
//! acknowledged, so no effect that waits for its record starts.

use std::future::pending;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use depute_messages::store::{Appended, Batch, Lease, Store, StoreError};
use depute_messages::{SessionId, Stop};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, timeout};

use super::{Closed, Fact, Record, Scribe};
use crate::budget::StoredAccount;
use crate::contain;

/// A lease that is released when it is dropped.
pub struct Tenure {
    store: Arc<dyn Store>,
    lease: Option<Lease>,
}

impl Tenure {
    /// Guards `lease`.
    pub fn new(store: Arc<dyn Store>, lease: Lease) -> Self {
        Self { store, lease: Some(lease) }
    }

    /// Releases it, and waits for that. If the store fails, the lease lapses by itself.
    pub async fn release(mut self) {
        if let Some(lease) = self.lease.take() {
            let _ = contain(async { self.store.release(lease).await }).await;
        }
    }
}

impl Drop for Tenure {
    fn drop(&mut self) {
        if let (Some(lease), Ok(tokio)) = (self.lease.take(), tokio::runtime::Handle::try_current()) {
            let store = self.store.clone();
            tokio.spawn(async move { store.release(lease).await });
        }
    }
}

/// The way to a run's journal.
pub struct Writer {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) lease: Lease,
    root: SessionId,
    /// The running time of the run's earlier owners, in milliseconds.
    before: u64,
    since: Instant,
    queue: Mutex<Queue>,
    wake: Notify,
    failure: OnceLock<StoreError>,
}

#[derive(Default)]
struct Queue {
    batch: Batch,
    waiting: Vec<oneshot::Sender<()>>,
    closed: Option<Closed>,
    last_at: u64,
}

impl Writer {
    /// A writer for a run that has run for `before` milliseconds. Nothing is stored until it is [started](Self::start).
    pub fn new(store: Arc<dyn Store>, lease: Lease, root: SessionId, before: u64) -> Arc<Self> {
        let (queue, wake, failure) = Default::default();
        Arc::new(Self { store, lease, root, before, since: Instant::now(), queue, wake, failure })
    }

    fn push(&self, facts: impl IntoIterator<Item = (SessionId, Fact)>) {
        let at = self.now();
        let records: Vec<_> = facts.into_iter().map(|(of, fact)| Record::new(at, of, fact).to_json()).collect();
        self.change(|queue| {
            queue.batch.records.extend(records);
            queue.last_at = at;
        });
    }

    /// Replaces the run's line in the store's list.
    pub fn summarise(&self, summary: String) {
        self.change(|queue| queue.batch.summary = Some(summary));
    }

    pub(crate) fn fail(&self, error: StoreError) {
        self.failure.get_or_init(|| error);
        self.nudge();
    }

    pub(crate) fn nudge(&self) {
        self.wake.notify_one();
    }

    fn change(&self, change: impl FnOnce(&mut Queue)) {
        change(&mut self.queue.lock());
        self.nudge();
    }

    /// Commits from the record at `first` on, until it is closed. It stops the run through `stop`.
    pub fn start(
        self: Arc<Self>,
        tenure: Tenure,
        mut first: u64,
        account: Option<Arc<StoredAccount>>,
        stop: impl Fn(Stop) + Send + 'static,
    ) {
        tokio::spawn(async move {
            let closed = loop {
                let is_idle = timeout(self.store.heartbeat(), self.wake.notified()).await.is_err();
                if is_idle {
                    self.tick();
                }
                let (mut batch, waiting, closed) = {
                    let queue = &mut *self.queue.lock();
                    (std::mem::take(&mut queue.batch), std::mem::take(&mut queue.waiting), queue.closed.take())
                };
                batch.first = first;
                first += batch.records.len() as u64;
                let has_news = is_idle || !batch.records.is_empty() || batch.summary.is_some() || !waiting.is_empty();
                match self.commit(has_news.then_some(batch), account.as_ref()).await {
                    Ok(appended) => {
                        if appended == Appended::CancelRequested {
                            stop(Stop::Cancelled);
                        }
                        waiting.into_iter().for_each(|waiter| _ = waiter.send(()));
                    }
                    Err(error) => {
                        self.failure.get_or_init(|| error);
                        stop(Stop::JournalLost);
                    }
                }
                if let Some(closed) = closed {
                    break closed;
                }
            };
            tenure.release().await;
            closed(self.failure.get().cloned().map_or(Ok(()), Err));
        });
    }

    async fn commit(&self, batch: Option<Batch>, account: Option<&Arc<StoredAccount>>) -> Result<Appended, StoreError> {
        if let Some(failure) = self.failure.get() {
            return Err(failure.clone());
        }
        let Some(mut batch) = batch else { return Self::settle(account).await };
        // A bill is in the journal before it is in the account, since a resume sets the account from
        // the journal. The finish comes after both, since it ends the lease that the account needs.
        if batch.finish && account.is_some() {
            let (mut bills, end) = (Batch::default(), batch.records.pop());
            (bills.first, bills.records) = (batch.first, std::mem::replace(&mut batch.records, Vec::from_iter(end)));
            batch.first += bills.records.len() as u64;
            self.append(bills).await?;
            Self::settle(account).await?;
            return self.append(batch).await;
        }
        let appended = self.append(batch).await?;
        Self::settle(account).await.map(|_| appended)
    }

    async fn append(&self, batch: Batch) -> Result<Appended, StoreError> {
        let appended = contain(async { self.store.append(self.lease, batch).await }).await;
        appended.unwrap_or_else(|panic| Err(StoreError::Failed(format!("the store panicked: {panic}"))))
    }

    async fn settle(account: Option<&Arc<StoredAccount>>) -> Result<Appended, StoreError> {
        if let Some(account) = account {
            account.sync().await?;
        }
        Ok(Appended::Fine)
    }

    /// Keeps the running time true to a second or a hundredth, in few records however long the run waits.
    fn tick(&self) {
        let last_at = self.queue.lock().last_at;
        if Duration::from_millis(self.now().saturating_sub(last_at)) >= Duration::from_millis((last_at / 100).max(1000))
        {
            self.record(self.root, Fact::Tick);
        }
    }
}

impl Scribe for Writer {
    fn now(&self) -> u64 {
        self.before.saturating_add(self.since.elapsed().as_millis() as u64)
    }

    fn record(&self, of: SessionId, fact: Fact) {
        self.push([(of, fact)]);
    }

    fn record_all(&self, facts: Vec<(SessionId, Fact)>) {
        self.push(facts);
    }

    fn stored(&self) -> BoxFuture<'_, ()> {
        let (acknowledge, acknowledged) = oneshot::channel();
        self.change(|queue| queue.waiting.push(acknowledge));
        Box::pin(async {
            if acknowledged.await.is_err() {
                pending().await
            }
        })
    }

    fn close(&self, last: Option<Fact>, summary: String, closed: Closed) {
        let last = last.map(|fact| Record::new(self.now(), self.root, fact).to_json());
        self.change(|queue| {
            (queue.batch.finish, queue.batch.summary, queue.closed) = (last.is_some(), Some(summary), Some(closed));
            queue.batch.records.extend(last);
        });
    }
}
