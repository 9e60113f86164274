//! A journal in PostgreSQL, for several replicas.

mod blobs;
mod inbox;
mod keys;
mod pool;
mod runs;
mod settings;
#[cfg(test)]
mod settings_tests;
mod tls;
mod url;
mod verifier;

use std::fmt;
use std::time::Duration;

use depute_messages::inbox::ItemId;
use depute_messages::store::{
    Appended, Batch, Claim, Draw, Filter, InboxQuery, InboxUpdate, Lease, Listing, Query, Store, StoreError,
    StoreFuture,
};
use depute_messages::{Balance, Blob, Cost, ResultHandle, RunId, Tokens};
use tokio::time::timeout;
use tokio_postgres::Row;
use tokio_postgres::types::Type;

use self::pool::{OnDisconnect, Parameters, Pool, failed};
use self::settings::Settings;
use super::{FORMAT, columns, from_sql, limit_columns, newer_format, to_sql};

const DEFAULT_LEASE: Duration = Duration::from_secs(15);
/// For what takes as long as the journal is large.
const LONG: Duration = Duration::from_secs(600);

/// The current schema, and whether the server itself read this connection's `application_name`. A pooler does not
/// pass on the message that has it, since its connections to the server are made for all its clients.
const SESSION: &str = "SELECT current_schema()::text, EXISTS (
        SELECT FROM pg_settings WHERE name = 'application_name' AND source = 'client' AND setting = $1
    )";
const HAS_ADDITIONS: &str = "SELECT coalesce(has_table_privilege(to_regclass('depute_inbox'), 'INSERT'), false)";
const CREATE: &str = "INSERT INTO depute_runs AS run (id, leased_until) VALUES ($1, depute_now() + $2)
    ON CONFLICT (id) DO UPDATE SET fence = run.fence + 1, leased_until = excluded.leased_until
    WHERE NOT run.finished AND run.leased_until <= depute_now() RETURNING fence";
const CLAIM: &str = "UPDATE depute_runs SET fence = fence + 1, leased_until = depute_now() + $2
    WHERE id = $1 AND NOT finished AND leased_until <= depute_now() RETURNING fence";
const APPEND: &str = "WITH run AS (
        UPDATE depute_runs SET records = $3 + cardinality($4), summary = coalesce($5, summary), finished = $6,
            leased_until = CASE WHEN $6 THEN 0 ELSE depute_now() + $7 END,
            updated = CASE WHEN cardinality($4) > 0 THEN depute_now() ELSE updated END
        WHERE id = $1 AND fence = $2 AND leased_until > 0 AND records = $3 RETURNING number, cancel
    ), added AS (
        INSERT INTO depute_records SELECT number, $3 + place - 1, record
        FROM run, unnest($4) WITH ORDINALITY AS batch (record, place)
    ) SELECT cancel FROM run";
/// Finds an append whose answer was lost with its connection.
const APPENDED: &str = "SELECT cancel FROM depute_runs WHERE id = $1 AND fence = $2
    AND records = $3 AND finished = $4 AND (finished OR leased_until > 0)";
const LABEL: &str = "INSERT INTO depute_labels (key, value, run) SELECT key, value, number
    FROM depute_runs, unnest($3, $4) AS given (key, value) WHERE id = $1 AND fence = $2 AND leased_until > 0
    ON CONFLICT (run, key) DO UPDATE SET value = excluded.value";
const TOP_UP: &str = "INSERT INTO depute_accounts AS a (name, tokens, micros) VALUES ($1, $2, $3)
    ON CONFLICT (name) DO UPDATE SET tokens = coalesce(coalesce(a.tokens, a.spent_tokens) + $2, a.tokens),
        micros = coalesce(coalesce(a.micros, a.spent_micros) + $3, a.micros)";

/// A store in PostgreSQL, which any number of replicas can share.
///
/// A run's owner renews a lease, by the server's clock. Once that lapses another replica can claim
/// the run, and from then on the first can record nothing, and so can start nothing.
pub struct Postgres {
    pool: Pool,
    lease: Duration,
    /// Whether the tables for blobs and for the inbox are there, and this user may write them.
    has_additions: bool,
}

impl Postgres {
    /// Connects to a URL such as `postgres://user:password@host/database?sslmode=verify-full`, and
    /// makes its tables, whose names start with `depute_`, unless they are there.
    ///
    /// The URL has libpq's parameters, and may have those that hosted services add, such as `pgbouncer=true`.
    /// One that is unknown, or asks for what cannot be given, is an error. If the URL has no password, that in
    /// `PGPASSWORD` is used.
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        let mut settings = Settings::parse(url).map_err(|error| failed(&*error))?;
        if let (None, Some(password)) = (settings.config.get_password(), std::env::var_os("PGPASSWORD")) {
            settings.config.password(password.as_encoded_bytes());
        }
        timeout(DEFAULT_LEASE, open(settings)).await.map_err(|error| failed(&error))?
    }

    /// How long an owner may be silent before its runs can be taken over: 15 seconds by default, and
    /// from one second to a day. It is also how long an owner waits for a server that is away.
    #[must_use]
    pub fn lease(self, lease: Duration) -> Self {
        Self { lease: lease.clamp(Duration::from_secs(1), Duration::from_secs(86_400)), ..self }
    }

    async fn query(&self, statement: &str, parameters: Parameters<'_>) -> Result<Vec<Row>, StoreError> {
        self.pool.query(self.lease, OnDisconnect::Repeat, statement, parameters).await
    }
}

/// Learns whether a pooler is in between, and makes the tables in the schema that was asked for.
async fn open(Settings { config, tls, is_pooled, schema }: Settings) -> Result<Postgres, StoreError> {
    let failed = |error| failed(&error);
    let name = config.get_application_name().map(str::to_owned);
    let mut pool = Pool::new(config, tls);
    let client = pool.client(0).await.map_err(failed)?;
    let session = client.query_typed_one(SESSION, &[(&name, Type::TEXT)]).await.map_err(failed)?;
    pool.pipelines = !is_pooled && get(&session, 1)?;
    let current: Option<String> = get(&session, 0)?;
    if let Some(schema) = schema.filter(|schema| Some(schema) != current.as_ref()) {
        return Err(StoreError::Failed(format!(
            "cannot use the schema `{schema}` in PostgreSQL; create it, and behind a pooler make it the user's own \
            search_path with ALTER ROLE"
        )));
    }
    client.batch_execute(include_str!("schema.sql")).await.map_err(failed)?;
    match get(&client.query_typed_one("SELECT version FROM depute_format", &[]).await.map_err(failed)?, 0)? {
        FORMAT => {
            client.batch_execute(include_str!("additions.sql")).await.map_err(failed)?;
            let has_additions = get(&client.query_typed_one(HAS_ADDITIONS, &[]).await.map_err(failed)?, 0)?;
            Ok(Postgres { pool, lease: DEFAULT_LEASE, has_additions })
        }
        format => Err(newer_format("the journal in PostgreSQL", format)),
    }
}

fn millis(time: Duration) -> i64 {
    to_sql(time.as_millis().try_into().unwrap_or(u64::MAX))
}

fn get<'a, T: tokio_postgres::types::FromSql<'a>>(row: &'a Row, column: usize) -> Result<T, StoreError> {
    row.try_get(column).map_err(|error| failed(&error))
}

fn balance(account: &str, rows: &[Row]) -> Result<Balance, StoreError> {
    let row = rows.first().ok_or_else(|| StoreError::NoAccount(account.to_owned()))?;
    Ok(super::balance([get(row, 0)?, get(row, 1)?], [get(row, 2)?, get(row, 3)?], [get(row, 4)?, get(row, 5)?]))
}

impl Store for Postgres {
    fn claim(&self, run: RunId, create: bool) -> StoreFuture<'_, Claim> {
        Box::pin(async move {
            let (id, lease) = (run.to_string(), millis(self.lease));
            let won =
                self.query(if create { CREATE } else { CLAIM }, &[(&id, Type::TEXT), (&lease, Type::INT8)]).await?;
            if let Some(row) = won.first() {
                return Ok(Claim::Won(Lease::new(run, from_sql(get(row, 0)?))));
            }
            let found = self.query("SELECT finished FROM depute_runs WHERE id = $1", &[(&id, Type::TEXT)]).await?;
            Ok(match found.first().map(|row| get(row, 0)).transpose()? {
                Some(true) => Claim::Finished,
                Some(false) => Claim::Owned,
                None => Claim::Missing,
            })
        })
    }

    fn append(&self, lease: Lease, batch: Batch) -> StoreFuture<'_, Appended> {
        Box::pin(async move {
            let (id, fence, first, time) =
                (lease.run.to_string(), to_sql(lease.fence), to_sql(batch.first), millis(self.lease));
            // First, so that no record is stored of a run that its labels would not find.
            if !batch.labels.is_empty() {
                let (keys, values): (Vec<_>, Vec<_>) = batch.labels.iter().unzip();
                self.query(
                    LABEL,
                    &[(&id, Type::TEXT), (&fence, Type::INT8), (&keys, Type::TEXT_ARRAY), (&values, Type::TEXT_ARRAY)],
                )
                .await?;
            }
            let parameters: Parameters<'_> = &[
                (&id, Type::TEXT),
                (&fence, Type::INT8),
                (&first, Type::INT8),
                (&batch.records, Type::TEXT_ARRAY),
                (&batch.summary, Type::TEXT),
                (&batch.finish, Type::BOOL),
                (&time, Type::INT8),
            ];
            let mut rows = self.query(APPEND, parameters).await?;
            if rows.is_empty() {
                let end = first + batch.records.len() as i64;
                let parameters: Parameters<'_> =
                    &[(&id, Type::TEXT), (&fence, Type::INT8), (&end, Type::INT8), (&batch.finish, Type::BOOL)];
                rows = self.query(APPENDED, parameters).await?;
            }
            Ok(if get(rows.first().ok_or(StoreError::Fenced)?, 0)? {
                Appended::CancelRequested
            } else {
                Appended::Fine
            })
        })
    }

    fn release(&self, lease: Lease) -> StoreFuture<'_, ()> {
        Box::pin(async move {
            let update = "UPDATE depute_runs SET leased_until = 0 WHERE id = $1 AND fence = $2 AND leased_until > 0";
            self.query(update, &[(&lease.run.to_string(), Type::TEXT), (&to_sql(lease.fence), Type::INT8)])
                .await
                .map(drop)
        })
    }

    fn read(&self, run: RunId) -> StoreFuture<'_, Vec<String>> {
        self.read_page(run, 0, usize::MAX)
    }

    fn read_page(&self, run: RunId, first: u64, limit: usize) -> StoreFuture<'_, Vec<String>> {
        Box::pin(async move {
            let select = "SELECT record FROM depute_records WHERE run = (SELECT number FROM depute_runs WHERE id = $1)
                AND place >= $2 AND place < $2 + $3 ORDER BY place";
            let [first, limit] = [first, limit as u64].map(to_sql);
            let rows = self
                .query(select, &[(&run.to_string(), Type::TEXT), (&first, Type::INT8), (&limit, Type::INT8)])
                .await?;
            rows.iter().map(|row| get(row, 0)).collect()
        })
    }

    fn list(&self, query: Query) -> StoreFuture<'_, Vec<Listing>> {
        self.find(query.into())
    }

    fn find(&self, filter: Filter) -> StoreFuture<'_, Vec<Listing>> {
        Box::pin(runs::find(self, filter))
    }

    fn keeps_labels(&self) -> bool {
        self.has_additions
    }

    fn delete(&self, runs: Vec<RunId>) -> StoreFuture<'_, u64> {
        Box::pin(runs::delete(self, runs))
    }

    fn reopen(&self, run: RunId) -> StoreFuture<'_, ()> {
        let update = "UPDATE depute_runs SET finished = false, cancel = false WHERE id = $1 AND finished";
        Box::pin(async move { self.query(update, &[(&run.to_string(), Type::TEXT)]).await.map(drop) })
    }

    fn request_cancel(&self, run: RunId) -> StoreFuture<'_, ()> {
        let update = "UPDATE depute_runs SET cancel = true WHERE id = $1 AND NOT finished";
        Box::pin(async move { self.query(update, &[(&run.to_string(), Type::TEXT)]).await.map(drop) })
    }

    fn prune(&self, age: Duration) -> StoreFuture<'_, u64> {
        Box::pin(runs::prune(self, age))
    }

    fn keeps_blobs(&self) -> bool {
        self.has_additions
    }

    fn put_blobs(&self, lease: Lease, blobs: Vec<Blob>) -> StoreFuture<'_, ()> {
        Box::pin(blobs::put(self, lease, blobs))
    }

    fn read_blob(&self, handle: ResultHandle) -> StoreFuture<'_, Option<String>> {
        Box::pin(blobs::read(self, handle))
    }

    fn keeps_inbox(&self) -> bool {
        self.has_additions
    }

    fn update_inbox(&self, lease: Lease, update: InboxUpdate) -> StoreFuture<'_, Vec<ItemId>> {
        Box::pin(inbox::update(self, lease, update))
    }

    fn items(&self, query: InboxQuery) -> StoreFuture<'_, Vec<String>> {
        Box::pin(inbox::items(self, query))
    }

    fn item(&self, id: ItemId) -> StoreFuture<'_, Option<String>> {
        Box::pin(inbox::item(self, id))
    }

    fn answer(&self, id: ItemId, mail: String) -> StoreFuture<'_, Option<String>> {
        Box::pin(inbox::answer(self, id, mail))
    }

    fn send(&self, run: RunId, id: ItemId, mail: String) -> StoreFuture<'_, bool> {
        Box::pin(inbox::send(self, run, id, mail))
    }

    fn mail(&self, run: RunId) -> StoreFuture<'_, Vec<String>> {
        Box::pin(inbox::mail(self, run))
    }

    fn heartbeat(&self) -> Duration {
        self.lease / 5
    }

    /// An append is up to two statements, each of which gives up after one lease, with a better error.
    fn patience(&self) -> Duration {
        self.lease * 3
    }

    fn top_up<'a>(&'a self, account: &'a str, tokens: Option<Tokens>, cost: Option<Cost>) -> StoreFuture<'a, ()> {
        Box::pin(async move {
            let [tokens, micros] = limit_columns(tokens, cost);
            let parameters: Parameters<'_> = &[(&account, Type::TEXT), (&tokens, Type::INT8), (&micros, Type::INT8)];
            self.pool.query(self.lease, OnDisconnect::Fail, TOP_UP, parameters).await.map(drop)
        })
    }

    fn balance<'a>(&'a self, account: &'a str) -> StoreFuture<'a, Balance> {
        let select = "SELECT * FROM depute_balance($1, NULL)";
        Box::pin(async move { balance(account, &self.query(select, &[(&account, Type::TEXT)]).await?) })
    }

    fn draw<'a>(&'a self, lease: Lease, account: &'a str, draw: Draw) -> StoreFuture<'a, Balance> {
        Box::pin(async move {
            let (id, fence) = (lease.run.to_string(), to_sql(lease.fence));
            let [spent, held, spare] =
                [Some(draw.spent), Some(draw.held), draw.spare].map(|it| it.map(columns).map(Vec::from));
            let parameters: Parameters<'_> = &[
                (&id, Type::TEXT),
                (&fence, Type::INT8),
                (&account, Type::TEXT),
                (&spent, Type::INT8_ARRAY),
                (&held, Type::INT8_ARRAY),
                (&spare, Type::INT8_ARRAY),
            ];
            balance(account, &self.query("SELECT * FROM depute_draw($1, $2, $3, $4, $5, $6)", parameters).await?)
        })
    }
}

impl fmt::Debug for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Postgres").field("lease", &self.lease).finish_non_exhaustive()
    }
}
