//! Any lines, as the records of a run, are folded into a report or are refused.
#![no_main]

use std::future::ready;
use std::time::{Duration, SystemTime};

use depute::RunId;
use depute::journal::store::{Appended, Batch, Claim, Lease, Listing, Store, StoreFuture};
use depute::journal::{Journal, Query, RunState, StoreError};
use futures_util::FutureExt;

/// A store of one run, which can only be read.
struct Lines(Vec<String>);

fn read_only<'a, T: Send + 'a>() -> StoreFuture<'a, T> {
    Box::pin(ready(Err(StoreError::Failed("it is read-only".to_owned()))))
}

impl Store for Lines {
    fn read(&self, _: RunId) -> StoreFuture<'_, Vec<String>> {
        Box::pin(ready(Ok(self.0.clone())))
    }

    fn list(&self, query: Query) -> StoreFuture<'_, Vec<Listing>> {
        let listing = |run| Listing::new(run, RunState::Interrupted, SystemTime::UNIX_EPOCH, String::new());
        Box::pin(ready(Ok(query.run.map(listing).into_iter().collect())))
    }

    fn claim(&self, _: RunId, _: bool) -> StoreFuture<'_, Claim> {
        read_only()
    }

    fn append(&self, _: Lease, _: Batch) -> StoreFuture<'_, Appended> {
        read_only()
    }

    fn release(&self, _: Lease) -> StoreFuture<'_, ()> {
        read_only()
    }

    fn request_cancel(&self, _: RunId) -> StoreFuture<'_, ()> {
        read_only()
    }

    fn prune(&self, _: Duration) -> StoreFuture<'_, u64> {
        read_only()
    }

    fn heartbeat(&self) -> Duration {
        Duration::MAX
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let journal = Journal::new(Lines(text.lines().map(str::to_owned).collect()));
    let read = journal.read(RunId::from_key("run")).now_or_never().expect("this store never waits");
    assert!(matches!(read, Ok(_) | Err(StoreError::Unreadable(_))));
});
