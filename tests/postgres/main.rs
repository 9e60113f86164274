//! The store in PostgreSQL. `.ci/postgres` starts a server and runs these.

#[cfg(unix)]
mod pooler;
#[cfg(unix)]
mod relay;
#[cfg(unix)]
mod replica;
#[cfg(unix)]
mod replicas;
mod urls;

use std::process::Command;
use std::time::Duration;

use depute::RunId;
use depute::journal::store::{Appended, Batch, Claim, Store};
use depute::journal::{Postgres, StoreError};
use depute::testing::check_store;

/// A database of one test's own.
struct Database(String);

fn server() -> String {
    std::env::var("DEPUTE_POSTGRES").expect("DEPUTE_POSTGRES is postgres://USER:PASSWORD@127.0.0.1:PORT")
}

fn psql(url: &str, statement: &str) {
    assert!(Command::new("psql").args([url, "-qXo/dev/null", "-c", statement]).status().unwrap().success());
}

impl Database {
    fn new() -> Self {
        let name = format!("test_{}", fastrand::u64(..));
        psql(&format!("{}/postgres", server()), &format!("CREATE DATABASE {name}"));
        Self(format!("{}/{name}", server()))
    }

    /// Both at once, as replicas start.
    async fn two(&self) -> (Postgres, Postgres) {
        tokio::try_join!(Postgres::connect(&self.0), Postgres::connect(&self.0)).unwrap()
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn it_passes_the_conformance_suite() {
    let (one, other) = Database::new().two().await;
    check_store(&one, &other).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_lapsed_lease_can_be_renewed_until_another_claims_the_run() {
    let ((one, other), run) = (Database::new().two().await, RunId::random());
    let one = one.lease(Duration::from_secs(1));
    let Ok(Claim::Won(lease)) = one.claim(run, true).await else { panic!("a new run is free") };
    tokio::time::sleep(Duration::from_millis(1100)).await;
    assert_eq!(one.append(lease, Batch::default()).await, Ok(Appended::Fine));
    tokio::time::sleep(Duration::from_millis(1100)).await;
    assert!(matches!(other.claim(run, false).await, Ok(Claim::Won(_))));
    assert_eq!(one.append(lease, Batch::default()).await, Err(StoreError::Fenced));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_lost_connection_is_made_again_and_a_repeated_append_is_stored_once() {
    let (database, run) = (Database::new(), RunId::random());
    let store = Postgres::connect(&database.0).await.unwrap();
    let Ok(Claim::Won(lease)) = store.claim(run, true).await else { panic!("a new run is free") };
    let mut batch = Batch::default();
    (batch.records, batch.finish) = (vec!["1".to_owned()], true);
    for _ in 0..10 {
        assert_eq!(store.append(lease, batch.clone()).await, Ok(Appended::Fine));
        let others = "datname = current_database() AND pid <> pg_backend_pid()";
        psql(&database.0, &format!("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}"));
    }
    assert_eq!(store.read(run).await.unwrap(), ["1"]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_owner_that_is_frozen_in_its_last_commit_learns_that_the_run_has_ended() {
    let (database, run) = (Database::new(), RunId::random());
    let store = Postgres::connect(&database.0).await.unwrap().lease(Duration::from_secs(2));
    let Ok(Claim::Won(lease)) = store.claim(run, true).await else { panic!("a new run is free") };
    let mut batch = Batch::default();
    (batch.records, batch.finish) = (vec!["1".to_owned()], true);
    let frozen = async { std::thread::sleep(Duration::from_millis(2100)) };
    let (appended, ()) = tokio::join!(biased; store.append(lease, batch), frozen);
    assert_eq!((appended, store.claim(run, false).await), (Ok(Appended::Fine), Ok(Claim::Finished)));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn tls_verifies_the_server_when_it_is_asked_to() {
    let (Database(url), authority) = (Database::new(), std::env::var("DEPUTE_POSTGRES_CA").unwrap());
    let connect = async |url: &str, query: &str| Postgres::connect(&format!("{url}?{query}")).await.map(drop);
    let verified = format!("sslmode=verify-full&sslrootcert={authority}");
    assert_eq!((connect(&url, "sslmode=require").await, connect(&url, &verified).await), (Ok(()), Ok(())));
    let by_another_name = url.replace("127.0.0.1", "localhost");
    // The server takes only connections that are encrypted.
    for (url, query, cause) in [
        (&url, "sslmode=verify-full", "certificate"),
        (&by_another_name, &verified, "certificate"),
        (&url, "sslmode=disable", "encryption"),
    ] {
        let error = connect(url, query).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_newer_format_and_a_wrong_password_are_refused_and_the_password_is_not_shown() {
    let database = Database::new();
    database.two().await;
    psql(&database.0, "UPDATE depute_format SET version = 2");
    assert!(
        matches!(Postgres::connect(&database.0).await, Err(StoreError::Unreadable(why)) if why.contains("format 2"))
    );
    let error = Postgres::connect(&database.0.replace('@', "-hunter2@")).await.unwrap_err().to_string();
    assert!(error.contains("password authentication failed") && !error.contains("hunter2"), "{error}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_migration_that_is_killed_halfway_leaves_the_journal_as_it_was() {
    let (database, run) = (Database::new(), RunId::random());
    let schema =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/adapters/src/store/postgres/schema.sql"));
    psql(&database.0, &schema.unwrap());
    psql(&database.0, &format!("INSERT INTO depute_runs (id, leased_until) VALUES ('{run}', 0)"));
    let kills = "CREATE FUNCTION kill() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
            IF to_regclass('depute_labels') IS NOT NULL THEN PERFORM pg_terminate_backend(pg_backend_pid()); END IF;
        END $$; CREATE EVENT TRIGGER halfway ON ddl_command_end EXECUTE FUNCTION kill()";
    psql(&database.0, kills);
    assert!(Postgres::connect(&database.0).await.is_err());
    psql(&database.0, "DROP EVENT TRIGGER halfway; DO $$ BEGIN ASSERT to_regclass('depute_inbox') IS NULL; END $$");

    let store = Postgres::connect(&database.0).await.unwrap();
    assert!(store.keeps_labels() && matches!(store.claim(run, false).await, Ok(Claim::Won(_))));
}
