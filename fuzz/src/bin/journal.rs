//! Any lines, as the records of a run or of a map, are folded into a report or are refused. A run that is not refused can be
//! exported, loaded and replayed.
#![no_main]

use std::future::ready;
use std::time::{Duration, SystemTime};

use depute::journal::store::{Appended, Batch, Claim, Lease, Listing, Store, StoreFuture};
use depute::journal::{Journal, Query, Recording, RunState, StoreError};
use depute::{MapCounts, Posture, ResultHandle, RunId, Runtime};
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
        let is_map = self.0.first().is_some_and(|line| line.starts_with("{\"Map"));
        let summary = serde_json::json!({"posture": "", "task": "", "items": is_map.then(MapCounts::default)});
        let listing = |run| Listing::new(run, RunState::Interrupted, SystemTime::UNIX_EPOCH, summary.to_string());
        Box::pin(ready(Ok(query.run.map(listing).into_iter().collect())))
    }

    fn read_blob(&self, _: ResultHandle) -> StoreFuture<'_, Option<String>> {
        Box::pin(ready(Ok(None)))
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

async fn read_and_replay(journal: Journal) -> Result<(), StoreError> {
    let run = RunId::from_key("run");
    if journal.read(run).await?.is_some_and(|stored| stored.summary.items.is_some()) {
        return journal.read_map_item(run, 0).await.map(drop);
    }
    let Some(recording) = journal.export(run).await? else { return Ok(()) };
    let recording: Recording = recording.to_string().parse().expect("it was just exported");
    let postures = [Posture::new("lead").delegates(["worker"]), Posture::new("worker")];
    let runtime = Runtime::builder().postures(postures).build().expect("the postures are sound");
    runtime.replay(&recording).await.map(drop)
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let journal = Journal::new(Lines(text.lines().map(str::to_owned).collect()));
    let outcome = read_and_replay(journal).now_or_never().expect("this store never waits");
    assert!(matches!(outcome, Ok(()) | Err(StoreError::Unreadable(_))), "{outcome:?}");
});
