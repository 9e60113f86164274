//! A store in memory with faults: its process can be made to die at any commit.

use std::collections::HashMap;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use depute::inbox::{InboxQuery, ItemId};
use depute::journal::store::{Appended, Batch, Blob, Claim, InboxUpdate, Lease, Listing, Store, StoreFuture};
use depute::journal::{Journal, Query, StoreError};
use depute::testing::MemoryStore;
use depute::{ResultHandle, RunId};
use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

/// Clones share it.
#[derive(Clone, Default)]
pub(crate) struct Disk {
    store: MemoryStore,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// How many more commits succeed, and whether the one that fails is stored all the same.
    fuse: Option<(usize, bool)>,
    /// Makes commits take up to 20 ms, so that records fall into other groups.
    delays: Option<fastrand::Rng>,
    is_hung: bool,
    lacks_blobs: bool,
    blob_bytes: usize,
    failing_releases: usize,
    leases: Vec<Lease>,
    last_commit: Option<Instant>,
    /// What is read in place of so many first records of a run.
    rewritten: HashMap<RunId, (usize, Vec<String>)>,
}

fn now<T>(answer: StoreFuture<'_, T>) -> T {
    answer.now_or_never().unwrap().unwrap()
}

fn full() -> StoreError {
    StoreError::Failed("the disk is full".to_owned())
}

impl Disk {
    pub(crate) fn slow(seed: u64) -> Self {
        let disk = Self::default();
        disk.state.lock().delays = Some(fastrand::Rng::with_seed(seed));
        disk
    }

    /// As a store that was written before there were blobs or an inbox.
    pub(crate) fn without_blobs() -> Self {
        let disk = Self::default();
        disk.state.lock().lacks_blobs = true;
        disk
    }

    pub(crate) fn journal(&self) -> Journal {
        Journal::new(self.clone())
    }

    pub(crate) fn fail_after(&self, commits: usize, stored: bool) {
        self.state.lock().fuse = Some((commits, stored));
    }

    /// Makes each commit and release from now on wait for ever.
    pub(crate) fn hang(&self) {
        self.state.lock().is_hung = true;
    }

    pub(crate) fn fail_releases(&self, times: usize) {
        self.state.lock().failing_releases = times;
    }

    async fn unless_hung(&self) {
        let is_hung = self.state.lock().is_hung;
        if is_hung {
            pending().await
        }
    }

    /// The time since the last commit.
    pub(crate) fn silence(&self) -> Duration {
        self.state.lock().last_commit.unwrap().elapsed()
    }

    fn runs(&self) -> impl Iterator<Item = RunId> {
        now(self.list(Query::default())).into_iter().rev().map(|listing| listing.run)
    }

    pub(crate) fn records(&self) -> Vec<String> {
        self.runs().flat_map(|run| now(self.read(run))).collect()
    }

    pub(crate) fn blob_bytes(&self) -> usize {
        self.state.lock().blob_bytes
    }

    pub(crate) fn rewrite(&self, change: impl Fn(&mut Vec<String>)) {
        for run in self.runs() {
            let (stored, mut records) = (now(self.store.read(run)).len(), now(self.read(run)));
            change(&mut records);
            self.state.lock().rewritten.insert(run, (stored, records));
        }
    }

    /// Lets every lease lapse, as if its owner were frozen.
    pub(crate) fn lapse(&self) {
        self.state.lock().leases.drain(..).for_each(|lease| now(self.store.release(lease)));
    }
}

impl Store for Disk {
    fn claim(&self, run: RunId, create: bool) -> StoreFuture<'_, Claim> {
        Box::pin(self.store.claim(run, create).inspect(move |claim| {
            if let Ok(Claim::Won(lease)) = claim {
                self.state.lock().leases.push(*lease);
            }
        }))
    }

    fn append(&self, lease: Lease, mut batch: Batch) -> StoreFuture<'_, Appended> {
        Box::pin(async move {
            self.unless_hung().await;
            let delay = self.state.lock().delays.as_mut().map(|delays| delays.u64(..20));
            if let Some(delay) = delay {
                sleep(Duration::from_millis(delay)).await;
            }
            let blown =
                self.state.lock().fuse.take_if(|(left, _)| std::mem::replace(left, left.saturating_sub(1)) == 0);
            if blown.is_some_and(|(_, stored)| !stored) {
                (batch.records, batch.summary, batch.finish) = Default::default();
            }
            let appended = self.store.append(lease, batch).await;
            let appended = appended.inspect_err(|error| assert_eq!(*error, StoreError::Fenced))?;
            self.state.lock().last_commit = Some(Instant::now());
            if blown.is_some() { Err(full()) } else { Ok(appended) }
        })
    }

    fn release(&self, lease: Lease) -> StoreFuture<'_, ()> {
        Box::pin(async move {
            self.unless_hung().await;
            let failing = self.state.lock().failing_releases;
            self.fail_releases(failing.saturating_sub(1));
            if failing > 0 { Err(full()) } else { self.store.release(lease).await }
        })
    }

    fn read(&self, run: RunId) -> StoreFuture<'_, Vec<String>> {
        Box::pin(async move {
            let mut records = self.store.read(run).await?;
            if let Some((first, rewritten)) = self.state.lock().rewritten.get(&run) {
                records.splice(..*first, rewritten.clone());
            }
            Ok(records)
        })
    }

    fn list(&self, query: Query) -> StoreFuture<'_, Vec<Listing>> {
        self.store.list(query)
    }

    fn request_cancel(&self, run: RunId) -> StoreFuture<'_, ()> {
        self.store.request_cancel(run)
    }

    fn prune(&self, age: Duration) -> StoreFuture<'_, u64> {
        self.store.prune(age)
    }

    fn keeps_blobs(&self) -> bool {
        !self.state.lock().lacks_blobs
    }

    fn put_blobs(&self, lease: Lease, blobs: Vec<Blob>) -> StoreFuture<'_, ()> {
        self.state.lock().blob_bytes += blobs.iter().map(|blob| blob.text.len()).sum::<usize>();
        self.store.put_blobs(lease, blobs)
    }

    fn read_blob(&self, handle: ResultHandle) -> StoreFuture<'_, Option<String>> {
        self.store.read_blob(handle)
    }

    fn reopen(&self, run: RunId) -> StoreFuture<'_, ()> {
        self.store.reopen(run)
    }

    fn keeps_inbox(&self) -> bool {
        self.keeps_blobs()
    }

    fn update_inbox(&self, lease: Lease, update: InboxUpdate) -> StoreFuture<'_, Vec<ItemId>> {
        self.store.update_inbox(lease, update)
    }

    fn items(&self, query: InboxQuery) -> StoreFuture<'_, Vec<String>> {
        self.store.items(query)
    }

    fn item(&self, id: ItemId) -> StoreFuture<'_, Option<String>> {
        self.store.item(id)
    }

    fn answer(&self, id: ItemId, mail: String) -> StoreFuture<'_, Option<String>> {
        self.store.answer(id, mail)
    }

    fn send(&self, run: RunId, id: ItemId, mail: String) -> StoreFuture<'_, bool> {
        self.store.send(run, id, mail)
    }

    fn mail(&self, run: RunId) -> StoreFuture<'_, Vec<String>> {
        self.store.mail(run)
    }

    fn heartbeat(&self) -> Duration {
        self.store.heartbeat()
    }
}
