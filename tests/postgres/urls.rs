//! URLs as hosted services give them.

use std::path::PathBuf;

use depute::journal::Postgres;

use super::{Database, psql};

/// A file in the server's folder, which also has its socket.
pub(super) fn file(name: &str) -> String {
    PathBuf::from(std::env::var("DEPUTE_POSTGRES_CA").unwrap()).with_file_name(name).display().to_string()
}

pub(super) async fn connect(url: &str, query: &str) -> Result<(), String> {
    Postgres::connect(&format!("{url}?{query}")).await.map(drop).map_err(|error| error.to_string())
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_parameters_of_hosted_services_are_taken() {
    let Database(url) = Database::new();
    for query in [
        "sslmode=require&supa=base-pooler.x",
        "pgbouncer=true&connection_limit=1&pool_timeout=0&schema=public",
        "sslmode=require&channel_binding=require&gssencmode=disable",
        "ssl=true&target_session_attrs=primary&keepalives_count=3&client_encoding=utf8",
        "sslmode=no-verify&sslsni=0&ssl_min_protocol_version=TLSv1.3",
        "ssl_max_protocol_version=TLSv1.2",
    ] {
        assert_eq!(connect(&url, query).await, Ok(()), "{query}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn with_a_root_certificate_only_verify_full_checks_the_name_and_all_check_the_authority() {
    let by_another_name = Database::new().0.replace("127.0.0.1", "localhost");
    let (authority, stranger) = (file("ca.crt"), file("client.crt"));
    for mode in ["prefer", "require", "verify-ca"] {
        assert_eq!(connect(&by_another_name, &format!("sslmode={mode}&sslrootcert={authority}")).await, Ok(()));
        let error = connect(&by_another_name, &format!("sslmode={mode}&sslrootcert={stranger}")).await.unwrap_err();
        assert!(error.contains("UnknownIssuer"), "{error}");
    }
    let strict = format!("sslmode=require&sslaccept=strict&sslrootcert={authority}");
    assert!(connect(&by_another_name, &strict).await.unwrap_err().contains("not valid for name"));
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_client_certificate_signs_in() {
    let Database(url) = Database::new();
    psql(&url, "CREATE USER certified SUPERUSER");
    let url = url.replace("depute:sesame", "certified");
    let pair = format!("sslcert={}&sslkey={}", file("client.crt"), file("client.key"));
    assert_eq!(connect(&url, &pair).await, Ok(()));
    let error = connect(&url, &format!("{pair}&sslcertmode=disable")).await.unwrap_err();
    assert!(error.contains("client certificate"), "{error}");
    psql(&url.replace("certified", "depute:sesame"), "DROP OWNED BY certified CASCADE; DROP USER certified");
}

#[cfg(unix)]
#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_socket_in_the_query_replaces_the_host_and_needs_no_tls() {
    let Database(url) = Database::new();
    // Over TCP the server would refuse the first and fail the second.
    for mode in ["disable", "verify-full"] {
        assert_eq!(connect(&url, &format!("host={}&sslmode={mode}", file(""))).await, Ok(()));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_tables_go_into_the_schema_that_is_named() {
    let Database(url) = Database::new();
    let error = connect(&url, "schema=My%20App").await.unwrap_err();
    assert!(error.contains("the schema `My App`"), "{error}");
    psql(&url, r#"CREATE SCHEMA "My App""#);
    assert_eq!(connect(&url, "schema=My%20App&options=-c%20work_mem=8MB").await, Ok(()));
    psql(&url, r#"SELECT FROM "My App".depute_runs; CREATE TABLE public.depute_runs ()"#);
}
