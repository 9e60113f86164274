//! A few connections, each made when it is first needed and again when it is lost.
//!
//! A statement has no name and leaves no state in its session, so a pooler may send each to another session.

use std::error::Error;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use depute_messages::store::StoreError;
use tokio::sync::Mutex;
use tokio::time::sleep;
use tokio_postgres::error::{Severity, SqlState};
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

/// Each can carry many statements at once, but the server flushes together only what comes on several.
const CONNECTIONS: usize = 8;
const BACK_OFF: Duration = Duration::from_millis(200);

pub(super) type Parameters<'a> = &'a [(&'a (dyn ToSql + Sync), Type)];

/// What to do if the connection is lost under a statement, which may then have run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OnDisconnect {
    Repeat,
    Fail,
}

pub(super) struct Pool {
    config: Config,
    tls: MakeRustlsConnect,
    clients: [Mutex<Option<Arc<Client>>>; CONNECTIONS],
    next: AtomicUsize,
    /// Whether a statement may be sent before the last one on its connection is answered. Not to a pooler, which may
    /// give the session to another client at the first answer, and lose the rest.
    pub(super) pipelines: bool,
}

/// `error` with its causes, none of which has the password.
pub(super) fn failed(error: &dyn Error) -> StoreError {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    StoreError::Failed(causes.fold(format!("cannot use PostgreSQL: {error}"), |all, cause| format!("{all}: {cause}")))
}

fn is_lost(error: &tokio_postgres::Error) -> bool {
    match error.as_db_error() {
        // A server that has become a standby has to be left for the new primary.
        Some(error) if *error.code() == SqlState::READ_ONLY_SQL_TRANSACTION => true,
        // PgBouncer's code for all its own errors, such as a server that is away. It closes the connection next.
        Some(error) if *error.code() == SqlState::PROTOCOL_VIOLATION => true,
        Some(error) => matches!(error.parsed_severity(), Some(Severity::Fatal | Severity::Panic)),
        None => error.is_closed() || error.source().is_some_and(|cause| cause.is::<std::io::Error>()),
    }
}

/// Sleeps in steps, so that a freeze of this process counts as one. The server is not to blame for that time, and
/// its answer, which may be that a run has ended, is likely waiting to be read.
async fn sleep_awake(time: Duration) {
    for _ in 0..time.as_millis().div_ceil(BACK_OFF.as_millis()) {
        sleep(BACK_OFF).await;
    }
}

impl Pool {
    pub(super) fn new(config: Config, tls: MakeRustlsConnect) -> Self {
        Self { config, tls, clients: Default::default(), next: AtomicUsize::new(0), pipelines: false }
    }

    async fn reuse_or_connect(&self, kept: Option<Arc<Client>>) -> Result<Arc<Client>, tokio_postgres::Error> {
        if let Some(client) = kept.filter(|client| !client.is_closed()) {
            return Ok(client);
        }
        let (client, connection) = self.config.connect(self.tls.clone()).await?;
        tokio::spawn(connection);
        Ok(Arc::new(client))
    }

    pub(super) async fn client(&self, place: usize) -> Result<Arc<Client>, tokio_postgres::Error> {
        let mut kept = self.clients[place].lock().await;
        let client = self.reuse_or_connect(kept.take()).await?;
        Ok(kept.insert(client).clone())
    }

    /// Sends a statement on one connection, and sets `is_sent` once it may have run.
    async fn attempt(
        &self,
        place: usize,
        is_sent: &mut bool,
        statement: &str,
        parameters: Parameters<'_>,
    ) -> Result<Vec<Row>, tokio_postgres::Error> {
        if self.pipelines {
            let client = self.client(place).await?;
            *is_sent = true;
            return client.query_typed(statement, parameters).await;
        }
        // The connection is put back only after a whole answer. After an error, or a caller that gives up, more is due.
        let mut kept = self.clients[place].lock().await;
        let client = self.reuse_or_connect(kept.take()).await?;
        *is_sent = true;
        let rows = client.query_typed(statement, parameters).await?;
        *kept = Some(client);
        Ok(rows)
    }

    /// Runs one statement as a transaction of its own, and keeps trying to reach the server for `patience`.
    ///
    /// Nothing takes two statements, so that a replica that freezes holds no lock against the others.
    pub(super) async fn query(
        &self,
        patience: Duration,
        lost: OnDisconnect,
        statement: &str,
        parameters: Parameters<'_>,
    ) -> Result<Vec<Row>, StoreError> {
        let mut time_up = pin!(sleep_awake(patience));
        loop {
            let (place, mut is_sent) = (self.next.fetch_add(1, Relaxed) % CONNECTIONS, false);
            let answer = tokio::select! {
                biased;
                answer = self.attempt(place, &mut is_sent, statement, parameters) => Some(answer),
                () = &mut time_up => None,
            };
            let is_last = answer.is_none() || (is_sent && lost == OnDisconnect::Fail);
            let error = match answer {
                Some(Ok(rows)) => return Ok(rows),
                Some(Err(error)) if error.code().is_some_and(|code| code.code() == "DP001") => {
                    return Err(StoreError::Fenced);
                }
                Some(Err(error)) if is_sent && !is_lost(&error) => return Err(failed(&error)),
                Some(Err(error)) => failed(&error),
                None => StoreError::Failed(format!("PostgreSQL did not answer within {patience:?}")),
            };
            if let Ok(mut kept) = self.clients[place].try_lock() {
                *kept = None;
            }
            if is_last {
                return Err(error);
            }
            tokio::select! {
                biased;
                () = &mut time_up => return Err(error),
                () = sleep(BACK_OFF) => {}
            }
        }
    }
}
