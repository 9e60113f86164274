//! A store in memory, for a paused clock, whose process can be made to die at any commit.

use std::future::{pending, ready};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use depute::journal::store::{Appended, Batch, Claim, Lease, Listing, Store, StoreFuture};
use depute::journal::{Journal, Query, RunState, StoreError};
use depute::{RunId, testing};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

/// Clones share it.
#[derive(Clone, Default)]
pub(crate) struct Disk(Arc<Mutex<Contents>>);

#[derive(Default)]
struct Contents {
    runs: Vec<Row>,
    /// How many more commits succeed, and whether the one that fails is stored all the same.
    fuse: Option<(usize, bool)>,
    /// Makes commits take up to 20 ms, so that records fall into other groups.
    delays: Option<fastrand::Rng>,
    is_hung: bool,
    failing_releases: usize,
}

struct Row {
    lease: Lease,
    state: RunState,
    updated: Instant,
    cancel: bool,
    summary: String,
    records: Vec<String>,
}

impl Disk {
    pub(crate) fn slow(seed: u64) -> Self {
        let disk = Self::default();
        disk.0.lock().delays = Some(fastrand::Rng::with_seed(seed));
        disk
    }

    pub(crate) fn journal(&self) -> Journal {
        Journal::new(self.clone())
    }

    pub(crate) fn fail_after(&self, commits: usize, stored: bool) {
        self.0.lock().fuse = Some((commits, stored));
    }

    /// Makes each commit and release from now on wait for ever.
    pub(crate) fn hang(&self) {
        self.0.lock().is_hung = true;
    }

    pub(crate) fn fail_releases(&self, times: usize) {
        self.0.lock().failing_releases = times;
    }

    async fn unless_hung(&self) {
        let is_hung = self.0.lock().is_hung;
        if is_hung {
            pending().await
        }
    }

    /// The time since the last commit.
    pub(crate) fn silence(&self) -> Duration {
        self.0.lock().runs.iter().map(|row| row.updated.elapsed()).min().unwrap()
    }

    pub(crate) fn records(&self) -> Vec<String> {
        self.0.lock().runs.iter().flat_map(|row| row.records.clone()).collect()
    }

    pub(crate) fn rewrite(&self, change: impl Fn(&mut Vec<String>)) {
        self.0.lock().runs.iter_mut().for_each(|row| change(&mut row.records));
    }

    /// Lets every lease lapse, as if its owner were frozen.
    pub(crate) fn lapse(&self) {
        for row in self.0.lock().runs.iter_mut().filter(|row| row.state == RunState::Running) {
            row.state = RunState::Interrupted;
        }
    }

    fn with<T: Send + 'static>(&self, action: impl FnOnce(&mut Vec<Row>) -> T) -> StoreFuture<'_, T> {
        Box::pin(ready(Ok(action(&mut self.0.lock().runs))))
    }
}

fn held(runs: &mut [Row], lease: Lease) -> Option<&mut Row> {
    runs.iter_mut().find(|row| row.lease == lease && row.state == RunState::Running)
}

impl Store for Disk {
    fn claim(&self, run: RunId, create: bool) -> StoreFuture<'_, Claim> {
        self.with(|runs| {
            if create && runs.iter().all(|row| row.lease.run != run) {
                let (lease, state, updated) = (Lease::new(run, 0), RunState::Interrupted, Instant::now());
                runs.push(Row { lease, state, updated, cancel: false, summary: String::new(), records: Vec::new() });
            }
            match runs.iter_mut().find(|row| row.lease.run == run) {
                None => Claim::Missing,
                Some(Row { state: RunState::Finished, .. }) => Claim::Finished,
                Some(Row { state: RunState::Running, .. }) => Claim::Owned,
                Some(row) => {
                    (row.state, row.lease.fence) = (RunState::Running, row.lease.fence + 1);
                    Claim::Won(row.lease)
                }
            }
        })
    }

    fn append(&self, lease: Lease, batch: Batch) -> StoreFuture<'_, Appended> {
        Box::pin(async move {
            self.unless_hung().await;
            let delay = self.0.lock().delays.as_mut().map(|delays| delays.u64(..20));
            if let Some(delay) = delay {
                sleep(Duration::from_millis(delay)).await;
            }
            let contents = &mut *self.0.lock();
            let blown = contents.fuse.take_if(|(left, _)| std::mem::replace(left, left.saturating_sub(1)) == 0);
            let row = held(&mut contents.runs, lease).ok_or(StoreError::Fenced)?;
            if blown.is_none_or(|(_, stored)| stored) {
                assert_eq!(batch.first, row.records.len() as u64);
                row.records.extend(batch.records);
                (row.summary, row.updated) = (batch.summary.unwrap_or(row.summary.clone()), Instant::now());
                row.state = if batch.finish { RunState::Finished } else { row.state };
            }
            match blown {
                Some(_) => Err(StoreError::Failed("the disk is full".to_owned())),
                None if row.cancel => Ok(Appended::CancelRequested),
                None => Ok(Appended::Fine),
            }
        })
    }

    fn release(&self, lease: Lease) -> StoreFuture<'_, ()> {
        Box::pin(async move {
            self.unless_hung().await;
            let contents = &mut *self.0.lock();
            if let Some(left) = contents.failing_releases.checked_sub(1) {
                contents.failing_releases = left;
                return Err(StoreError::Failed("the disk is full".to_owned()));
            }
            held(&mut contents.runs, lease).into_iter().for_each(|row| row.state = RunState::Interrupted);
            Ok(())
        })
    }

    fn read(&self, run: RunId) -> StoreFuture<'_, Vec<String>> {
        self.with(|runs| runs.iter().filter(|row| row.lease.run == run).flat_map(|row| row.records.clone()).collect())
    }

    fn list(&self, query: Query) -> StoreFuture<'_, Vec<Listing>> {
        self.with(|runs| {
            let all = runs
                .iter()
                .rev()
                .map(|row| Listing::new(row.lease.run, row.state, SystemTime::now(), row.summary.clone()));
            let matches = |it: &Listing| {
                query.run.is_none_or(|run| run == it.run) && query.state.is_none_or(|state| state == it.state)
            };
            all.filter(matches).take(query.limit.unwrap_or(usize::MAX)).collect()
        })
    }

    fn request_cancel(&self, run: RunId) -> StoreFuture<'_, ()> {
        self.with(|runs| runs.iter_mut().filter(|row| row.lease.run == run).for_each(|row| row.cancel = true))
    }

    fn prune(&self, age: Duration) -> StoreFuture<'_, u64> {
        self.with(|runs| {
            runs.extract_if(.., |row| row.state != RunState::Running && row.updated.elapsed() >= age).count() as u64
        })
    }

    fn heartbeat(&self) -> Duration {
        Duration::from_secs(1)
    }
}

#[tokio::test]
async fn a_third_store_with_no_accounts_passes_the_conformance_suite() {
    let disk = Disk::default();
    testing::check_store(&disk, &disk).await;
}
