//! Where journals are kept. A store orders and guards records; it never reads them.

mod filter;
mod inbox;

use std::time::{Duration, SystemTime};

use futures_util::future::BoxFuture;
use serde::Serialize;

pub use self::filter::{Filter, Labels};
pub use self::inbox::{InboxQuery, InboxUpdate, OpenItem};
use crate::inbox::ItemId;
use crate::{Balance, Blob, Cost, Funds, ResultHandle, RunId, Tokens};

/// What a [`Store`] answers. The futures are boxed so that a store can be chosen at run time.
pub type StoreFuture<'a, T> = BoxFuture<'a, Result<T, StoreError>>;

/// Keeps the records of runs, and gives each run one owner at a time.
///
/// `depute::testing::check_store` tests an implementation against all that is said here.
pub trait Store: Send + Sync + 'static {
    /// Takes a run that has not finished and has no live owner. With `create`, also one that does not exist.
    fn claim(&self, run: RunId, create: bool) -> StoreFuture<'_, Claim>;

    /// Adds a batch, all of it or none, and renews the lease. It returns once that would survive a crash.
    ///
    /// If the run has been claimed again or released since, it fails with [`StoreError::Fenced`].
    fn append(&self, lease: Lease, batch: Batch) -> StoreFuture<'_, Appended>;

    /// Leaves the run with no owner, unless the lease has been replaced. If it fails, it is called again.
    fn release(&self, lease: Lease) -> StoreFuture<'_, ()>;

    /// All the records of a run, in order. A run that does not exist has none.
    fn read(&self, run: RunId) -> StoreFuture<'_, Vec<String>>;

    /// The runs that match, the one that was created last first.
    fn list(&self, query: Query) -> StoreFuture<'_, Vec<Listing>>;

    /// Up to `limit` records after the `first` so many, or else all the rest. A long run is read through this.
    fn read_page(&self, run: RunId, first: u64, limit: usize) -> StoreFuture<'_, Vec<String>> {
        let _ = limit;
        Box::pin(async move { Ok(self.read(run).await?.into_iter().skip(first as usize).collect()) })
    }

    /// As [`list`](Self::list), for a [`Filter`]. The default goes through every run, so a store with indexes should replace it.
    fn find(&self, filter: Filter) -> StoreFuture<'_, Vec<Listing>> {
        Box::pin(async move {
            let all = self.list(Query { limit: None, ..filter.query }).await?.into_iter();
            Ok(all.filter(|listing| filter.matches(listing)).take(filter.query.limit.unwrap_or(usize::MAX)).collect())
        })
    }

    /// Whether it keeps [`Batch::labels`], and gives them as [`Listing::labels`]. If not, a run with a label is refused.
    fn keeps_labels(&self) -> bool {
        false
    }

    /// Deletes those of `runs` that have no live owner, as a prune does, and counts them. It does not spare one that waits.
    fn delete(&self, runs: Vec<RunId>) -> StoreFuture<'_, u64> {
        let _ = runs;
        lacks("delete")
    }

    /// Lets a run that has finished be claimed again, with no cancel pending. A map is reopened when it is started again.
    fn reopen(&self, run: RunId) -> StoreFuture<'_, ()> {
        let _ = run;
        lacks("reopen")
    }

    /// Makes each later append to the run answer [`Appended::CancelRequested`].
    fn request_cancel(&self, run: RunId) -> StoreFuture<'_, ()>;

    /// Deletes the runs that have no live owner and have had no record for `age`, and counts them. It spares one
    /// that [waits](InboxUpdate::waits).
    /// What they drew on accounts stays spent. A blob goes once no run that is left has put it, or a blob that needs it.
    fn prune(&self, age: Duration) -> StoreFuture<'_, u64>;

    /// How often an owner with nothing to record appends an empty batch, to renew its lease and to
    /// hear of a cancel.
    fn heartbeat(&self) -> Duration;

    /// How long an owner waits for an append, a draw or a release before it takes the store to have failed.
    fn patience(&self) -> Duration {
        Duration::from_secs(60)
    }

    /// Whether it has [`put_blobs`](Self::put_blobs) and [`read_blob`](Self::read_blob). If not, the texts that a run
    /// sets aside are in its records and its memory, and each run of a conversation has a copy of the history.
    fn keeps_blobs(&self) -> bool {
        false
    }

    /// Keeps `blobs` for the run, all or none, each once by its handle. It is durable and fenced as an append is.
    ///
    /// It fails if a blob needs one that the store does not have, as after a prune.
    fn put_blobs(&self, lease: Lease, blobs: Vec<Blob>) -> StoreFuture<'_, ()> {
        let _ = (lease, blobs);
        no_blobs()
    }

    /// The text of a blob, whichever run put it. depute decides who may read it.
    fn read_blob(&self, handle: ResultHandle) -> StoreFuture<'_, Option<String>> {
        let _ = handle;
        no_blobs()
    }

    /// Whether it has the six methods that follow. If not, a run that may pause is refused, and no message can be sent
    /// through it.
    fn keeps_inbox(&self) -> bool {
        false
    }

    /// Makes all of `update` or none, and returns the items that it added. It is durable and fenced as an append is.
    ///
    /// When a run finishes, its items that have no answer are closed. Its items and mail are pruned with it.
    fn update_inbox(&self, lease: Lease, update: InboxUpdate) -> StoreFuture<'_, Vec<ItemId>> {
        let _ = (lease, update);
        no_inbox()
    }

    /// The items that match and are neither answered, closed nor expired, the oldest first.
    fn items(&self, query: InboxQuery) -> StoreFuture<'_, Vec<String>> {
        let _ = query;
        no_inbox()
    }

    /// One item, whatever has become of it.
    fn item(&self, id: ItemId) -> StoreFuture<'_, Option<String>> {
        let _ = id;
        no_inbox()
    }

    /// Gives an item `mail` as its answer, unless it has one or is closed. Returns the answer that it has then.
    fn answer(&self, id: ItemId, mail: String) -> StoreFuture<'_, Option<String>> {
        let _ = (id, mail);
        no_inbox()
    }

    /// Adds `mail` for a run, unless it has mail of this `id`. Returns false if the run has finished or does not exist.
    fn send(&self, run: RunId, id: ItemId, mail: String) -> StoreFuture<'_, bool> {
        let _ = (run, id, mail);
        no_inbox()
    }

    /// The answers and the messages for a run that have not been closed. Messages are in the order that they were sent.
    fn mail(&self, run: RunId) -> StoreFuture<'_, Vec<String>> {
        let _ = run;
        no_inbox()
    }

    /// Opens the account if it is new, and adds to it. What had no limit has this much left.
    fn top_up<'a>(&'a self, account: &'a str, tokens: Option<Tokens>, cost: Option<Cost>) -> StoreFuture<'a, ()> {
        let _ = (tokens, cost);
        no_accounts(account)
    }

    /// The account now. What a run with no live owner holds counts as spent.
    fn balance<'a>(&'a self, account: &'a str) -> StoreFuture<'a, Balance> {
        no_accounts(account)
    }

    /// Returns the account's balance without this run's part in it. In the same transaction, if the
    /// draw [`fits`](Draw::fits) that balance, it replaces the run's part. It is fenced as an append is.
    fn draw<'a>(&'a self, lease: Lease, account: &'a str, draw: Draw) -> StoreFuture<'a, Balance> {
        let _ = (lease, draw);
        no_accounts(account)
    }
}

fn lacks<'a, T: Send + 'a>(method: &str) -> StoreFuture<'a, T> {
    Box::pin(std::future::ready(Err(StoreError::Failed(format!("this store has no `{method}`")))))
}

fn no_blobs<'a, T: Send + 'a>() -> StoreFuture<'a, T> {
    let why = "the run has texts in blobs, and this store has no `put_blobs` and `read_blob`";
    Box::pin(std::future::ready(Err(StoreError::Failed(why.to_owned()))))
}

fn no_inbox<'a, T: Send + 'a>() -> StoreFuture<'a, T> {
    Box::pin(std::future::ready(Err(StoreError::Failed("this store keeps no inbox".to_owned()))))
}

fn no_accounts<'a, T: Send + 'a>(account: &str) -> StoreFuture<'a, T> {
    Box::pin(std::future::ready(Err(StoreError::Failed(format!("this store cannot keep the account `{account}`")))))
}

/// Why a store did not do what it was asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// The lease is no longer the run's.
    #[error("the run has another owner now")]
    Fenced,
    /// Nothing was ever put into this account.
    #[error("there is no account `{0}`; top it up first")]
    NoAccount(String),
    /// What is stored is damaged, is something else, or is of a newer format. It has been left as it was.
    #[error("{0}")]
    Unreadable(String),
    /// It could not be reached, or could not write.
    #[error("{0}")]
    Failed(String),
}

/// The right to add to a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Lease {
    /// The run.
    pub run: RunId,
    /// The fencing token, which is greater with each claim of the run.
    pub fence: u64,
}

impl Lease {
    /// The lease that a claim won.
    pub fn new(run: RunId, fence: u64) -> Self {
        Self { run, fence }
    }
}

/// What came of [`Store::claim`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Claim {
    /// The run is the claimant's.
    Won(Lease),
    /// It has a live owner, who may be in this process.
    Owned,
    /// It has finished.
    Finished,
    /// It does not exist.
    Missing,
}

/// Records to add to a run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Batch {
    /// How many records the run has before these, by which a store can tell a commit that it has already made.
    pub first: u64,
    /// The records, which are JSON text.
    pub records: Vec<String>,
    /// Replaces the run's [`Listing::summary`].
    pub summary: Option<String>,
    /// Labels to give the run, each in place of any with its key.
    pub labels: Labels,
    /// Whether the run has finished, which also ends the lease.
    pub finish: bool,
}

/// What an owner hears when it appends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Appended {
    /// Nothing.
    Fine,
    /// Somebody wants the run cancelled.
    CancelRequested,
}

/// Where a stored run stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RunState {
    /// It has a live owner.
    Running,
    /// It has not finished and has no live owner, so it can be resumed.
    Interrupted,
    /// It has ended.
    Finished,
    /// It has let go of its owner until an item is answered or expires, or a message comes. It is then `Interrupted`.
    Waiting,
}

/// Which runs to list. The default is all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct Query {
    /// Only this run.
    pub run: Option<RunId>,
    /// Only those in this state.
    pub state: Option<RunState>,
    /// Only those that were created before this run, and none if it does not exist.
    pub before: Option<RunId>,
    /// At most so many.
    pub limit: Option<usize>,
}

impl Query {
    /// Only this run.
    pub fn run(self, run: RunId) -> Self {
        Self { run: Some(run), ..self }
    }

    /// Only those in this state.
    pub fn state(self, state: RunState) -> Self {
        Self { state: Some(state), ..self }
    }

    /// Only those that were created before `run`. Give it the last of a page, for the next.
    pub fn before(self, run: RunId) -> Self {
        Self { before: Some(run), ..self }
    }

    /// At most so many.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit: Some(limit), ..self }
    }
}

/// A run, as a store lists it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Listing {
    /// The run.
    pub run: RunId,
    /// Where it stands.
    pub state: RunState,
    /// When it was first claimed.
    pub created: SystemTime,
    /// The last [`Batch::summary`], or an empty text.
    pub summary: String,
    /// Its labels.
    pub labels: Labels,
}

impl Listing {
    /// One line of a list.
    pub fn new(run: RunId, state: RunState, created: SystemTime, summary: String) -> Self {
        Self { run, state, created, summary, labels: Labels::new() }
    }
}

/// A run's whole part in an account. It is a total and not a change, so to repeat it does no harm.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Draw {
    /// All that the run has spent.
    pub spent: Funds,
    /// All that it holds.
    pub held: Funds,
    /// If it asks for more: what must be left over besides. If not, it fits any balance.
    pub spare: Option<Funds>,
}

impl Draw {
    /// Whether there is room for it beside the other runs, whose parts make up `others`.
    pub fn fits(&self, others: &Balance) -> bool {
        self.spare.is_none_or(|spare| {
            let tokens = others.tokens_held + self.spent.tokens + self.held.tokens + spare.tokens;
            let cost = others.cost_held + self.spent.cost + self.held.cost + spare.cost;
            others.tokens_left.is_none_or(|left| tokens <= left) && others.cost_left.is_none_or(|left| cost <= left)
        })
    }
}
