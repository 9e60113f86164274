//! A store in memory.

mod inbox;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use depute_messages::inbox::ItemId;
use depute_messages::store::{
    Appended, Batch, Claim, Draw, InboxQuery, InboxUpdate, Lease, Listing, Query, RunState, Store, StoreError,
    StoreFuture,
};
use depute_messages::{Balance, Blob, Cost, Funds, ResultHandle, RunId, Tokens};
use parking_lot::Mutex;
use tokio::time::Instant;

/// A store in memory, with accounts, that works on tokio's paused clock. Clones share the data.
///
/// A lease never lapses: a run can be resumed once its owner has let it go, as after a suspend.
#[derive(Clone, Default)]
pub struct MemoryStore(Arc<Mutex<Tables>>);

#[derive(Default)]
struct Tables {
    /// The oldest first.
    runs: Vec<Row>,
    accounts: HashMap<String, Account>,
    blobs: HashMap<ResultHandle, Blob>,
    /// The oldest first.
    inbox: Vec<inbox::Entry>,
}

struct Row {
    listing: Listing,
    fence: u64,
    updated: Instant,
    cancel: bool,
    waits: bool,
    records: Vec<String>,
    blobs: Vec<ResultHandle>,
    /// The account that it draws on, and its part in that.
    part: Option<(String, Draw)>,
}

#[derive(Default)]
struct Account {
    /// All that was put in; `None` for no limit.
    tokens: Option<Tokens>,
    cost: Option<Cost>,
    /// What pruned runs drew.
    pruned: Funds,
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    fn with<'a, T>(
        &'a self,
        work: impl FnOnce(&mut Tables) -> Result<T, StoreError> + Send + 'a,
    ) -> StoreFuture<'a, T> {
        Box::pin(async move { work(&mut self.0.lock()) })
    }
}

impl Row {
    fn new(run: RunId) -> Self {
        let listing = Listing::new(run, RunState::Interrupted, SystemTime::now(), String::new());
        Self {
            listing,
            fence: 0,
            updated: Instant::now(),
            cancel: false,
            waits: false,
            records: Vec::new(),
            blobs: Vec::new(),
            part: None,
        }
    }

    fn is_owned(&self) -> bool {
        self.listing.state == RunState::Running
    }
}

impl Tables {
    fn row(&mut self, run: RunId) -> Option<&mut Row> {
        self.runs.iter_mut().rfind(|row| row.listing.run == run)
    }

    fn leased(&mut self, lease: Lease) -> Result<&mut Row, StoreError> {
        self.row(lease.run).filter(|row| row.is_owned() && row.fence == lease.fence).ok_or(StoreError::Fenced)
    }

    /// Deletes the runs that have no owner and are `chosen`, and counts them.
    fn remove(&mut self, chosen: impl Fn(&Row) -> bool) -> u64 {
        let Self { runs, accounts, blobs, inbox } = self;
        let gone: Vec<Row> = runs.extract_if(.., |row| !row.is_owned() && chosen(row)).collect();
        for (name, draw) in gone.iter().filter_map(|row| row.part.clone()) {
            let pruned = &mut accounts.entry(name).or_default().pruned;
            add(pruned, draw.spent);
            add(pruned, draw.held);
        }
        inbox.retain(|entry| gone.iter().all(|row| row.listing.run != entry.run));
        let mut unused = std::mem::take(blobs);
        let mut used: Vec<ResultHandle> = runs.iter().flat_map(|row| row.blobs.clone()).collect();
        while let Some(handle) = used.pop() {
            if let Some(blob) = unused.remove(&handle) {
                used.extend(&blob.needs);
                blobs.insert(handle, blob);
            }
        }
        gone.len() as u64
    }

    /// The balance without the part of the run `but`.
    fn balance(&self, name: &str, but: Option<RunId>) -> Result<Balance, StoreError> {
        let account = self.accounts.get(name).ok_or_else(|| StoreError::NoAccount(name.to_owned()))?;
        let (mut spent, mut held) = (account.pruned, Funds::default());
        for row in self.runs.iter().filter(|row| Some(row.listing.run) != but) {
            if let Some((_, draw)) = row.part.as_ref().filter(|(drawn_on, _)| drawn_on == name) {
                add(&mut spent, draw.spent);
                add(if row.is_owned() { &mut held } else { &mut spent }, draw.held);
            }
        }
        Ok(Balance::new(account.tokens, account.cost, spent, held))
    }
}

fn add(sum: &mut Funds, more: Funds) {
    sum.tokens += more.tokens;
    sum.cost += more.cost;
}

impl Store for MemoryStore {
    fn claim(&self, run: RunId, create: bool) -> StoreFuture<'_, Claim> {
        self.with(move |tables| {
            if create && tables.row(run).is_none() {
                tables.runs.push(Row::new(run));
            }
            Ok(match tables.row(run) {
                None => Claim::Missing,
                Some(row) if row.is_owned() => Claim::Owned,
                Some(row) if row.listing.state == RunState::Finished => Claim::Finished,
                Some(row) => {
                    (row.listing.state, row.fence) = (RunState::Running, row.fence + 1);
                    Claim::Won(Lease::new(run, row.fence))
                }
            })
        })
    }

    fn append(&self, lease: Lease, batch: Batch) -> StoreFuture<'_, Appended> {
        self.with(move |tables| {
            let row = tables.leased(lease)?;
            let (first, stored) = (batch.first, row.records.len() as u64);
            if first != stored {
                return Err(StoreError::Failed(format!("a batch follows {first} records, and the run has {stored}")));
            }
            if !batch.records.is_empty() {
                row.updated = Instant::now();
            }
            row.records.extend(batch.records);
            row.listing.labels.extend(batch.labels);
            if let Some(summary) = batch.summary {
                row.listing.summary = summary;
            }
            let appended = if row.cancel { Appended::CancelRequested } else { Appended::Fine };
            if batch.finish {
                (row.listing.state, row.waits) = (RunState::Finished, false);
                tables.close_items(lease.run, &[]);
            }
            Ok(appended)
        })
    }

    fn release(&self, lease: Lease) -> StoreFuture<'_, ()> {
        self.with(move |tables| {
            if let Ok(row) = tables.leased(lease) {
                row.listing.state = RunState::Interrupted;
            }
            Ok(())
        })
    }

    fn read(&self, run: RunId) -> StoreFuture<'_, Vec<String>> {
        self.with(move |tables| Ok(tables.row(run).map(|row| row.records.clone()).unwrap_or_default()))
    }

    fn list(&self, query: Query) -> StoreFuture<'_, Vec<Listing>> {
        let matches = move |it: &Listing| {
            query.run.is_none_or(|run| run == it.run) && query.state.is_none_or(|state| state == it.state)
        };
        self.with(move |tables| {
            let mut all = tables.runs.iter().rev().map(|row| {
                let mut listing = row.listing.clone();
                listing.state = tables.state_of(row);
                listing
            });
            if let Some(before) = query.before {
                all.find(|listing| listing.run == before);
            }
            Ok(all.filter(matches).take(query.limit.unwrap_or(usize::MAX)).collect())
        })
    }

    fn request_cancel(&self, run: RunId) -> StoreFuture<'_, ()> {
        self.with(move |tables| {
            if let Some(row) = tables.row(run) {
                row.cancel = true;
            }
            Ok(())
        })
    }

    fn prune(&self, age: Duration) -> StoreFuture<'_, u64> {
        self.with(move |tables| Ok(tables.remove(|row| !row.waits && row.updated.elapsed() >= age)))
    }

    fn delete(&self, runs: Vec<RunId>) -> StoreFuture<'_, u64> {
        self.with(move |tables| Ok(tables.remove(|row| runs.contains(&row.listing.run))))
    }

    fn reopen(&self, run: RunId) -> StoreFuture<'_, ()> {
        self.with(move |tables| {
            if let Some(row) = tables.row(run).filter(|row| row.listing.state == RunState::Finished) {
                (row.listing.state, row.cancel) = (RunState::Interrupted, false);
            }
            Ok(())
        })
    }

    fn keeps_labels(&self) -> bool {
        true
    }

    fn keeps_blobs(&self) -> bool {
        true
    }

    fn put_blobs(&self, lease: Lease, blobs: Vec<Blob>) -> StoreFuture<'_, ()> {
        self.with(move |tables| {
            let exists = |&handle: &_| tables.blobs.contains_key(&handle) || blobs.iter().any(|it| it.handle == handle);
            if let Some(missing) = blobs.iter().flat_map(|blob| &blob.needs).find(|handle| !exists(*handle)) {
                return Err(StoreError::Failed(format!("{missing} has been pruned")));
            }
            tables.leased(lease)?.blobs.extend(blobs.iter().map(|blob| blob.handle));
            for blob in blobs {
                tables.blobs.entry(blob.handle).and_modify(|it| it.needs.extend(&blob.needs)).or_insert(blob);
            }
            Ok(())
        })
    }

    fn read_blob(&self, handle: ResultHandle) -> StoreFuture<'_, Option<String>> {
        self.with(move |tables| Ok(tables.blobs.get(&handle).map(|blob| blob.text.to_string())))
    }

    fn keeps_inbox(&self) -> bool {
        true
    }

    fn update_inbox(&self, lease: Lease, update: InboxUpdate) -> StoreFuture<'_, Vec<ItemId>> {
        self.with(move |tables| tables.update_inbox(lease, update))
    }

    fn items(&self, query: InboxQuery) -> StoreFuture<'_, Vec<String>> {
        self.with(move |tables| Ok(tables.items(&query)))
    }

    fn item(&self, id: ItemId) -> StoreFuture<'_, Option<String>> {
        self.with(move |tables| Ok(tables.item(id)))
    }

    fn answer(&self, id: ItemId, mail: String) -> StoreFuture<'_, Option<String>> {
        self.with(move |tables| Ok(tables.answer(id, mail)))
    }

    fn send(&self, run: RunId, id: ItemId, mail: String) -> StoreFuture<'_, bool> {
        self.with(move |tables| Ok(tables.send(run, id, mail)))
    }

    fn mail(&self, run: RunId) -> StoreFuture<'_, Vec<String>> {
        self.with(move |tables| Ok(tables.mail(run)))
    }

    fn heartbeat(&self) -> Duration {
        Duration::from_secs(1)
    }

    fn top_up<'a>(&'a self, account: &'a str, tokens: Option<Tokens>, cost: Option<Cost>) -> StoreFuture<'a, ()> {
        self.with(move |tables| {
            tables.accounts.entry(account.to_owned()).or_default();
            let before = tables.balance(account, None)?;
            let limits = tables.accounts.entry(account.to_owned()).or_default();
            limits.tokens = tokens.map(|more| limits.tokens.unwrap_or(before.tokens_spent) + more).or(limits.tokens);
            limits.cost = cost.map(|more| limits.cost.unwrap_or(before.cost_spent) + more).or(limits.cost);
            Ok(())
        })
    }

    fn balance<'a>(&'a self, account: &'a str) -> StoreFuture<'a, Balance> {
        self.with(move |tables| tables.balance(account, None))
    }

    fn draw<'a>(&'a self, lease: Lease, account: &'a str, draw: Draw) -> StoreFuture<'a, Balance> {
        self.with(move |tables| {
            let others = tables.balance(account, Some(lease.run));
            let (row, others) = (tables.leased(lease)?, others?);
            if draw.fits(&others) {
                row.part = Some((account.to_owned(), draw));
            }
            Ok(others)
        })
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore").finish_non_exhaustive()
    }
}
