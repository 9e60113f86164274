//! The statement that lists runs. It names the index to start from, since SQLite has no statistics to choose one by.

use std::time::Duration;

use depute_messages::store::{Filter, Listing, RunState};
use rusqlite::types::Value;
use rusqlite::{Connection, params_from_iter};

use super::owners::Owners;
use super::{Failure, runs};
use crate::store::{listing, moment};

/// As in the index `due`.
const IS_DUE: &str = "iif(cancel, 0, coalesce(wakes, 0)) <= ?1";

struct Conditions {
    sql: String,
    parameters: Vec<Value>,
}

impl Conditions {
    /// Adds `sql`, with a `?` for each of `values`.
    fn add<const N: usize>(&mut self, sql: &str, values: [Value; N]) {
        self.sql += &format!(" AND {sql}");
        self.parameters.extend(values);
    }
}

pub(super) fn find(db: &Connection, owners: &Owners, filter: Filter) -> Result<Vec<Listing>, Failure> {
    let Filter { query, labels, posture, status, since, until, id_prefix, .. } = filter;
    let (mut from, mut order) = ("runs", "number");
    let mut only = Conditions { sql: String::new(), parameters: vec![runs::ago(Duration::ZERO).into()] };
    let text = |text: &dyn ToString| Value::from(text.to_string());
    // From the least telling to the most, so that the last one's index is used.
    for (sql, time) in [("created >= ?", since), ("created < ?", until)] {
        time.into_iter().for_each(|time| only.add(sql, [moment(time).into()]));
        from = if time.is_some() { "runs INDEXED BY by_time" } else { from };
    }
    if let Some(status) = status {
        from = "runs INDEXED BY by_status";
        only.add("iif(json_valid(summary), summary ->> 'status', NULL) = ?", [text(&status)]);
    }
    if let Some(posture) = posture {
        from = "runs INDEXED BY by_posture";
        only.add("iif(json_valid(summary), summary ->> 'posture', NULL) = ?", [posture.into()]);
    }
    match query.state {
        Some(RunState::Interrupted) => {
            (from, ()) = ("runs INDEXED BY due", only.add(&format!("NOT finished AND {IS_DUE}"), []))
        }
        Some(RunState::Running | RunState::Waiting) => {
            (from, ()) = ("runs INDEXED BY unfinished", only.add("NOT finished", []))
        }
        _ => {}
    }
    let is_by_id = query.run.is_some() || id_prefix.is_some();
    for (index, (key, value)) in labels.into_iter().enumerate() {
        if index == 0 && !is_by_id {
            (from, order) = ("labels CROSS JOIN runs ON run = number", "run");
            only.add("key = ? AND value = ?", [key.into(), value.into()]);
        } else {
            only.add(
                "EXISTS (SELECT 1 FROM labels l WHERE l.key = ? AND l.value = ? AND l.run = number)",
                [key.into(), value.into()],
            );
        }
    }
    if let Some(prefix) = id_prefix {
        only.add("id >= ? AND id < ?", [text(&prefix), text(&format!("{prefix}~"))]);
    }
    query.run.iter().for_each(|run| only.add("id = ?", [text(run)]));
    query
        .before
        .iter()
        .for_each(|run| only.add(&format!("{order} < (SELECT number FROM runs WHERE id = ?)"), [text(run)]));
    let select = format!(
        "SELECT id, finished, owner, created, summary, {IS_DUE}, (SELECT json_group_object(l.key, l.value) FROM labels l WHERE l.run = number)
        FROM {} WHERE NOT deleted{} ORDER BY {order} DESC",
        if is_by_id { "runs INDEXED BY sqlite_autoindex_runs_1" } else { from },
        only.sql
    );
    let (mut select, mut found) = (db.prepare_cached(&select)?, Vec::new());
    let mut rows = select.query(params_from_iter(only.parameters))?;
    while query.limit.is_none_or(|limit| found.len() < limit)
        && let Some(row) = rows.next()?
    {
        let (id, finished, owner, created, summary, is_due, labels): (String, _, _, _, _, _, String) =
            row.try_into()?;
        let run = listing(&id, [finished, owners.is_alive(owner)?, is_due], created, summary, &labels)?;
        found.extend(query.state.is_none_or(|state| state == run.state).then_some(run));
    }
    Ok(found)
}
