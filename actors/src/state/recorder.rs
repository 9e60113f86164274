//! A running run's state behind one lock, under which each fact is applied and journalled in one step.
//!
//! So the order in which facts changed the state is the order in which they are stored, whoever records them.

use std::ops::Deref;
use std::sync::Arc;

use depute_messages::inbox::{Decision, Item, Mail};
use depute_messages::store::{StoreError, StoreFuture};
use depute_messages::{Attachment, Blob, CallKey, Report, ResultHandle, SessionId, attachment};
use futures_util::future::BoxFuture;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;

use super::{Fact, Record, TreeState};

/// Takes a run's report, once the run has been let go.
pub type Closed = Box<dyn FnOnce(Report) + Send>;

/// For tests: sees the state after each stored fact.
pub type Observer = Box<dyn Fn(&TreeState) + Send + Sync>;

/// Where a run's records go, in order: to a store, or on a worker, to the owner of the job.
pub trait FactSink: Send + Sync {
    /// Queues records of which all are stored, or none. It does not wait.
    fn append(&self, records: Vec<String>);

    /// Queues `blob` ahead of the next records, and returns true. One that keeps no blobs returns false.
    fn put(&self, _blob: &Blob) -> bool {
        false
    }

    /// The text of a blob that this run holds.
    fn read(&self, _handle: ResultHandle) -> StoreFuture<'_, Option<String>> {
        Box::pin(async { Ok(None) })
    }

    /// The records that the run's store has.
    fn records(&self) -> StoreFuture<'_, Vec<String>> {
        Box::pin(async { Ok(Vec::new()) })
    }

    /// The answers and the messages that the store has for the run.
    fn mail(&self) -> StoreFuture<'_, Vec<Mail>> {
        Box::pin(async { Ok(Vec::new()) })
    }

    /// On a worker: what the owner's inbox decides about `item`.
    fn ask(&self, _key: Option<CallKey>, _item: &Item) -> Option<BoxFuture<'_, Decision>> {
        None
    }

    /// Waits until all that is queued so far is stored, under a lease that still holds. If it
    /// cannot be, this never returns: the run is being stopped.
    fn stored(&self) -> BoxFuture<'_, ()>;

    /// Adds the `last` record, of the root's ending if it has ended, and lets the run go. If not all could be
    /// stored, the `report` that `closed` gets says so.
    fn close(&self, last: Option<Record>, report: Report, closed: Closed);
}

/// A run's running time, which stands still while no process owns the run.
#[derive(Clone, Copy)]
pub struct Clock {
    /// The milliseconds for which earlier owners ran it.
    pub before: u64,
    since: Instant,
}

impl Clock {
    /// The clock of a run that has run for so many milliseconds `before` now.
    pub fn after(before: u64) -> Self {
        Self { before, since: Instant::now() }
    }

    /// The running time in milliseconds.
    pub fn now(&self) -> u64 {
        self.before.saturating_add(self.since.elapsed().as_millis() as u64)
    }
}

/// The owner of a running run's state.
pub struct Recorder {
    state: Mutex<TreeState>,
    /// The run's clock.
    pub clock: Clock,
    /// The run's journal.
    pub sink: Option<Arc<dyn FactSink>>,
    observer: Option<Observer>,
    /// After the state, so that it is dropped after that.
    _attachments: FreesAttachments,
}

/// When it is dropped, the process lets go of the attachments that are no longer in use.
struct FreesAttachments;

impl Drop for FreesAttachments {
    fn drop(&mut self) {
        attachment::free_unused();
    }
}

/// The lock on the state. The facts that are recorded under it are stored together, or not at all.
///
/// Nothing of the host's may be called while it is held.
pub struct Transaction<'a> {
    recorder: &'a Recorder,
    state: MutexGuard<'a, TreeState>,
    records: Vec<String>,
}

impl Recorder {
    /// Goes on from `state`, all of which `sink` has been given.
    pub fn new(state: TreeState, clock: Clock, sink: Option<Arc<dyn FactSink>>, observer: Option<Observer>) -> Self {
        Self { state: Mutex::new(state), clock, sink, observer, _attachments: FreesAttachments }
    }

    /// Takes the lock, to read the state or to record facts.
    pub fn lock(&self) -> Transaction<'_> {
        Transaction { recorder: self, state: self.state.lock(), records: Vec::new() }
    }

    /// Waits until the journal, if there is one, has all that has been recorded.
    pub async fn stored(&self) {
        if let Some(sink) = &self.sink {
            sink.stored().await;
        }
    }

    /// The text of a `handle` that the run holds, which is `in_memory` or else in the store.
    pub async fn text(&self, handle: ResultHandle, in_memory: Option<Arc<str>>) -> Result<Arc<str>, StoreError> {
        let text = match (in_memory, &self.sink) {
            (None, Some(sink)) => sink.read(handle).await?.map(Arc::from),
            (text, _) => text,
        };
        text.ok_or_else(|| StoreError::Unreadable(format!("the journal no longer has the text of {handle}")))
    }
}

impl Transaction<'_> {
    /// Gives a session the handles of `attachments`.
    pub fn attach<'a>(&mut self, of: SessionId, attachments: impl IntoIterator<Item = &'a Attachment>) {
        attachments.into_iter().for_each(|attachment| self.keep(of, attachment.blob()));
    }

    /// Applies and journals a fact, and returns whether its session has a new step.
    /// A fact that makes no sense is refused, and so cannot damage the journal.
    pub fn try_record(&mut self, of: SessionId, fact: Fact) -> Result<bool, StoreError> {
        let record = Record::new(self.recorder.clock.now(), of, fact);
        let json = self.recorder.sink.is_some().then(|| record.to_json());
        let has_step = self.state.apply(record)?;
        self.records.extend(json);
        self.recorder.observer.iter().for_each(|observe| observe(&self.state));
        Ok(has_step)
    }

    /// As [`try_record`](Self::try_record), for a fact of this process. Such a fact is refused only if it comes
    /// from a thread that outlived its session.
    pub fn record(&mut self, of: SessionId, fact: Fact) -> bool {
        self.try_record(of, fact).unwrap_or(false)
    }

    /// Gives a session the handle of `blob`. Its text goes to the store if that keeps blobs, and else into the fact.
    pub fn keep(&mut self, of: SessionId, blob: Blob) {
        if self.index_of(of).is_some_and(|index| self.sessions[index].progress().handles.get(blob.handle).is_none()) {
            let is_stored = self.recorder.sink.as_ref().is_some_and(|sink| sink.put(&blob));
            self.record(of, Fact::Kept { handle: blob.handle, text: (!is_stored).then_some(blob.text) });
        }
    }

    /// Records how something ended. If that is only because the run is being `set_aside`, the fact is applied for
    /// the report and is not stored, so that a resume takes the work up again.
    pub fn record_ending(&mut self, of: SessionId, fact: Fact, set_aside: bool) {
        match set_aside {
            true => {
                self.state.is_set_aside = true;
                self.apply(of, fact);
                self.state.is_set_aside = false;
            }
            false => _ = self.record(of, fact),
        }
    }

    /// Applies a fact that somebody else stores, or nobody.
    pub fn apply(&mut self, of: SessionId, fact: Fact) {
        let _ = self.state.apply(Record::new(self.recorder.clock.now(), of, fact));
    }

    /// Whether anything that has been recorded under this lock is for a journal.
    pub fn has_records(&self) -> bool {
        !self.records.is_empty()
    }

    /// Frees the transcript of a session that has ended and will not be continued. The journal keeps it.
    pub fn release(&mut self, index: usize) {
        let session = &mut self.state.sessions[index];
        session.progress.take_if(|_| session.ended.is_some());
    }

    /// Frees all that is kept in order to continue the child of a session's call `key`, which has ended.
    pub fn release_named(&mut self, index: usize, key: CallKey) {
        self.sessions[index].attempts(key).collect::<Vec<_>>().into_iter().for_each(|child| self.release(child));
        let child = self.state.named_mut(index, key).entry(key);
        child.hit.iter_mut().for_each(|hit| hit.conversation = Vec::new());
        child.background.iter_mut().for_each(|(_, delegation)| delegation.task = "".into());
    }

    /// Frees the transcripts and the results of a run that has its report, since a handle may keep its state.
    /// The texts that the root holds stay, for the host to read.
    pub fn release_all(&mut self) {
        (1..self.sessions.len()).for_each(|index| self.release(index));
        let state = &mut *self.state;
        (state.sessions[0].progress_mut().log, state.delegated) = Default::default();
    }
}

impl Deref for Transaction<'_> {
    type Target = TreeState;

    fn deref(&self) -> &TreeState {
        &self.state
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        if let Some(sink) = self.recorder.sink.as_ref().filter(|_| self.has_records()) {
            sink.append(std::mem::take(&mut self.records));
        }
    }
}
