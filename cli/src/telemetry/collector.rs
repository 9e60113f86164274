//! Sends batches of spans to the collector, from the SDK's thread.

use std::error::Error;
use std::fmt::Display;
use std::sync::{Arc, Once};

use opentelemetry_otlp::{WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::trace::{SpanData, SpanExporter};
use reqwest::redirect::Policy;
use tokio::runtime::Handle;

use super::variables::Destination;
use crate::print;

/// The OTLP exporter, on tokio's threads, which its HTTP client needs.
#[derive(Debug)]
pub(super) struct Collector {
    exporter: opentelemetry_otlp::SpanExporter,
    threads: Handle,
    warning: Warning,
}

/// Says once that spans are lost. Clones share it.
#[derive(Clone, Debug)]
pub(super) struct Warning(Arc<(String, Once)>);

impl Collector {
    pub(super) fn new(destination: &Destination, threads: Handle, warning: Warning) -> Result<Self, Box<dyn Error>> {
        // A redirect would take the headers, which often hold a key, to a place that nobody configured.
        let mut http = reqwest::Client::builder().timeout(destination.timeout).redirect(Policy::none());
        if destination.is_local() {
            // A proxy cannot reach this machine's loopback, and a bare container has no certificates to read.
            http = http.no_proxy().tls_certs_only([]);
        }
        let exporter = opentelemetry_otlp::SpanExporter::builder()
            .with_http()
            .with_http_client(http.build()?)
            .with_endpoint(destination.url.as_str())
            .with_protocol(destination.protocol)
            .with_timeout(destination.timeout)
            .build()?;
        Ok(Self { exporter, threads, warning })
    }
}

impl SpanExporter for Collector {
    fn export(&self, batch: Vec<SpanData>) -> impl Future<Output = OTelSdkResult> + Send {
        let sent = self.threads.block_on(self.exporter.export(batch));
        std::future::ready(sent.inspect_err(|error| match error {
            OTelSdkError::InternalFailure(why) => self.warning.give(why),
            other => self.warning.give(other),
        }))
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.exporter.set_resource(resource);
    }
}

impl Warning {
    /// It names only the origin, since the rest of a URL may hold a key.
    pub(super) fn about(destination: &Destination) -> Self {
        Self(Arc::new((destination.url.origin().ascii_serialization(), Once::new())))
    }

    pub(super) fn give(&self, why: impl Display) {
        let (origin, once) = &*self.0;
        once.call_once(|| print::warning(format_args!("cannot export traces to {origin}: {why}")));
    }
}
