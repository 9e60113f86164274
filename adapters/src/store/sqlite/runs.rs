//! The statements about runs and their records.

use std::time::{Duration, SystemTime};

use depute_messages::RunId;
use depute_messages::store::{Appended, Batch, Claim, Lease, StoreError};
use rusqlite::{Connection, OptionalExtension};

use super::Failure;
use super::owners::Owners;
use crate::store::{from_sql, to_sql};

pub(super) fn ago(age: Duration) -> i64 {
    to_sql(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(age).as_millis() as u64)
}

pub(super) fn claim(db: &Connection, owners: &mut Owners, run: RunId, create: bool) -> Result<Claim, Failure> {
    let id = run.to_string();
    if create {
        let insert = "INSERT OR IGNORE INTO runs (id, created, updated) VALUES (?1, ?2, ?2)";
        db.prepare_cached(insert)?.execute((&id, ago(Duration::ZERO)))?;
    }
    let mut select = db.prepare_cached("SELECT finished, owner, fence FROM runs WHERE id = ?1")?;
    let found: Option<(bool, Option<String>, i64)> = select.query_row([&id], |row| row.try_into()).optional()?;
    let Some((finished, owner, fence)) = found else { return Ok(Claim::Missing) };
    if finished {
        return Ok(Claim::Finished);
    }
    if owners.is_alive(owner)? {
        return Ok(Claim::Owned);
    }
    let lease = Lease::new(run, from_sql(fence) + 1);
    db.prepare_cached("UPDATE runs SET owner = ?2, fence = fence + 1 WHERE id = ?1")?
        .execute((&id, owners.take(lease)?))?;
    Ok(Claim::Won(lease))
}

/// The run's number and whether it is to be cancelled, if the lease holds.
pub(super) fn fence(db: &Connection, lease: Lease) -> Result<(i64, bool), Failure> {
    let mut select =
        db.prepare_cached("SELECT number, cancel FROM runs WHERE id = ?1 AND fence = ?2 AND owner NOT NULL")?;
    let found = select.query_row((lease.run.to_string(), to_sql(lease.fence)), |row| row.try_into()).optional()?;
    Ok(found.ok_or(StoreError::Fenced)?)
}

pub(super) fn append(db: &Connection, lease: Lease, batch: Batch) -> Result<Appended, Failure> {
    let (number, cancel) = fence(db, lease)?;
    let mut insert = db.prepare_cached("INSERT INTO records (run, place, record) VALUES (?1, ?2, ?3)")?;
    for (place, record) in (to_sql(batch.first)..).zip(&batch.records) {
        insert.execute((number, place, record))?;
    }
    for (key, value) in &batch.labels {
        db.prepare_cached("INSERT OR REPLACE INTO labels (key, value, run) VALUES (?1, ?2, ?3)")?
            .execute((key, value, number))?;
    }
    // A heartbeat writes nothing, and so costs no flush.
    if !batch.records.is_empty() || batch.summary.is_some() || batch.finish {
        let update = "UPDATE runs SET updated = ?2, summary = coalesce(?3, summary), finished = ?4,
            owner = iif(?4, NULL, owner) WHERE number = ?1";
        db.prepare_cached(update)?.execute((number, ago(Duration::ZERO), batch.summary, batch.finish))?;
    }
    Ok(if cancel { Appended::CancelRequested } else { Appended::Fine })
}

pub(super) fn release(db: &Connection, owners: &mut Owners, lease: Lease) -> Result<(), Failure> {
    owners.give_up(lease);
    let update = "UPDATE runs SET owner = NULL WHERE id = ?1 AND fence = ?2 AND owner NOT NULL";
    db.prepare_cached(update)?.execute((lease.run.to_string(), to_sql(lease.fence)))?;
    Ok(())
}

pub(super) fn read(db: &Connection, run: RunId, first: u64, limit: usize) -> Result<Vec<String>, Failure> {
    let select = "SELECT record FROM records WHERE run = (SELECT number FROM runs WHERE id = ?1) AND place >= ?2
        ORDER BY place LIMIT ?3";
    let parameters = (run.to_string(), to_sql(first), to_sql(limit as u64));
    Ok(db.prepare_cached(select)?.query_map(parameters, |row| row.get(0))?.collect::<Result<_, _>>()?)
}

pub(super) fn reopen(db: &Connection, run: RunId) -> Result<(), Failure> {
    db.execute(
        "UPDATE runs SET finished = FALSE, cancel = FALSE, wakes = NULL WHERE id = ?1 AND finished",
        [run.to_string()],
    )?;
    Ok(())
}

pub(super) fn request_cancel(db: &Connection, run: RunId) -> Result<(), Failure> {
    db.execute("UPDATE runs SET cancel = TRUE WHERE id = ?1 AND NOT finished", [run.to_string()])?;
    Ok(())
}
