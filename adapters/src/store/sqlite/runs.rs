//! The statements about runs and their records.

use std::time::{Duration, SystemTime};

use depute_messages::RunId;
use depute_messages::store::{Appended, Batch, Claim, Lease, Listing, Query, RunState, StoreError};
use rusqlite::{Connection, OptionalExtension};

use super::Failure;
use super::owners::Owners;
use crate::store::{from_sql, listing, to_sql};

fn ago(age: Duration) -> i64 {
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

pub(super) fn read(db: &Connection, run: RunId, first: u64) -> Result<Vec<String>, Failure> {
    let select = "SELECT record FROM records WHERE run = (SELECT number FROM runs WHERE id = ?1) AND place >= ?2
        ORDER BY place";
    Ok(db
        .prepare_cached(select)?
        .query_map((run.to_string(), to_sql(first)), |row| row.get(0))?
        .collect::<Result<_, _>>()?)
}

pub(super) fn list(db: &Connection, owners: &Owners, query: Query) -> Result<Vec<Listing>, Failure> {
    // Each names `?1`, and each has an index.
    let is_due = "iif(cancel, 0, coalesce(wakes, 0)) <= ?3";
    let filter = match (query.run, query.state) {
        (Some(_), _) => "WHERE id = ?1",
        (None, Some(RunState::Interrupted)) => {
            &format!("INDEXED BY due WHERE NOT finished AND {is_due} AND ?1 IS NULL")
        }
        (None, Some(RunState::Running | RunState::Waiting)) => "WHERE NOT finished AND ?1 IS NULL",
        (None, _) => "WHERE ?1 IS NULL",
    };
    let page = if query.before.is_some() { "number < (SELECT number FROM runs WHERE id = ?2)" } else { "?2 IS NULL" };
    let select = format!(
        "SELECT id, finished, owner, created, summary, {is_due} FROM runs {filter} AND {page} ORDER BY number DESC"
    );
    let (mut select, mut found) = (db.prepare_cached(&select)?, Vec::new());
    let [run, before] = [query.run, query.before].map(|run| run.map(|run| run.to_string()));
    let mut rows = select.query((run, before, ago(Duration::ZERO)))?;
    while query.limit.is_none_or(|limit| found.len() < limit)
        && let Some(row) = rows.next()?
    {
        let (id, finished, owner, created, summary, is_due): (String, _, _, _, _, _) = row.try_into()?;
        let run = listing(&id, [finished, owners.is_alive(owner)?, is_due], created, summary)?;
        found.extend(query.state.is_none_or(|state| state == run.state).then_some(run));
    }
    Ok(found)
}

pub(super) fn request_cancel(db: &Connection, run: RunId) -> Result<(), Failure> {
    db.execute("UPDATE runs SET cancel = TRUE WHERE id = ?1 AND NOT finished", [run.to_string()])?;
    Ok(())
}

pub(super) fn prune(db: &Connection, owners: &Owners, age: Duration) -> Result<u64, Failure> {
    let mut select =
        db.prepare("SELECT number, owner FROM runs WHERE updated <= ?1 AND (finished OR wakes IS NULL)")?;
    let old: Vec<(i64, Option<String>)> =
        select.query_map([ago(age)], |row| row.try_into())?.collect::<Result<_, _>>()?;
    let mut pruned = 0;
    for (number, owner) in old {
        if owners.is_alive(owner)? {
            continue;
        }
        for statement in [
            "UPDATE accounts SET spent_tokens = accounts.spent_tokens + held_tokens,
                spent_micros = accounts.spent_micros + held_micros FROM runs WHERE number = ?1 AND name = account",
            "DELETE FROM records WHERE run = ?1",
            "DELETE FROM runs WHERE number = ?1",
        ] {
            db.prepare_cached(statement)?.execute([number])?;
        }
        pruned += 1;
    }
    Ok(pruned)
}
