//! The task that commits one run's records in order, in groups, and keeps its lease.
//!
//! What is stored is always a prefix of what was recorded. After the first failure nothing more is
//! acknowledged, so no effect that waits for its record starts.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use depute_messages::Stop;
use depute_messages::store::{Appended, Batch, StoreError};
use tokio::time::{Instant, timeout};

use super::lease::LeaseGuard;
use super::{StoredAccount, Writer};

struct Committer<F> {
    writer: Arc<Writer>,
    /// How many records the store has.
    stored: u64,
    /// When the last append, which renewed the lease, was sent.
    renewed: Instant,
    account: Option<StoredAccount>,
    stop: F,
}

impl Writer {
    /// Commits after the records that are `stored`, until it is closed. It stops the run through `stop`.
    pub(crate) fn start(
        self: Arc<Self>,
        guard: LeaseGuard,
        stored: u64,
        account: Option<StoredAccount>,
        stop: impl Fn(Stop) + Send + 'static,
    ) {
        tokio::spawn(Committer { writer: self, stored, renewed: Instant::now(), account, stop }.run(guard));
    }
}

impl<F: Fn(Stop)> Committer<F> {
    async fn run(mut self, guard: LeaseGuard) {
        let closed = loop {
            let _ = timeout(self.until_heartbeat(), self.writer.wake.notified()).await;
            // By the clock and not by silence, since an account wakes this without a record to add.
            let is_due = self.until_heartbeat().is_zero();
            if is_due {
                self.writer.tick();
            }
            let (batch, waiting, closed) = self.writer.drain();
            let has_news = is_due
                || !batch.records.is_empty()
                || batch.summary.is_some()
                || !batch.labels.is_empty()
                || !waiting.is_empty();
            match self.commit(has_news.then_some(batch)).await {
                Ok(()) => waiting.into_iter().for_each(|waiter| _ = waiter.send(())),
                Err(error) => {
                    self.writer.failure.get_or_init(|| error);
                    self.renewed = Instant::now();
                    (self.stop)(Stop::JournalLost);
                }
            }
            if let Some(closed) = closed {
                break closed;
            }
        };
        match self.writer.is_hung.load(Relaxed) {
            true => drop(guard),
            false => guard.release().await,
        }
        closed(self.writer.failure.get().cloned().map_or(Ok(()), Err));
    }

    fn until_heartbeat(&self) -> Duration {
        self.writer.store.heartbeat().saturating_sub(self.renewed.elapsed())
    }

    async fn commit(&mut self, batch: Option<Batch>) -> Result<(), StoreError> {
        if let Some(failure) = self.writer.failure.get() {
            return Err(failure.clone());
        }
        let Some(mut batch) = batch else { return self.settle().await };
        // No record may name a blob that the store does not have.
        self.writer.store_blobs().await?;
        // A bill is in the journal before it is in the account, since a resume sets the account from
        // the journal. The finish comes after both, since it ends the lease that the account needs.
        if batch.finish && self.account.is_some() {
            let (mut bills, end) = (Batch::default(), batch.records.pop());
            bills.records = std::mem::replace(&mut batch.records, Vec::from_iter(end));
            self.append(bills).await?;
            self.settle().await?;
            return self.append(batch).await;
        }
        self.append(batch).await?;
        self.settle().await
    }

    async fn append(&mut self, mut batch: Batch) -> Result<(), StoreError> {
        (batch.first, self.renewed) = (self.stored, Instant::now());
        self.stored += batch.records.len() as u64;
        let writer = &*self.writer;
        if writer.ask(async { writer.store.append(writer.lease, batch).await }).await? == Appended::CancelRequested {
            (self.stop)(Stop::Cancelled);
        }
        Ok(())
    }

    /// Keeps the lease meanwhile, since the account may have many draws to make first.
    async fn settle(&mut self) -> Result<(), StoreError> {
        let Some(account) = self.account.clone() else { return Ok(()) };
        let mut syncing = pin!(account.sync());
        loop {
            match timeout(self.until_heartbeat(), &mut syncing).await {
                Ok(synced) => return synced,
                Err(_) => self.append(Batch::default()).await?,
            }
        }
    }
}

impl<F> Drop for Committer<F> {
    fn drop(&mut self) {
        self.writer.abandon();
    }
}
