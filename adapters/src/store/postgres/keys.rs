//! Every key that a URL may have: those of libpq, and those that hosted services add for other clients.

/// tokio-postgres reads these as libpq does.
pub(super) const PASSED_ON: &[&str] = &[
    "application_name",
    "channel_binding",
    "connect_timeout",
    "dbname",
    "host",
    "hostaddr",
    "keepalives",
    "keepalives_idle",
    "keepalives_interval",
    "keepalives_retries",
    "load_balance_hosts",
    "options",
    "port",
    "sslnegotiation",
    "tcp_user_timeout",
    "user",
];

/// `settings.rs` and `tls.rs` read these.
const READ_HERE: &[&str] = &[
    "fallback_application_name",
    "keepalives_count",
    "password",
    "pgbouncer",
    "requiressl",
    "schema",
    "ssl",
    "ssl_max_protocol_version",
    "ssl_min_protocol_version",
    "sslaccept",
    "sslcert",
    "sslkey",
    "sslmode",
    "sslrootcert",
    "sslsni",
    "target_session_attrs",
];

/// These change neither which data is reached nor how safely.
const IGNORED: &[&str] = &[
    // libpq. The text is always UTF-8, and a key that needs `sslpassword` is refused when it is read.
    "client_encoding",
    "gssdelegation",
    "gsslib",
    "krbsrvname",
    "max_protocol_version",
    "sslcompression",
    "sslkeylogfile",
    "sslpassword",
    // Supabase and Vercel.
    "supa",
    "workaround",
    // Prisma.
    "connection_limit",
    "max_connection_lifetime",
    "max_idle_connection_lifetime",
    "pool",
    "pool_timeout",
    "single_use_connections",
    "socket_timeout",
    "statement_cache_size",
    // pgx, JDBC, Rails and node-postgres.
    "default_query_exec_mode",
    "pool_health_check_period",
    "pool_max_conn_idle_time",
    "pool_max_conn_lifetime",
    "pool_max_conns",
    "pool_min_conns",
    "statement_cache_capacity",
    "prepareThreshold",
    "prepared_statements",
    "uselibpqcompat",
];

/// These ask for what the store cannot give. Each has the values that ask for nothing, and the way out.
pub(super) const REFUSED: &[(&str, &[&str], &str)] = &[
    ("gssencmode", &["disable", "prefer"], "encrypt with sslmode=verify-full"),
    ("min_protocol_version", &["3.0"], "the protocol is 3.0"),
    ("oauth_client_id", &[], SIGN_IN),
    ("oauth_client_secret", &[], SIGN_IN),
    ("oauth_issuer", &[], SIGN_IN),
    ("oauth_scope", &[], SIGN_IN),
    ("passfile", &[], "put the password in PGPASSWORD"),
    ("replication", &["0", "false", "no", "off"], "a journal needs an ordinary connection"),
    ("require_auth", &[], "channel_binding=require demands SCRAM"),
    ("requirepeer", &[], "guard the socket's folder with its permissions"),
    ("scram_client_key", &[], SIGN_IN),
    ("scram_server_key", &[], SIGN_IN),
    ("service", &[], "put the service's settings in the URL"),
    ("sslcertmode", &["allow", "disable"], "a certificate is sent only to a server that asks for one"),
    ("sslcrl", &[], "revocation lists are not read"),
    ("sslcrldir", &[], "revocation lists are not read"),
    ("sslidentity", &[], "give sslcert and sslkey in PEM form"),
];

const SIGN_IN: &str = "sign in with a password or a client certificate";

pub(super) fn is_known(key: &str) -> bool {
    [PASSED_ON, READ_HERE, IGNORED].iter().any(|keys| keys.contains(&key)) || REFUSED.iter().any(|it| it.0 == key)
}
