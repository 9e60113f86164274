//! The statements about items and mail.

use depute_messages::RunId;
use depute_messages::inbox::ItemId;
use depute_messages::store::{InboxQuery, InboxUpdate, Lease, StoreError};
use tokio_postgres::types::Type;

use super::pool::{Parameters, failed};
use super::{Postgres, get};
use crate::store::to_sql;

/// The first column of each row.
async fn texts(store: &Postgres, statement: &str, parameters: Parameters<'_>) -> Result<Vec<String>, StoreError> {
    if !store.has_additions {
        let why =
            "the journal in PostgreSQL has no inbox that this user may write; connect once as the owner of its tables";
        return Err(StoreError::Failed(why.to_owned()));
    }
    store
        .query(statement, parameters)
        .await?
        .iter()
        .filter_map(|row| get::<Option<String>>(row, 0).transpose())
        .collect()
}

pub(super) async fn update(store: &Postgres, lease: Lease, update: InboxUpdate) -> Result<Vec<ItemId>, StoreError> {
    let (ids, items): (Vec<_>, Vec<_>) = update.opened.iter().map(|it| (it.id.to_string(), &it.json)).unzip();
    let (accounts, expiries): (Vec<_>, Vec<_>) =
        update.opened.iter().map(|it| (&it.account, it.expires_ms.map(to_sql))).unzip();
    let closed: Vec<_> = update.closed.iter().map(ItemId::to_string).collect();
    let parameters: Parameters<'_> = &[
        (&lease.run.to_string(), Type::TEXT),
        (&to_sql(lease.fence), Type::INT8),
        (&ids, Type::TEXT_ARRAY),
        (&items, Type::TEXT_ARRAY),
        (&accounts, Type::TEXT_ARRAY),
        (&expiries, Type::INT8_ARRAY),
        (&closed, Type::TEXT_ARRAY),
        (&update.closes_others, Type::BOOL),
        (&update.waits, Type::BOOL),
    ];
    let added =
        texts(store, "SELECT * FROM depute_update_inbox($1, $2, $3, $4, $5, $6, $7, $8, $9)", parameters).await?;
    added.iter().map(|id| id.parse().map_err(|error| failed(&error))).collect()
}

pub(super) async fn items(store: &Postgres, query: InboxQuery) -> Result<Vec<String>, StoreError> {
    let select = "SELECT item FROM depute_inbox WHERE NOT closed AND mail IS NULL
        AND ($1 IS NULL OR run = (SELECT number FROM depute_runs WHERE id = $1)) AND ($2 IS NULL OR account = $2)
        AND ($3 IS NULL OR number > (SELECT number FROM depute_inbox WHERE id = $3))
        AND (expires IS NULL OR expires > depute_now()) ORDER BY number LIMIT $4";
    let parameters: Parameters<'_> = &[
        (&query.run.map(|run| run.to_string()), Type::TEXT),
        (&query.account, Type::TEXT),
        (&query.after.map(|item| item.to_string()), Type::TEXT),
        (&query.limit.map(|limit| to_sql(limit as u64)), Type::INT8),
    ];
    texts(store, select, parameters).await
}

pub(super) async fn item(store: &Postgres, id: ItemId) -> Result<Option<String>, StoreError> {
    Ok(texts(store, "SELECT item FROM depute_inbox WHERE id = $1", &[(&id.to_string(), Type::TEXT)]).await?.pop())
}

pub(super) async fn answer(store: &Postgres, id: ItemId, mail: String) -> Result<Option<String>, StoreError> {
    Ok(texts(store, "SELECT depute_answer($1, $2)", &[(&id.to_string(), Type::TEXT), (&mail, Type::TEXT)]).await?.pop())
}

pub(super) async fn send(store: &Postgres, run: RunId, id: ItemId, mail: String) -> Result<bool, StoreError> {
    let parameters: Parameters<'_> =
        &[(&run.to_string(), Type::TEXT), (&id.to_string(), Type::TEXT), (&mail, Type::TEXT)];
    Ok(texts(store, "SELECT depute_send($1, $2, $3)::text", parameters).await? == ["true"])
}

pub(super) async fn mail(store: &Postgres, run: RunId) -> Result<Vec<String>, StoreError> {
    let select = "SELECT mail FROM depute_inbox WHERE run = (SELECT number FROM depute_runs WHERE id = $1)
        AND NOT closed AND mail IS NOT NULL ORDER BY number";
    texts(store, select, &[(&run.to_string(), Type::TEXT)]).await
}
