//! The statements about accounts. An account has what was spent, and each run has what it holds.

use depute_messages::store::{Draw, Lease, StoreError};
use depute_messages::{Balance, Cost, Tokens};
use rusqlite::{Connection, OptionalExtension};

use super::owners::Owners;
use super::{Failure, runs};
use crate::store::{columns, limit_columns};

pub(super) fn top_up(db: &Connection, name: &str, tokens: Option<Tokens>, cost: Option<Cost>) -> Result<(), Failure> {
    let [tokens, micros] = limit_columns(tokens, cost);
    let upsert = "INSERT INTO accounts (name, tokens, micros) VALUES (?1, ?2, ?3) ON CONFLICT (name) DO UPDATE SET
        tokens = coalesce(coalesce(tokens, spent_tokens) + ?2, tokens),
        micros = coalesce(coalesce(micros, spent_micros) + ?3, micros)";
    db.execute(upsert, (name, tokens, micros))?;
    Ok(())
}

/// The balance without the part of the run whose number is `but`.
pub(super) fn balance(db: &Connection, owners: &Owners, name: &str, but: Option<i64>) -> Result<Balance, Failure> {
    let select = "SELECT tokens, micros, accounts.spent_tokens - coalesce(runs.spent_tokens, 0),
        accounts.spent_micros - coalesce(runs.spent_micros, 0) FROM accounts LEFT JOIN runs ON number = ?2 WHERE name = ?1";
    let found = db.prepare_cached(select)?.query_row((name, but), |row| row.try_into()).optional()?;
    let (tokens, micros, spent_tokens, spent_micros) = found.ok_or_else(|| StoreError::NoAccount(name.to_owned()))?;
    let (mut spent, mut held) = ([spent_tokens, spent_micros], [0, 0]);
    let holds = "SELECT owner, sum(held_tokens), sum(held_micros) FROM runs
        WHERE account = ?1 AND (held_tokens > 0 OR held_micros > 0) AND number IS NOT ?2 GROUP BY owner";
    for row in db.prepare_cached(holds)?.query_map((name, but), |row| row.try_into())? {
        let (owner, tokens, micros): (_, i64, i64) = row?;
        let sum = if owners.is_alive(owner)? { &mut held } else { &mut spent };
        *sum = [tokens.saturating_add(sum[0]), micros.saturating_add(sum[1])];
    }
    Ok(crate::store::balance([tokens, micros], spent, held))
}

pub(super) fn draw(db: &Connection, owners: &Owners, lease: Lease, name: &str, draw: Draw) -> Result<Balance, Failure> {
    let (number, _) = runs::fence(db, lease)?;
    let others = balance(db, owners, name, Some(number))?;
    if draw.fits(&others) {
        let ([spent_tokens, spent_micros], [held_tokens, held_micros]) = (columns(draw.spent), columns(draw.held));
        let total = "UPDATE accounts SET spent_tokens = accounts.spent_tokens - runs.spent_tokens + ?3,
            spent_micros = accounts.spent_micros - runs.spent_micros + ?4 FROM runs WHERE number = ?1 AND name = ?2";
        db.prepare_cached(total)?.execute((number, name, spent_tokens, spent_micros))?;
        let part =
            "UPDATE runs SET account = ?2, spent_tokens = ?3, spent_micros = ?4, held_tokens = ?5, held_micros = ?6
            WHERE number = ?1";
        db.prepare_cached(part)?.execute((number, name, spent_tokens, spent_micros, held_tokens, held_micros))?;
    }
    Ok(others)
}
