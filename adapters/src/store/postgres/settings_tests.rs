use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};

use super::pool::failed;
use super::settings::Settings;
use super::tls::{Check, mode};
use super::url::Url;

fn config(url: &str) -> Config {
    Settings::parse(url).unwrap().config
}

fn refusal(url: &str) -> String {
    failed(&*Settings::parse(url).err().expect(url)).to_string()
}

#[test]
fn credentials_are_found_though_they_are_not_escaped() {
    for (url, user, password) in [
        ("postgres://me%40server:p%26%27@host/db", "me@server", "p&'"),
        ("postgres://me@server:p@ss@host/db", "me@server", "p@ss"),
        ("postgres://me:a/b?c=d&e#f@host/db?application_name=a@b", "me", "a/b?c=d&e#f"),
        ("postgresql://host/db?user=me@server&password=p@ss", "me@server", "p@ss"),
        ("postgres://other:old@host/other?user=o'b%5C&password=new&dbname=db", r"o'b\", "new"),
    ] {
        let config = config(url);
        assert_eq!((config.get_user(), config.get_password()), (Some(user), Some(password.as_bytes())), "{url}");
        assert_eq!((config.get_hosts(), config.get_dbname()), (&[Host::Tcp("host".into())][..], Some("db")), "{url}");
    }
}

#[test]
fn hosts_and_ports_are_read_as_libpq_reads_them() {
    for (url, hosts, ports) in [
        ("postgres://one,[::1]:7/db", &["one", "::1"][..], &[5432, 7][..]),
        ("postgres://one:6/db?host=two,three&port=7,8", &["two", "three"], &[7, 8]),
        ("postgres:///db?hostaddr=127.0.0.1", &["127.0.0.1"], &[]),
    ] {
        let (config, hosts) = (config(url), hosts.iter().map(|&host| Host::Tcp(host.into())).collect::<Vec<_>>());
        assert_eq!((config.get_hosts(), config.get_ports()), (&hosts[..], ports), "{url}");
    }
}

#[test]
fn options_reach_the_server_and_a_schema_joins_them_except_behind_a_pooler() {
    for (query, options) in [
        ("options=endpoint%3Dep-one&schema=public", Some("endpoint=ep-one")),
        ("options=--cluster=one&schema=a%22%20b", Some(r#"--cluster=one -c search_path="a""\ b""#)),
        ("schema=app&pgbouncer=true", None),
    ] {
        assert_eq!(config(&format!("postgres://host/db?{query}")).get_options(), options);
    }
}

#[test]
fn each_mode_checks_what_it_promises() {
    for (query, expected) in [
        ("", (SslMode::Prefer, Check::Nothing)),
        ("sslmode=disable&sslrootcert=ca", (SslMode::Disable, Check::Nothing)),
        ("sslmode=require&sslrootcert=", (SslMode::Require, Check::Nothing)),
        ("sslmode=require&sslrootcert=ca", (SslMode::Require, Check::Authority("ca"))),
        ("sslmode=require&sslrootcert=system", (SslMode::Require, Check::System)),
        ("sslmode=verify-ca", (SslMode::Require, Check::System)),
        ("sslrootcert=ca", (SslMode::Require, Check::AuthorityAndName("ca"))),
        ("sslmode=verify-full&ssl=true&sslaccept=accept_invalid_certs", (SslMode::Require, Check::System)),
        ("sslmode=prefer&requiressl=1", (SslMode::Require, Check::Nothing)),
        ("ssl=true", (SslMode::Require, Check::Nothing)),
        ("sslaccept=strict", (SslMode::Require, Check::System)),
    ] {
        assert_eq!(mode(&Url::parse(&format!("postgres://host?{query}")).unwrap()), Ok(expected), "{query}");
    }
}

#[test]
fn what_cannot_be_given_or_is_misspelt_is_refused_by_its_key_and_not_its_value() {
    for pair in [
        "gssencmode=require",
        "require_auth=scram-sha-256",
        "sslcertmode=require",
        "sslcrl=hunter2",
        "sslidentity=hunter2",
        "sslcert=hunter2",
        "oauth_client_secret=hunter2",
        "ssl_max_protocol_version=TLSv1.1",
        "sslmode=hunter2",
        "port=hunter2",
        "pgbouncer=yes",
        "sslmod=require",
        "pasword=hunter2",
    ] {
        let (error, key) = (refusal(&format!("postgres://me:hunter2@host/db?{pair}")), pair.split('=').next().unwrap());
        assert!(error.contains(&format!("`{key}`")) && !error.contains("hunter2"), "{error}");
    }
    assert!(refusal("postgres://host?sslmode=require&sslrootcert=missing.crt").contains("sslrootcert missing.crt"));
}

#[test]
fn no_piece_of_a_password_is_taken_for_a_key_and_shown() {
    for url in [
        "postgres://host/db?password=a&hunter2=b",
        "postgres://host/db?password=a&hunter2",
        "postgres://me:a@b?hunter2=c@host/db",
        "postgres://me:a@b/c?hunter2=d&e@host/db",
        "host=host password=hunter2",
    ] {
        assert!(!refusal(url).contains("hunter2"), "{url}");
    }
}
