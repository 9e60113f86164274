//! The statements about blobs.

use depute_messages::store::{Lease, StoreError};
use depute_messages::{Blob, ResultHandle};
use tokio_postgres::types::Type;

use super::pool::{OnDisconnect, Parameters, failed};
use super::{LONG, Postgres, get};
use crate::store::to_sql;

/// The update changes nothing, and locks a blob that exists against a sweep. The order keeps two runs from a deadlock.
const PUT: &str = "WITH run AS (
        SELECT number FROM depute_runs WHERE id = $1 AND fence = $2 AND leased_until > 0 FOR NO KEY UPDATE
    ), added AS (
        INSERT INTO depute_blobs SELECT DISTINCT ON (handle) handle, bytes FROM run, unnest($3, $4) AS new (handle, bytes)
        ORDER BY handle ON CONFLICT (handle) DO UPDATE SET bytes = excluded.bytes WHERE false
    ), used AS (
        INSERT INTO depute_blob_uses SELECT number, handle FROM run, unnest($3) AS handle ORDER BY handle
        ON CONFLICT DO NOTHING
    ), needed AS (
        INSERT INTO depute_blob_needs SELECT blob, needs FROM run, unnest($5, $6) AS new (blob, needs)
        ORDER BY blob, needs ON CONFLICT DO NOTHING
    ) SELECT number FROM run";

pub(super) async fn put(store: &Postgres, lease: Lease, blobs: Vec<Blob>) -> Result<(), StoreError> {
    let (handles, bytes): (Vec<_>, Vec<_>) = blobs.iter().map(|it| (it.handle.to_string(), it.text.as_bytes())).unzip();
    let pairs = blobs.iter().flat_map(|it| it.needs.iter().map(|needed| (it.handle.to_string(), needed.to_string())));
    let (needing, needed): (Vec<_>, Vec<_>) = pairs.unzip();
    let parameters: Parameters<'_> = &[
        (&lease.run.to_string(), Type::TEXT),
        (&to_sql(lease.fence), Type::INT8),
        (&handles, Type::TEXT_ARRAY),
        (&bytes, Type::BYTEA_ARRAY),
        (&needing, Type::TEXT_ARRAY),
        (&needed, Type::TEXT_ARRAY),
    ];
    store.query(PUT, parameters).await?.first().map(drop).ok_or(StoreError::Fenced)
}

pub(super) async fn read(store: &Postgres, handle: ResultHandle) -> Result<Option<String>, StoreError> {
    let select = "SELECT bytes FROM depute_blobs WHERE handle = $1";
    let rows = store.query(select, &[(&handle.to_string(), Type::TEXT)]).await?;
    rows.first().map(|row| String::from_utf8(get(row, 0)?).map_err(|error| failed(&error))).transpose()
}

pub(super) async fn sweep(store: &Postgres) -> Result<(), StoreError> {
    store.pool.query(LONG, OnDisconnect::Repeat, "SELECT depute_sweep()", &[]).await.map(drop)
}
