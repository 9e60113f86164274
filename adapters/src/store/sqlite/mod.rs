//! A journal in one SQLite file.

mod accounts;
mod blobs;
mod file;
mod find;
mod inbox;
mod owners;
mod removal;
mod runs;
mod thread;

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use depute_messages::inbox::ItemId;
use depute_messages::store::{
    Appended, Batch, Claim, Draw, Filter, InboxQuery, InboxUpdate, Lease, Listing, Query, Store, StoreError,
    StoreFuture,
};
use depute_messages::{Balance, Blob, Cost, ResultHandle, RunId, Tokens};
use rusqlite::{ErrorCode, TransactionBehavior};

use self::thread::ConnectionThread;

/// A store in one file, which the processes of one machine can share. It must be on a local disk.
///
/// A run whose process has died can be resumed at once.
pub struct Sqlite {
    path: PathBuf,
    /// Apart from the writer, so that a long read holds up no commit.
    reader: ConnectionThread,
    writer: ConnectionThread,
}

/// An error that does not yet name its file.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Sql(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl Failure {
    fn at(self, path: &Path) -> StoreError {
        let (path, code) =
            (path.display(), if let Self::Sql(error) = &self { error.sqlite_error_code() } else { None });
        match (self, code) {
            (Self::Store(error), _) => error,
            (_, Some(ErrorCode::NotADatabase)) => {
                StoreError::Unreadable(format!("{path} is not a depute journal; name another file"))
            }
            (_, Some(ErrorCode::DatabaseCorrupt)) => {
                StoreError::Unreadable(format!("{path} is damaged; restore it, or move it away"))
            }
            // SQLite names a full disk itself, but not a quota or a limit on a file's size.
            (error, Some(ErrorCode::SystemIoFailure)) => StoreError::Failed(format!(
                "cannot use {path}: {error}; is the disk full, or a quota or size limit reached?"
            )),
            (error, _) => StoreError::Failed(format!("cannot use {path}: {error}")),
        }
    }
}

impl Sqlite {
    /// Opens the journal at `path`, or makes one that only this user can read. It blocks while it does.
    ///
    /// A file that is damaged, is something else or is of a newer format is refused, and left as it is.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        let open = || {
            file::create(path.as_ref())?;
            // Processes that name the file differently must still find each other's locks.
            let path = path.as_ref().canonicalize()?;
            let writer = ConnectionThread::start(file::prepare(&path)?, &path, TransactionBehavior::Immediate)?;
            let reader = ConnectionThread::start(file::connect(&path)?, &path, TransactionBehavior::Deferred)?;
            Ok(Self { path, reader, writer })
        };
        open().map_err(|failure: Failure| failure.at(path.as_ref()))
    }
}

impl Store for Sqlite {
    fn claim(&self, run: RunId, create: bool) -> StoreFuture<'_, Claim> {
        self.writer.transact(move |db, owners| runs::claim(db, owners, run, create))
    }

    fn append(&self, lease: Lease, batch: Batch) -> StoreFuture<'_, Appended> {
        self.writer.transact(move |db, _| runs::append(db, lease, batch))
    }

    fn release(&self, lease: Lease) -> StoreFuture<'_, ()> {
        self.writer.transact(move |db, owners| runs::release(db, owners, lease))
    }

    fn read(&self, run: RunId) -> StoreFuture<'_, Vec<String>> {
        self.read_page(run, 0, usize::MAX)
    }

    fn read_page(&self, run: RunId, first: u64, limit: usize) -> StoreFuture<'_, Vec<String>> {
        self.reader.transact(move |db, _| runs::read(db, run, first, limit))
    }

    fn list(&self, query: Query) -> StoreFuture<'_, Vec<Listing>> {
        self.find(query.into())
    }

    fn find(&self, filter: Filter) -> StoreFuture<'_, Vec<Listing>> {
        self.reader.transact(move |db, owners| find::find(db, owners, filter))
    }

    fn keeps_labels(&self) -> bool {
        true
    }

    fn delete(&self, runs: Vec<RunId>) -> StoreFuture<'_, u64> {
        Box::pin(self.delete_runs(runs))
    }

    fn reopen(&self, run: RunId) -> StoreFuture<'_, ()> {
        self.writer.transact(move |db, _| runs::reopen(db, run))
    }

    fn request_cancel(&self, run: RunId) -> StoreFuture<'_, ()> {
        self.writer.transact(move |db, _| runs::request_cancel(db, run))
    }

    fn prune(&self, age: Duration) -> StoreFuture<'_, u64> {
        Box::pin(self.prune_runs(age))
    }

    fn keeps_blobs(&self) -> bool {
        true
    }

    fn put_blobs(&self, lease: Lease, blobs: Vec<Blob>) -> StoreFuture<'_, ()> {
        self.writer.transact(move |db, _| blobs::put(db, lease, blobs))
    }

    fn read_blob(&self, handle: ResultHandle) -> StoreFuture<'_, Option<String>> {
        self.reader.transact(move |db, _| blobs::read(db, handle))
    }

    fn keeps_inbox(&self) -> bool {
        true
    }

    fn update_inbox(&self, lease: Lease, update: InboxUpdate) -> StoreFuture<'_, Vec<ItemId>> {
        self.writer.transact(move |db, _| inbox::update(db, lease, update))
    }

    fn items(&self, query: InboxQuery) -> StoreFuture<'_, Vec<String>> {
        self.reader.transact(move |db, _| inbox::items(db, query))
    }

    fn item(&self, id: ItemId) -> StoreFuture<'_, Option<String>> {
        self.reader.transact(move |db, _| inbox::item(db, id))
    }

    fn answer(&self, id: ItemId, mail: String) -> StoreFuture<'_, Option<String>> {
        self.writer.transact(move |db, _| inbox::answer(db, id, &mail))
    }

    fn send(&self, run: RunId, id: ItemId, mail: String) -> StoreFuture<'_, bool> {
        self.writer.transact(move |db, _| inbox::send(db, run, id, &mail))
    }

    fn mail(&self, run: RunId) -> StoreFuture<'_, Vec<String>> {
        self.reader.transact(move |db, _| inbox::mail(db, run))
    }

    fn heartbeat(&self) -> Duration {
        Duration::from_millis(500)
    }

    fn top_up<'a>(&'a self, account: &'a str, tokens: Option<Tokens>, cost: Option<Cost>) -> StoreFuture<'a, ()> {
        let name = account.to_owned();
        self.writer.transact(move |db, _| accounts::top_up(db, &name, tokens, cost))
    }

    fn balance<'a>(&'a self, account: &'a str) -> StoreFuture<'a, Balance> {
        let name = account.to_owned();
        // On the writer, where no run can end between its row and the look at its owner.
        self.writer.transact(move |db, owners| accounts::balance(db, owners, &name, None))
    }

    fn draw<'a>(&'a self, lease: Lease, account: &'a str, draw: Draw) -> StoreFuture<'a, Balance> {
        let name = account.to_owned();
        self.writer.transact(move |db, owners| accounts::draw(db, owners, lease, &name, draw))
    }
}

impl fmt::Debug for Sqlite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Sqlite").field(&self.path).finish()
    }
}
