//! How to reach a NATS server.

use std::fmt;
use std::fs::File;
use std::future::ready;
use std::path::PathBuf;
use std::time::Duration;

use async_nats::{ConnectErrorKind, ConnectOptions, Event, ServerAddr};
use depute_messages::remote::PoolError;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;

use super::Nats;

const PING: Duration = Duration::from_secs(2);
const RECONNECT: Duration = Duration::from_millis(250);

/// Describes a connection to NATS.
#[must_use]
pub struct NatsBuilder {
    urls: String,
    credentials: Option<PathBuf>,
    root_certificates: Option<PathBuf>,
    client_certificate: Option<(PathBuf, PathBuf)>,
}

impl NatsBuilder {
    pub(super) fn new(urls: String) -> Self {
        Self { urls, credentials: None, root_certificates: None, client_certificate: None }
    }

    /// Signs in with a `.creds` file, which holds a user's JWT and seed.
    pub fn credentials_file(self, file: impl Into<PathBuf>) -> Self {
        Self { credentials: Some(file.into()), ..self }
    }

    /// Requires TLS, and trusts the authorities in this PEM file.
    pub fn root_certificates(self, file: impl Into<PathBuf>) -> Self {
        Self { root_certificates: Some(file.into()), ..self }
    }

    /// Requires TLS, and shows the server this certificate. Both files are PEM.
    pub fn client_certificate(self, certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        Self { client_certificate: Some((certificate.into(), key.into())), ..self }
    }

    /// Connects, and makes the stream and the object store if they are not there.
    pub async fn connect(self) -> Result<Nats, PoolError> {
        let last = Mutex::new(None);
        let mut options = ConnectOptions::new().name("depute").event_callback(move |event| {
            log(event, &mut last.lock());
            ready(())
        });
        // A job outlasts only a short outage. The client's own pauses grow to 4 seconds, and its pings are a minute apart.
        options = options.ping_interval(PING).reconnect_delay_callback(|tries| RECONNECT * u32::from(tries > 1));
        let mut servers = Vec::new();
        for url in self.urls.split(',').map(str::trim) {
            let server;
            (server, options) = without_secrets(url, options)?;
            servers.push(server);
        }
        if let Some(file) = &self.credentials {
            let unreadable =
                |why| PoolError::BadSetting(format!("cannot use the credentials in {}: {why}", file.display()));
            options = options.credentials_file(file).await.map_err(unreadable)?;
        }
        // The client's own error would not say which.
        let pair = self.client_certificate.iter().flat_map(|(certificate, key)| [certificate, key]);
        for file in pair.chain(&self.root_certificates) {
            File::open(file).map_err(|why| PoolError::BadSetting(format!("cannot read {}: {why}", file.display())))?;
        }
        if let Some(file) = self.root_certificates {
            options = options.require_tls(true).add_root_certificates(file);
        }
        if let Some((certificate, key)) = self.client_certificate {
            options = options.require_tls(true).add_client_certificate(certificate, key);
        }
        let names: Vec<_> = servers.iter().map(|server| format!("{}:{}", server.host(), server.port())).collect();
        let client = options.connect(servers).await.map_err(|error| {
            let why = format!("cannot connect to NATS at {}: {error}", names.join(", "));
            match error.kind() {
                ConnectErrorKind::Authentication | ConnectErrorKind::AuthorizationViolation | ConnectErrorKind::Tls => {
                    PoolError::BadSetting(why)
                }
                _ => PoolError::Unavailable(why),
            }
        })?;
        Nats::over(client).await
    }
}

/// Logs trouble and its end, but not the same again for each attempt to connect.
fn log(event: Event, last: &mut Option<Event>) {
    match (last.replace(event.clone()), event) {
        (None, Event::Connected) | (_, Event::Closed | Event::Draining) => {}
        (Some(last), event) if last == event => {}
        (_, event) => tracing::warn!("NATS: {event}"),
    }
}

/// Moves `user:password@` or `token@` from a URL into the options. async-nats would not use them, but would log them.
fn without_secrets(url: &str, options: ConnectOptions) -> Result<(ServerAddr, ConnectOptions), PoolError> {
    let (scheme, rest) = url.split_once("://").unwrap_or(("nats", url));
    let (secret, place) = rest.rsplit_once('@').unwrap_or(("", rest));
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let options = match secret.split_once(':') {
        Some((user, password)) => options.user_and_password(decoded(user), decoded(password)),
        None if secret.is_empty() => options,
        None => options.token(decoded(secret)),
    };
    let server = format!("{scheme}://{place}").parse::<ServerAddr>().ok();
    let server = server.filter(|server| !place.is_empty() && !server.is_websocket());
    let bad = || PoolError::BadSetting("a NATS URL is `nats://HOST:PORT` or `tls://HOST:PORT`".to_owned());
    Ok((server.ok_or_else(bad)?, options))
}

/// Shows no URL, since one may hold a password.
impl fmt::Debug for NatsBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NatsBuilder").field("credentials", &self.credentials).finish_non_exhaustive()
    }
}
