//! Opens a journal's file. One that is not a sound journal of a known format is only read.

use std::fs::OpenOptions;
use std::io::ErrorKind;
use std::path::Path;
use std::time::{Duration, Instant};

use depute_messages::store::StoreError;
use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use super::Failure;
use crate::store::{FORMAT, newer_format};

/// "dput", by which `file` and `sqlite3` also tell a journal.
const APPLICATION_ID: i32 = 0x6470_7574;
/// How long to wait for another process's commit.
const PATIENCE: Duration = Duration::from_secs(30);
/// A file up to this size is checked whole. In a larger one, damage is found when it is read.
const CHECKED_BYTES: i64 = 32 << 20;

/// Makes an empty file that only this user can read, unless there is one. SQLite's own files take its mode.
pub(super) fn create(path: &Path) -> std::io::Result<()> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    // One that exists is not opened: to close it again would drop the locks that SQLite has on it.
    match options.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

pub(super) fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let connection =
        Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.busy_timeout(PATIENCE)?;
    connection.set_prepared_statement_cache_capacity(64);
    Ok(connection)
}

/// The connection that writes, to a file that is a journal by now.
pub(super) fn prepare(path: &Path) -> Result<Connection, Failure> {
    let mut connection = connect(path)?;
    connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    if is_empty(&*connection.transaction()?, path)? {
        connection.pragma_update(None, "auto_vacuum", "incremental")?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        // Another process may have come first.
        if is_empty(&transaction, path)? {
            transaction.execute_batch(include_str!("schema.sql"))?;
            transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
            transaction.pragma_update(None, "user_version", FORMAT)?;
        }
        transaction.commit()?;
    }
    connection.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    // SQLite does not wait for this one lock, so processes that meet at a new file must.
    let since = Instant::now();
    while let Err(error) = connection.pragma_update(None, "journal_mode", "wal") {
        if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) || since.elapsed() > PATIENCE {
            return Err(error.into());
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    connection.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON",
    )?;
    // Not `table_exists`, which answers from the schema that this connection read before another changed it.
    let has_additions = |db: &Connection| db.prepare("SELECT 1 FROM sqlite_schema WHERE name = 'inbox'")?.exists([]);
    if !has_additions(&connection)? {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if !has_additions(&transaction)? {
            transaction.execute_batch(include_str!("additions.sql"))?;
        }
        transaction.commit()?;
    }
    Ok(connection)
}

/// Whether there is nothing in the file yet. It fails if there is something other than a journal.
fn is_empty(connection: &Connection, path: &Path) -> Result<bool, Failure> {
    let facts = "SELECT application_id, user_version, page_count * page_size, (SELECT count(*) FROM sqlite_schema)
        FROM pragma_application_id, pragma_user_version, pragma_page_count, pragma_page_size";
    let facts: (i32, i32, i64, i64) = connection.query_row(facts, [], |row| row.try_into())?;
    let refuse = |why: &str| Err(StoreError::Unreadable(format!("{} {why}", path.display())).into());
    match facts {
        // SQLite takes a file of one byte for an empty one.
        (0, 0, _, 0) if path.metadata()?.len() != 1 => Ok(true),
        (APPLICATION_ID, FORMAT, ..=CHECKED_BYTES, _) => {
            let verdict: String = connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
            if verdict == "ok" { Ok(false) } else { refuse("is damaged; restore it, or move it away") }
        }
        (APPLICATION_ID, FORMAT, ..) => Ok(false),
        (APPLICATION_ID, format, ..) => Err(newer_format(&path.display().to_string(), format).into()),
        _ => refuse("is not a depute journal; name another file"),
    }
}
