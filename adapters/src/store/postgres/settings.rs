//! What a URL asks for, in the terms of tokio-postgres.

use std::error::Error;

use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::url::Url;
use super::{keys, tls};

pub(super) struct Settings {
    pub(super) config: Config,
    pub(super) tls: MakeRustlsConnect,
    /// Whether the URL says that it leads to a pooler.
    pub(super) is_pooled: bool,
    /// The schema that the tables must be in.
    pub(super) schema: Option<String>,
}

impl Settings {
    pub(super) fn parse(url: &str) -> Result<Self, Box<dyn Error>> {
        let url = Url::parse(url)?;
        refuse_unsupported(&url)?;
        let mut config = config(&url)?;
        let (mode, tls) = tls::settings(&url)?;
        // libpq uses no TLS on a Unix socket, whatever the mode.
        let is_tcp = config.get_hosts().iter().any(|host| matches!(host, Host::Tcp(_)));
        config.ssl_mode(if is_tcp || !config.get_hostaddrs().is_empty() { mode } else { SslMode::Disable });

        let is_pooled = matches!(url.choice("pgbouncer", &["true", "false", "1", "0"])?, Some("true" | "1"));
        // Prisma writes `schema=public` into every URL, and it means no more than the default.
        let schema = url.get("schema")?.filter(|&schema| schema != "public");
        // A pooler may refuse a connection that has options.
        if let Some(schema) = schema.filter(|_| !is_pooled) {
            let name = schema.replace('"', "\"\"").replace('\\', r"\\").replace(' ', r"\ ");
            config.options(format!("{} -c search_path=\"{name}\"", url.get("options")?.unwrap_or_default()));
        }
        Ok(Self { config, tls, is_pooled, schema: schema.map(str::to_owned) })
    }
}

fn refuse_unsupported(url: &Url) -> Result<(), String> {
    for (key, harmless, way_out) in keys::REFUSED {
        if url.get(key)?.is_some_and(|value| !harmless.contains(&value)) {
            let but = if harmless.is_empty() { String::new() } else { format!(" except as {}", harmless.join(" or ")) };
            return Err(format!("`{key}` is not supported{but}; {way_out}"));
        }
    }
    Ok(())
}

fn config(url: &Url) -> Result<Config, Box<dyn Error>> {
    let mut pairs = String::new();
    for &key in keys::PASSED_ON {
        let value = url.get(key)?.or(match key {
            "application_name" => url.get("fallback_application_name")?.or(Some("depute")),
            // tokio-postgres starts no TLS without a host.
            "host" => url.get("hostaddr")?,
            _ => None,
        });
        if let Some(value) = value {
            pairs += &format!("{key}='{}' ", value.replace('\\', r"\\").replace('\'', r"\'"));
        }
    }
    let mut config: Config = pairs.parse()?;
    if let Some(password) = url.bytes("password") {
        config.password(password);
    }
    if let Some(count) = url.get("keepalives_count")? {
        // To libpq, 0 is the system's default.
        if let count @ 1.. = count.parse().map_err(|_| "`keepalives_count` must be a number")? {
            config.keepalives_retries(count);
        }
    }
    let kinds = ["any", "read-write", "primary", "read-only", "standby", "prefer-standby"];
    config.target_session_attrs(match url.choice("target_session_attrs", &kinds)? {
        Some("read-write" | "primary") => TargetSessionAttrs::ReadWrite,
        Some("read-only" | "standby") => TargetSessionAttrs::ReadOnly,
        _ => TargetSessionAttrs::Any,
    });
    Ok(config)
}
