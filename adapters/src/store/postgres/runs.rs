//! The statements that list and delete runs.

use std::time::Duration;

use depute_messages::RunId;
use depute_messages::store::{Filter, Listing, RunState, StoreError};
use tokio_postgres::types::{ToSql, Type};

use super::pool::{OnDisconnect, Parameters};
use super::{LONG, Postgres, blobs, get, millis};
use crate::store::{from_sql, listing, moment, to_sql};

/// As in the index `depute_due`.
const IS_DUE: &str = "(CASE WHEN cancel THEN 0 ELSE coalesce(wakes, 0) END) <= depute_now()";
const LABELS: &str =
    "(SELECT coalesce(json_object_agg(l.key, l.value)::text, '{}') FROM depute_labels l WHERE l.run = number)";
/// How many runs one transaction deletes.
const BATCH: usize = 100;

#[derive(Default)]
struct Conditions {
    sql: String,
    parameters: Vec<(Box<dyn ToSql + Send + Sync>, Type)>,
}

impl Conditions {
    /// Adds `sql`, with a `?` for each of `values`.
    fn add<T: ToSql + Send + Sync + 'static>(&mut self, sql: &str, kind: Type, values: impl IntoIterator<Item = T>) {
        let mut sql = sql.to_owned();
        for value in values {
            self.parameters.push((Box::new(value), kind.clone()));
            sql = sql.replacen('?', &format!("${}", self.parameters.len()), 1);
        }
        // With no value, it is a part of the filter that is not set.
        self.sql.extend((!sql.contains('?')).then(|| format!(" AND {sql}")));
    }
}

pub(super) async fn find(store: &Postgres, filter: Filter) -> Result<Vec<Listing>, StoreError> {
    let Filter { query, labels, posture, status, since, until, id_prefix, .. } = filter;
    let (is_due, all_labels) = if store.has_additions { (IS_DUE, LABELS) } else { ("true", "'{}'::text") };
    if !labels.is_empty() && !store.has_additions {
        return Err(StoreError::Failed(
            "this user may not read the labels in PostgreSQL; connect once as the owner of its tables".to_owned(),
        ));
    }
    let state = match query.state {
        None => "true",
        Some(RunState::Running) => "NOT finished AND leased_until > depute_now()",
        Some(RunState::Interrupted) => &format!("NOT finished AND leased_until <= depute_now() AND {is_due}"),
        Some(RunState::Waiting) => &format!("NOT finished AND leased_until <= depute_now() AND NOT {is_due}"),
        Some(_) => "finished",
    };
    let mut only = Conditions::default();
    only.add("id = ?", Type::TEXT, query.run.map(|run| run.to_string()));
    only.add(
        "number < (SELECT number FROM depute_runs WHERE id = ?)",
        Type::TEXT,
        query.before.map(|run| run.to_string()),
    );
    for (key, value) in labels {
        only.add("number IN (SELECT run FROM depute_labels WHERE key = ? AND value = ?)", Type::TEXT, [key, value]);
    }
    let posture = posture.map(|posture| format!(r#"{{"posture":{}"#, serde_json::Value::from(posture)));
    only.add(r#"split_part(summary, ',"task":', 1) = ?"#, Type::TEXT, posture);
    only.add(
        r#"split_part(split_part(summary, ',"status":', 2), ',', 1) = ?"#,
        Type::TEXT,
        status.map(|it| format!(r#""{it}""#)),
    );
    only.add("created >= ?", Type::INT8, since.map(moment));
    only.add("created < ?", Type::INT8, until.map(moment));
    only.add(
        r#"id COLLATE "C" BETWEEN ? AND ?"#,
        Type::TEXT,
        id_prefix.into_iter().flat_map(|prefix| [prefix.clone(), prefix + "~"]),
    );
    let limit = query.limit.map_or("ALL".to_owned(), |limit| to_sql(limit as u64).to_string());
    let select = format!(
        "SELECT id, finished, leased_until > depute_now(), {is_due}, created, summary, {all_labels} FROM depute_runs
        WHERE {state}{} ORDER BY number DESC LIMIT {limit}",
        only.sql
    );
    let parameters: Vec<_> =
        only.parameters.iter().map(|(value, kind)| (&**value as &(dyn ToSql + Sync), kind.clone())).collect();
    let of = |row| {
        listing(get(row, 0)?, [get(row, 1)?, get(row, 2)?, get(row, 3)?], get(row, 4)?, get(row, 5)?, get(row, 6)?)
    };
    store.query(&select, &parameters).await?.iter().map(of).collect()
}

pub(super) async fn delete(store: &Postgres, runs: Vec<RunId>) -> Result<u64, StoreError> {
    let mut deleted = 0;
    for runs in runs.chunks(BATCH) {
        let ids: Vec<String> = runs.iter().map(RunId::to_string).collect();
        deleted += delete_some(store, "id = ANY ($1)", &[(&ids, Type::TEXT_ARRAY)]).await?.0;
    }
    sweep(store).await.map(|()| deleted)
}

pub(super) async fn prune(store: &Postgres, age: Duration) -> Result<u64, StoreError> {
    // A journal may lack the column `wakes`, which is why it is read from the row as JSON.
    let is_old = "updated <= depute_now() - $1 AND number > $2 AND (finished OR to_jsonb(run) ->> 'wakes' IS NULL)";
    let (mut pruned, mut after) = (0, Some(0));
    while let Some(first) = after {
        let (count, last) = delete_some(store, is_old, &[(&millis(age), Type::INT8), (&first, Type::INT8)]).await?;
        (pruned, after) = (pruned + count, last);
    }
    sweep(store).await.map(|()| pruned)
}

/// Deletes the first runs that meet `condition` and have no live owner. Returns their count and the last one's number.
async fn delete_some(
    store: &Postgres,
    condition: &str,
    parameters: Parameters<'_>,
) -> Result<(u64, Option<i64>), StoreError> {
    let delete = format!(
        "WITH gone AS (
            DELETE FROM depute_runs WHERE number IN (
                SELECT number FROM depute_runs run WHERE leased_until <= depute_now() AND {condition}
                ORDER BY number LIMIT {BATCH} FOR UPDATE
            ) RETURNING *
        ), kept AS (
            UPDATE depute_accounts SET spent_tokens = spent_tokens + held.tokens, spent_micros = spent_micros + held.micros
            FROM (SELECT account, sum(held_tokens) AS tokens, sum(held_micros) AS micros FROM gone GROUP BY account) held
            WHERE name = held.account
        ) SELECT count(*), max(number) FROM gone"
    );
    let rows = store.pool.query(LONG, OnDisconnect::Fail, &delete, parameters).await?;
    rows.first().map_or(Ok((0, None)), |row| Ok((from_sql(get(row, 0)?), get(row, 1)?)))
}

async fn sweep(store: &Postgres) -> Result<(), StoreError> {
    if store.has_additions { blobs::sweep(store).await } else { Ok(()) }
}
