//! The store behind PgBouncer in transaction mode.

use std::fs::{self, Permissions};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::{Child, Command};
use std::time::Duration;

use depute::RunId;
use depute::journal::Postgres;
use depute::journal::store::{Appended, Batch, Claim, Store};
use depute::testing::check_store;
use futures_util::future::join_all;
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

use super::relay::Relay;
use super::urls::{connect, file};
use super::{Database, psql, server};

/// A PgBouncer with two connections to a new database, which it wipes of their state after each transaction.
struct Pooler {
    process: Child,
    _folder: TempDir,
    database: Database,
    port: u16,
    url: String,
}

impl Pooler {
    async fn start() -> Self {
        let (folder, database) = (tempfile::tempdir().unwrap(), Database::new());
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let (server, name) = database.0.rsplit_once('/').unwrap();
        let server_port = server.rsplit_once(':').unwrap().1;
        let config = format!(
            "[databases]\npooled = host=127.0.0.1 port={server_port} dbname={name} user=depute password=sesame\n\
            [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\nadmin_users = depute\n\
            pool_mode = transaction\ndefault_pool_size = 2\nserver_tls_sslmode = require\n\
            server_reset_query_always = 1\nignore_startup_parameters = options\n\
            client_tls_sslmode = allow\nclient_tls_cert_file = {}\nclient_tls_key_file = {}\n",
            file("ca.crt"),
            file("ca.key"),
        );
        fs::write(folder.path().join("ini"), config).unwrap();
        fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
        let mut command = Command::new("pgbouncer");
        // It does not run as root.
        if folder.path().metadata().unwrap().uid() == 0 {
            command.args(["-u", "postgres"]);
        }
        let process = command.args(["-q", "ini"]).current_dir(&folder).spawn().unwrap();
        let url = format!("postgres://depute@127.0.0.1:{port}/pooled");
        let mut pooler = Self { process, _folder: folder, database, port, url };
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            assert!(pooler.process.try_wait().unwrap().is_none(), "pgbouncer has exited");
            sleep(Duration::from_millis(20)).await;
        }
        pooler
    }

    fn console(&self, command: &str) {
        psql(&self.url.replace("/pooled", "/pgbouncer"), command);
    }
}

impl Drop for Pooler {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn it_passes_the_conformance_suite_behind_a_pooler() {
    let pooler = Pooler::start().await;
    let url = format!("{}?pgbouncer=true", pooler.url);
    let (one, other) = tokio::try_join!(Postgres::connect(&url), Postgres::connect(&url)).unwrap();
    check_store(&one, &other).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn a_pooler_that_the_url_does_not_mention_gets_one_statement_at_a_time() {
    let pooler = Pooler::start().await;
    let relay = Relay::to(pooler.port).await;
    let url = format!("postgres://depute@127.0.0.1:{}/pooled?sslmode=disable", relay.port);
    let store = Postgres::connect(&url).await.unwrap();
    join_all((0..64).map(async |_| {
        let run = RunId::random();
        let Claim::Won(lease) = store.claim(run, true).await.unwrap() else { panic!("a new run is free") };
        let records: Vec<_> = (0..10).map(|place| format!("{run}{}", "x".repeat(place * 1000))).collect();
        for (place, record) in records.iter().enumerate() {
            let mut batch = Batch::default();
            (batch.first, batch.records) = (place as u64, vec![record.clone()]);
            assert_eq!(store.append(lease, batch).await, Ok(Appended::Fine));
            // A caller that gives up leaves a statement under way.
            let _ = timeout(Duration::ZERO, store.read(run)).await;
        }
        assert!(store.read(run).await.unwrap() == records);
    }))
    .await;
    assert_eq!(relay.overlaps(), 0);
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn a_statement_that_the_pooler_turns_away_is_sent_again() {
    let pooler = Pooler::start().await;
    let store = Postgres::connect(&pooler.url).await.unwrap();
    let restart = async {
        sleep(Duration::from_millis(500)).await;
        pooler.console("KILL pooled");
        pooler.console("RESUME pooled");
    };
    let run = RunId::random();
    // Every connection is open, so that the statement itself is turned away and not a sign-in.
    join_all((0..8).map(|_| store.read(run))).await;
    pooler.console("PAUSE pooled");
    assert_eq!(tokio::join!(store.read(run), restart).0, Ok(vec![]));
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn a_schema_that_the_pooler_drops_is_an_error_until_the_database_has_it_as_its_default() {
    let pooler = Pooler::start().await;
    psql(&pooler.database.0, "CREATE SCHEMA app");
    let error = connect(&pooler.url, "schema=app").await.unwrap_err();
    assert!(error.contains("search_path"), "{error}");
    let name = pooler.database.0.rsplit_once('/').unwrap().1;
    psql(&format!("{}/postgres", server()), &format!("ALTER DATABASE {name} SET search_path = app"));
    pooler.console("RECONNECT pooled");
    assert_eq!(connect(&pooler.url, "schema=app&pgbouncer=true").await, Ok(()));
    psql(&pooler.database.0, "SELECT FROM app.depute_runs; CREATE TABLE public.depute_runs ()");
}

/// This pooler shows the authority's own certificate, which is self-signed and names no host.
#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn a_self_signed_certificate_can_be_its_own_root() {
    let pooler = Pooler::start().await;
    let with = async |mode, root| connect(&pooler.url, &format!("sslmode={mode}&sslrootcert={}", file(root))).await;
    assert_eq!(with("require", "ca.crt").await, Ok(()));
    assert!(with("require", "client.crt").await.unwrap_err().contains("certificate"));
    assert!(with("verify-full", "ca.crt").await.unwrap_err().contains("not valid for name"));
}
