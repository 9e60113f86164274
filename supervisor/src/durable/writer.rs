//! The queue of one run's records, from which its committer takes them.

use std::future::pending;
use std::pin::pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use depute_actors::contain;
use depute_actors::state::{Clock, Closed, Fact, FactSink, Record};
use depute_messages::inbox::Mail;
use depute_messages::output::Status;
use depute_messages::store::{Batch, Labels, Lease, Store, StoreError, StoreFuture};
use depute_messages::{Blob, Report, ResultHandle, SessionId};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::timeout;

use super::{Summary, inbox};

/// Hears whether all was stored, once the run has been let go.
type Released = Box<dyn FnOnce(Result<(), StoreError>) + Send>;

/// The way to a run's journal.
pub(crate) struct Writer {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) lease: Lease,
    root: SessionId,
    clock: Clock,
    queue: Mutex<Queue>,
    /// The blobs that the store does not have yet, the oldest first.
    blobs: Mutex<Vec<Blob>>,
    pub(super) wake: Notify,
    pub(super) failure: OnceLock<StoreError>,
    /// Whether the store has let a call time out, so that nobody is to wait for it again.
    pub(super) is_hung: AtomicBool,
}

#[derive(Default)]
struct Queue {
    batch: Batch,
    waiting: Vec<oneshot::Sender<()>>,
    closed: Option<Released>,
    last_at: u64,
    /// Whether the committer has gone, as when tokio shuts down under the run.
    is_abandoned: bool,
}

impl Writer {
    /// A writer for the run of `lease`. Nothing is stored until it is [started](Self::start).
    pub(crate) fn new(store: Arc<dyn Store>, lease: Lease, root: SessionId, clock: Clock) -> Arc<Self> {
        let (queue, blobs, wake, failure, is_hung) = Default::default();
        Arc::new(Self { store, lease, root, clock, queue, blobs, wake, failure, is_hung })
    }

    /// Adds the `last` record, if the run has ended, and its `summary`. `released` hears how that went.
    pub(crate) fn finish(&self, last: Option<String>, summary: Summary, released: Released) {
        self.change(|queue| {
            (queue.batch.finish, queue.batch.summary, queue.closed) =
                (last.is_some(), Some(summary.to_json()), Some(released));
            queue.batch.records.extend(last);
        });
        if self.queue.lock().is_abandoned {
            self.abandon();
        }
    }

    /// Replaces the run's line in the store's list.
    pub(crate) fn summarise(&self, summary: String) {
        self.change(|queue| queue.batch.summary = Some(summary));
    }

    /// Gives the run `labels`, with the next records.
    pub(crate) fn label(&self, labels: Labels) {
        self.change(|queue| queue.batch.labels.extend(labels));
    }

    /// Is sent once all that is recorded so far is stored, and is dropped if that fails.
    pub(crate) fn receipt(&self) -> oneshot::Receiver<()> {
        let (acknowledge, acknowledged) = oneshot::channel();
        self.change(|queue| queue.waiting.push(acknowledge));
        acknowledged
    }

    /// Why nothing more is stored.
    pub(crate) fn failure(&self) -> Option<&StoreError> {
        self.failure.get()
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

    /// Takes all that is queued: the records, who waits for them, and who waits for the end.
    pub(super) fn drain(&self) -> (Batch, Vec<oneshot::Sender<()>>, Option<Released>) {
        let queue = &mut *self.queue.lock();
        (std::mem::take(&mut queue.batch), std::mem::take(&mut queue.waiting), queue.closed.take())
    }

    /// Stores the blobs that are queued. Each can be read from the queue until then.
    pub(super) async fn store_blobs(&self) -> Result<(), StoreError> {
        let blobs = self.blobs.lock().clone();
        if let count @ 1.. = blobs.len() {
            self.ask(async { self.store.put_blobs(self.lease, blobs).await }).await?;
            self.blobs.lock().drain(..count);
        }
        Ok(())
    }

    /// Nothing more will be stored. Whoever waits for the end hears so, since it would else keep the run and its store alive.
    pub(super) fn abandon(&self) {
        self.queue.lock().is_abandoned = true;
        if let (.., Some(closed)) = self.drain() {
            closed(Err(StoreError::Failed("the tokio runtime shut down".to_owned())));
        }
    }

    /// The store's answer to `call`. To panic or to hang is to fail.
    pub(crate) async fn ask<T>(&self, call: impl Future<Output = Result<T, StoreError>>) -> Result<T, StoreError> {
        // In steps, so that a freeze of this process counts as one: the answer may be waiting to be read.
        const STEPS: u32 = 20;
        let (patience, mut call) = (self.store.patience(), pin!(contain(call)));
        for _ in (0..STEPS).take_while(|_| !self.is_hung.load(Relaxed)) {
            if let Ok(answer) = timeout(patience / STEPS, &mut call).await {
                return answer.unwrap_or_else(|panic| Err(StoreError::Failed(format!("the store panicked: {panic}"))));
            }
        }
        self.is_hung.store(true, Relaxed);
        Err(StoreError::Failed(format!("the store did not answer within {patience:?}")))
    }

    /// Keeps the running time true to a second or a hundredth, in few records however long the run waits.
    pub(super) fn tick(&self) {
        let last_at = self.queue.lock().last_at;
        if Duration::from_millis(self.clock.now().saturating_sub(last_at))
            >= Duration::from_millis((last_at / 100).max(1000))
        {
            self.append(vec![Record::new(self.clock.now(), self.root, Fact::Tick).to_json()]);
        }
    }
}

impl FactSink for Writer {
    fn append(&self, records: Vec<String>) {
        self.change(|queue| {
            queue.batch.records.extend(records);
            queue.last_at = self.clock.now();
        });
    }

    fn put(&self, blob: &Blob) -> bool {
        self.store.keeps_blobs().then(|| self.blobs.lock().push(blob.clone())).is_some()
    }

    fn read(&self, handle: ResultHandle) -> StoreFuture<'_, Option<String>> {
        let queued = self.blobs.lock().iter().find(|blob| blob.handle == handle).map(|blob| blob.text.to_string());
        match queued {
            Some(text) => Box::pin(async { Ok(Some(text)) }),
            None => Box::pin(self.ask(async move { self.store.read_blob(handle).await })),
        }
    }

    fn records(&self) -> StoreFuture<'_, Vec<String>> {
        Box::pin(self.ask(async { self.store.read(self.lease.run).await }))
    }

    fn mail(&self) -> StoreFuture<'_, Vec<Mail>> {
        Box::pin(self.ask(inbox::mail(&*self.store, self.lease.run)))
    }

    fn stored(&self) -> BoxFuture<'_, ()> {
        let receipt = self.receipt();
        Box::pin(async {
            if receipt.await.is_err() {
                pending().await
            }
        })
    }

    fn close(&self, last: Option<Record>, mut report: Report, closed: Closed) {
        let summary = Summary::of(&report);
        let released = move |stored: Result<(), StoreError>| {
            if let Err(cause) = stored {
                (report.resumable, report.output.status) = (true, Status::Error);
                let rest = std::mem::take(&mut report.output.error);
                report.output.error =
                    format!("the journal failed: {cause}{}{rest}", if rest.is_empty() { "" } else { "; " });
            }
            closed(report);
        };
        self.finish(last.as_ref().map(Record::to_json), summary, Box::new(released));
    }
}
