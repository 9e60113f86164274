//! The statements about items and mail.

use depute_messages::RunId;
use depute_messages::inbox::{ItemId, now_ms};
use depute_messages::store::{InboxQuery, InboxUpdate, Lease};
use rusqlite::{Connection, OptionalExtension};

use super::{Failure, runs};
use crate::store::to_sql;

/// A run that has mail is due at once. Else it is when its first open item expires.
const WAIT: &str = "UPDATE runs SET wakes = iif(?2, (
        SELECT coalesce(min(iif(mail IS NULL, expires, 0)), 1 << 53) FROM inbox WHERE run = ?1 AND closed = 0
    ), NULL) WHERE number = ?1";
const WAKE: &str = "UPDATE runs SET wakes = 0 WHERE wakes NOT NULL AND number = (SELECT run FROM inbox WHERE id = ?1)";

pub(super) fn update(db: &Connection, lease: Lease, update: InboxUpdate) -> Result<Vec<ItemId>, Failure> {
    let ((run, _), mut added) = (runs::fence(db, lease)?, Vec::new());
    if update.closes_others {
        let kept = serde_json::Value::from_iter(update.opened.iter().map(|item| item.id.to_string())).to_string();
        let close = "UPDATE inbox SET closed = TRUE WHERE run = ?1 AND closed = 0 AND mail IS NULL
            AND id NOT IN (SELECT value FROM json_each(?2))";
        db.execute(close, (run, kept))?;
    }
    let mut insert =
        db.prepare_cached("INSERT OR IGNORE INTO inbox (id, run, item, account, expires) VALUES (?1, ?2, ?3, ?4, ?5)")?;
    for item in update.opened {
        if insert.execute((item.id.to_string(), run, item.json, item.account, item.expires_ms.map(to_sql)))? > 0 {
            added.push(item.id);
        }
    }
    for id in update.closed {
        db.prepare_cached("UPDATE inbox SET closed = TRUE WHERE id = ?1 AND run = ?2")?
            .execute((id.to_string(), run))?;
    }
    db.prepare_cached(WAIT)?.execute((run, update.waits))?;
    Ok(added)
}

pub(super) fn items(db: &Connection, query: InboxQuery) -> Result<Vec<String>, Failure> {
    let run = if query.run.is_some() { "run = (SELECT number FROM runs WHERE id = ?1)" } else { "?1 IS NULL" };
    let account = if query.account.is_some() { "account = ?2" } else { "?2 IS NULL" };
    let page = if query.after.is_some() { "number > (SELECT number FROM inbox WHERE id = ?3)" } else { "?3 IS NULL" };
    let select = format!(
        "SELECT item FROM inbox WHERE closed = 0 AND mail IS NULL AND {run} AND {account} AND {page}
        AND (expires IS NULL OR expires > ?4) ORDER BY number LIMIT ?5"
    );
    let (run, after) = (query.run.map(|run| run.to_string()), query.after.map(|item| item.to_string()));
    let parameters =
        (run, query.account, after, to_sql(now_ms()), query.limit.map_or(-1, |limit| to_sql(limit as u64)));
    Ok(db.prepare_cached(&select)?.query_map(parameters, |row| row.get(0))?.collect::<Result<_, _>>()?)
}

pub(super) fn item(db: &Connection, id: ItemId) -> Result<Option<String>, Failure> {
    let mut select = db.prepare_cached("SELECT item FROM inbox WHERE id = ?1")?;
    Ok(select.query_row([id.to_string()], |row| row.get(0)).optional()?.flatten())
}

pub(super) fn answer(db: &Connection, id: ItemId, mail: &str) -> Result<Option<String>, Failure> {
    let id = id.to_string();
    if db
        .prepare_cached("UPDATE inbox SET mail = ?2 WHERE id = ?1 AND closed = 0 AND mail IS NULL")?
        .execute([&id, mail])?
        > 0
    {
        db.prepare_cached(WAKE)?.execute([&id])?;
    }
    Ok(db
        .prepare_cached("SELECT mail FROM inbox WHERE id = ?1")?
        .query_row([&id], |row| row.get(0))
        .optional()?
        .flatten())
}

pub(super) fn send(db: &Connection, run: RunId, id: ItemId, mail: &str) -> Result<bool, Failure> {
    let mut select = db.prepare_cached("SELECT number FROM runs WHERE id = ?1 AND NOT finished")?;
    let Some(run) = select.query_row([run.to_string()], |row| row.get::<_, i64>(0)).optional()? else {
        return Ok(false);
    };
    let id = id.to_string();
    if db
        .prepare_cached("INSERT OR IGNORE INTO inbox (id, run, mail) VALUES (?1, ?2, ?3)")?
        .execute((&id, run, mail))?
        > 0
    {
        db.prepare_cached(WAKE)?.execute([&id])?;
    }
    Ok(true)
}

pub(super) fn mail(db: &Connection, run: RunId) -> Result<Vec<String>, Failure> {
    let select = "SELECT mail FROM inbox WHERE run = (SELECT number FROM runs WHERE id = ?1)
        AND closed = 0 AND mail NOT NULL ORDER BY number";
    Ok(db.prepare_cached(select)?.query_map([run.to_string()], |row| row.get(0))?.collect::<Result<_, _>>()?)
}
