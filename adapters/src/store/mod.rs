//! The stores that journals are kept in.

#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::time::{Duration, SystemTime};

use depute_messages::store::{Listing, RunState, StoreError};
use depute_messages::{Balance, Cost, Funds, Tokens};

#[cfg(feature = "postgres")]
pub use postgres::Postgres;
#[cfg(feature = "sqlite")]
pub use sqlite::Sqlite;

/// The version of the tables. Records have a version of their own.
const FORMAT: i32 = 1;

fn newer_format(journal: &str, format: i32) -> StoreError {
    StoreError::Unreadable(format!(
        "{journal} is of format {format}, and this depute reads format {FORMAT}; upgrade depute"
    ))
}

/// `number` as SQL keeps it. The cap leaves room to add up a thousand of them.
fn to_sql(number: u64) -> i64 {
    number.min(1 << 53) as i64
}

fn from_sql(number: i64) -> u64 {
    number.max(0) as u64
}

/// Tokens and micro-dollars.
fn columns(funds: Funds) -> [i64; 2] {
    [funds.tokens.get(), funds.cost.micros()].map(to_sql)
}

fn limit_columns(tokens: Option<Tokens>, cost: Option<Cost>) -> [Option<i64>; 2] {
    [tokens.map(Tokens::get), cost.map(Cost::micros)].map(|limit| limit.map(to_sql))
}

fn balance([tokens, micros]: [Option<i64>; 2], spent: [i64; 2], held: [i64; 2]) -> Balance {
    let funds = |[tokens, micros]: [i64; 2]| Funds::new(from_sql(tokens).into(), Cost::from_micros(from_sql(micros)));
    let (tokens, cost) = (tokens.map(from_sql).map(Tokens::from), micros.map(from_sql).map(Cost::from_micros));
    Balance::new(tokens, cost, funds(spent), funds(held))
}

/// A run's row, whose time is in milliseconds since 1970, and whose labels are a JSON object.
fn listing(
    id: &str,
    [finished, owned, is_due]: [bool; 3],
    created: i64,
    summary: String,
    labels: &str,
) -> Result<Listing, StoreError> {
    let run = id.parse().map_err(|_| StoreError::Unreadable("the journal has a run whose id is damaged".to_owned()))?;
    let state = match (finished, owned) {
        (true, _) => RunState::Finished,
        (false, true) => RunState::Running,
        (false, false) if is_due => RunState::Interrupted,
        (false, false) => RunState::Waiting,
    };
    let mut listing =
        Listing::new(run, state, SystemTime::UNIX_EPOCH + Duration::from_millis(from_sql(created)), summary);
    listing.labels = serde_json::from_str(labels).map_err(|error| StoreError::Unreadable(error.to_string()))?;
    Ok(listing)
}

/// `time` in milliseconds since 1970, rounded up, so that it bounds the times of runs as it would unrounded.
fn moment(time: SystemTime) -> i64 {
    let since = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    to_sql(since.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(u64::MAX))
}
