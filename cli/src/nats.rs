//! Where NATS is and how to sign in there, from flags, the `nats` section and the variables that NATS's own tools read.

use std::path::PathBuf;

use clap::Args;
use depute::RuntimeBuilder;
use depute::pools::{Nats, PoolError};
use serde::{Deserialize, Serialize};

use crate::telemetry;
use crate::time::Time;

// Doc comments here are the text of `--help`.
#[derive(Clone, Debug, Default, Args, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[command(next_help_heading = "Pools")]
pub(crate) struct NatsSettings {
    /// The NATS server through which postures with a pool run, such as nats://127.0.0.1:4222
    #[arg(id = "nats", long, value_name = "URL")]
    pub(crate) url: Option<String>,
    /// A NATS credentials file [default: $NATS_CREDS]
    #[arg(long = "nats-creds", value_name = "FILE")]
    creds: Option<PathBuf>,
    /// The authority that signed the server's certificate [default: $NATS_CA, or the system's]
    #[arg(long = "nats-ca", value_name = "FILE")]
    ca: Option<PathBuf>,
    /// The certificate to show the server [default: $NATS_CERT]
    #[arg(long = "nats-cert", value_name = "FILE")]
    cert: Option<PathBuf>,
    /// Its private key [default: $NATS_KEY]
    #[arg(long = "nats-key", value_name = "FILE")]
    key: Option<PathBuf>,
    /// How long a child's worker may be silent, or its pool empty, before it ends as an error [default: 15s]
    #[arg(long, value_name = "TIME", value_parser = |text: &str| Time::try_from(text.to_owned()))]
    worker_lease: Option<Time>,
}

impl NatsSettings {
    /// These settings, with those that are not set taken from `file`.
    pub(crate) fn or(self, file: Self) -> Self {
        Self {
            url: self.url.or(file.url),
            creds: self.creds.or(file.creds),
            ca: self.ca.or(file.ca),
            cert: self.cert.or(file.cert),
            key: self.key.or(file.key),
            worker_lease: self.worker_lease.or(file.worker_lease),
        }
    }

    /// Whether these name a server, an authority or credentials that `flags` do not override.
    pub(crate) fn adds_to(&self, flags: &Self) -> bool {
        let given =
            |it: &Self| [it.url.is_some(), it.creds.is_some(), it.ca.is_some(), it.cert.is_some(), it.key.is_some()];
        given(self).into_iter().zip(given(flags)).any(|(is_here, is_overridden)| is_here && !is_overridden)
    }

    pub(crate) fn is_unset(&self) -> bool {
        self.url.is_none()
    }

    pub(crate) fn files(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        [&mut self.creds, &mut self.ca, &mut self.cert, &mut self.key].into_iter().flatten()
    }

    /// Connects `runtime` to the pools, if a server is named.
    pub(crate) async fn connect(&self, mut runtime: RuntimeBuilder) -> Result<RuntimeBuilder, PoolError> {
        let Some(url) = &self.url else { return Ok(runtime) };
        let file = |given: &Option<PathBuf>, variable| {
            given.clone().or_else(|| std::env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from))
        };
        let mut nats = Nats::builder(url);
        if let Some(creds) = file(&self.creds, "NATS_CREDS") {
            nats = nats.credentials_file(creds);
        }
        if let Some(ca) = file(&self.ca, "NATS_CA") {
            nats = nats.root_certificates(ca);
        }
        match (file(&self.cert, "NATS_CERT"), file(&self.key, "NATS_KEY")) {
            (Some(cert), Some(key)) => nats = nats.client_certificate(cert, key),
            (None, None) => {}
            _ => return Err(PoolError::BadSetting("give both --nats-cert and --nats-key, or neither".to_owned())),
        }
        if let Some(Time(lease)) = self.worker_lease {
            runtime = runtime.worker_lease(lease);
        }
        // What goes wrong between machines often belongs to no run, so no report would have it.
        telemetry::warnings::show_repeats();
        Ok(runtime.pools(nats.connect().await?))
    }
}
