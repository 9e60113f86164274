//! Deletes runs, and gives their space back.
//!
//! A run is gone for every reader in one small transaction. Its records and blobs then go a little at a time, so that
//! other runs can commit in between and the disk needs little room. What a kill leaves goes with the next removal.

use std::path::Path;
use std::time::Duration;

use depute_messages::RunId;
use depute_messages::store::StoreError;
use rusqlite::{Connection, OptionalExtension};

use super::owners::Owners;
use super::{Failure, Sqlite, file, runs};

/// About how much one transaction deletes.
const BATCH_BYTES: i64 = 512 << 10;
const BATCH_RUNS: usize = 100;
const BATCH_PAGES: i64 = 256;
/// What a row counts for, besides its text.
const ROW_BYTES: i64 = 256;
/// A journal that was made with no way to shrink is rewritten, which others must wait for, if it then has at most this much.
const REWRITTEN_BYTES: i64 = 256 << 20;

const UNUSED_BLOBS: &str = "SELECT handle FROM blobs WHERE NOT EXISTS (SELECT 1 FROM blob_uses WHERE blob = handle)
    AND NOT EXISTS (SELECT 1 FROM blob_needs WHERE needs = handle)";

impl Sqlite {
    pub(super) async fn delete_runs(&self, runs: Vec<RunId>) -> Result<u64, StoreError> {
        let mut deleted = 0;
        for runs in runs.chunks(BATCH_RUNS).map(<[RunId]>::to_vec) {
            let delete_each = move |db: &Connection, owners: &mut Owners| {
                let mut select = db.prepare_cached("SELECT number, owner FROM runs WHERE id = ?1")?;
                let found = runs.iter().map(|run| select.query_row([run.to_string()], |row| row.try_into()).optional());
                let found: Vec<_> = found.filter_map(Result::transpose).collect::<Result<_, _>>()?;
                delete(db, owners, found)
            };
            deleted += self.writer.transact(delete_each).await?;
        }
        match self.reclaim().await? {
            true => Ok(deleted),
            false => Err(StoreError::Failed(format!(
                "the runs are deleted, but a long read keeps their text in {}-wal; delete or prune again later",
                self.path.display()
            ))),
        }
    }

    pub(super) async fn prune_runs(&self, age: Duration) -> Result<u64, StoreError> {
        let (before, mut after, mut pruned) = (runs::ago(age), Some(0), 0);
        while let Some(first) = after {
            let prune_some = move |db: &Connection, owners: &mut Owners| {
                let select = "SELECT number, owner FROM runs WHERE number > ?1 AND updated <= ?2 AND NOT deleted
                    AND (finished OR wakes IS NULL) ORDER BY number LIMIT ?3";
                let mut select = db.prepare_cached(select)?;
                let old: Vec<(i64, _)> = select
                    .query_map((first, before, BATCH_RUNS as i64), |row| row.try_into())?
                    .collect::<Result<_, _>>()?;
                Ok((old.last().map(|&(number, _)| number), delete(db, owners, old)?))
            };
            let (last, count) = self.writer.transact(prune_some).await?;
            (after, pruned) = (last, pruned + count);
            while self.writer.transact(|db, _| remove_some(db)).await? {}
        }
        self.reclaim().await.map(|_| pruned)
    }

    /// Removes all that deleted runs had, and returns whether none of it is left in the log of changes either.
    async fn reclaim(&self) -> Result<bool, StoreError> {
        while self.writer.transact(|db, _| remove_some(db)).await? {}
        let list = |db: &Connection, _: &mut Owners| {
            Ok(db.prepare(UNUSED_BLOBS)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
        };
        let mut unused: Vec<String> = self.reader.transact(list).await?;
        while !unused.is_empty() {
            unused = self.writer.transact(move |db, _| remove_blobs(db, unused)).await?;
        }
        while self.writer.transact(|db, _| shrink(db)).await? {}
        let path = self.path.clone();
        let compacted = tokio::task::spawn_blocking(move || compact(&path)).await;
        compacted
            .unwrap_or_else(|panic| Err(std::io::Error::from(panic).into()))
            .map_err(|failure| failure.at(&self.path))
    }
}

/// Deletes those of `runs`, each a number and an owner, whose owner is not alive, and counts them.
fn delete(db: &Connection, owners: &Owners, runs: Vec<(i64, Option<String>)>) -> Result<u64, Failure> {
    let mut count = 0;
    for (number, owner) in runs {
        if owners.is_alive(owner)? {
            continue;
        }
        for statement in [
            "UPDATE accounts SET spent_tokens = accounts.spent_tokens + held_tokens,
                spent_micros = accounts.spent_micros + held_micros FROM runs WHERE number = ?1 AND name = account",
            "DELETE FROM labels WHERE run = ?1",
            "DELETE FROM inbox WHERE run = ?1",
        ] {
            db.prepare_cached(statement)?.execute([number])?;
        }
        let hide =
            "UPDATE runs SET deleted = TRUE, id = ?2, finished = TRUE, owner = NULL, summary = '', account = NULL,
            held_tokens = 0, held_micros = 0 WHERE number = ?1";
        count += db.prepare_cached(hide)?.execute((number, RunId::random().to_string()))? as u64;
    }
    Ok(count)
}

/// Removes some of what deleted runs had, and returns whether there may be more.
fn remove_some(db: &Connection) -> Result<bool, Failure> {
    let mut room = BATCH_BYTES;
    let next = || {
        db.prepare_cached("SELECT number FROM runs WHERE deleted LIMIT 1")?
            .query_row([], |row| row.get::<_, i64>(0))
            .optional()
    };
    while let Some(run) = next()? {
        for statement in [
            "DELETE FROM records WHERE rowid = (SELECT rowid FROM records WHERE run = ?1 LIMIT 1) RETURNING octet_length(record)",
            "DELETE FROM blob_uses WHERE run = ?1 AND blob = (SELECT blob FROM blob_uses WHERE run = ?1 LIMIT 1) RETURNING 0",
            "DELETE FROM runs WHERE number = ?1 RETURNING 0",
        ] {
            let mut delete = db.prepare_cached(statement)?;
            while let Some(bytes) = delete.query_row([run], |row| row.get::<_, i64>(0)).optional()? {
                room -= bytes + ROW_BYTES;
                if room <= 0 {
                    return Ok(true);
                }
            }
        }
    }
    Ok(false)
}

/// Removes some of the blobs among `candidates` that are still unused. Returns the rest, with those that they needed.
fn remove_blobs(db: &Connection, mut candidates: Vec<String>) -> Result<Vec<String>, Failure> {
    let delete =
        format!("DELETE FROM blobs WHERE handle = ({UNUSED_BLOBS} AND handle = ?1) RETURNING octet_length(text)");
    let mut room = BATCH_BYTES;
    while let Some(handle) = candidates.pop_if(|_| room > 0) {
        let mut select = db.prepare_cached("SELECT needs FROM blob_needs WHERE blob = ?1")?;
        let needed: Vec<String> = select.query_map([&handle], |row| row.get(0))?.collect::<Result<_, _>>()?;
        if let Some(bytes) = db.prepare_cached(&delete)?.query_row([&handle], |row| row.get::<_, i64>(0)).optional()? {
            room -= bytes + ROW_BYTES;
            candidates.extend(needed);
        }
    }
    Ok(candidates)
}

/// Cuts some free pages off the file, and returns whether there may be more.
fn shrink(db: &Connection) -> Result<bool, Failure> {
    let mut vacuum = db.prepare_cached(&format!("PRAGMA incremental_vacuum({BATCH_PAGES})"))?;
    Ok(vacuum.query_map([], |_| Ok(()))?.collect::<Result<Vec<()>, _>>()?.len() as i64 == BATCH_PAGES)
}

/// Empties the log of changes into the file, and returns whether no reader prevented that.
fn compact(path: &Path) -> Result<bool, Failure> {
    let db = file::connect(path)?;
    let sizes = "SELECT auto_vacuum, freelist_count * page_size, (page_count - freelist_count) * page_size
        FROM pragma_auto_vacuum, pragma_freelist_count, pragma_page_count, pragma_page_size";
    let (shrinks, free, used): (bool, i64, i64) = db.query_row(sizes, [], |row| row.try_into())?;
    if !shrinks && free > used / 4 && used <= REWRITTEN_BYTES {
        // If the disk has no room for the copy, the free pages are used again all the same.
        let _ = db.execute_batch("PRAGMA auto_vacuum = INCREMENTAL; VACUUM");
    }
    Ok(!db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0))?)
}
