//! The `OTEL_*` variables that the SDK does not read by itself.

use std::error::Error;
use std::net::IpAddr;
use std::time::Duration;

use opentelemetry_otlp::Protocol;
use reqwest::Url;

/// Where spans go, and how.
pub(super) struct Destination {
    pub(super) url: Url,
    pub(super) protocol: Protocol,
    pub(super) timeout: Duration,
}

impl Destination {
    /// `None` if no export is asked for.
    pub(super) fn named() -> Option<Result<Self, Box<dyn Error>>> {
        let exporters = variable("OTEL_TRACES_EXPORTER").map(|names| names.to_lowercase());
        if is_one_of("OTEL_SDK_DISABLED", &["true"]) || exporters.as_deref() == Some("none") {
            return None;
        }
        let base = variable("OTEL_EXPORTER_OTLP_ENDPOINT");
        let base = base.or_else(|| exporters.is_some().then(|| "http://localhost:4318".to_owned()));
        let url = variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
            .or_else(|| Some(format!("{}/v1/traces", base?.trim_end_matches('/'))))?;
        if exporters.is_some_and(|names| !names.split(',').any(|name| name.trim() == "otlp")) {
            return Some(Err("OTEL_TRACES_EXPORTER names no exporter that depute has; set it to otlp".into()));
        }
        Some(Self::at(&url))
    }

    fn at(url: &str) -> Result<Self, Box<dyn Error>> {
        // The error does not quote the URL, which may hold a key.
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("the OTLP endpoint is no HTTP URL; give one such as http://localhost:4318")?;
        let protocol = match for_traces("PROTOCOL").map(|name| name.to_lowercase()).as_deref() {
            None | Some("http/protobuf") => Protocol::HttpBinary,
            Some("http/json") => Protocol::HttpJson,
            Some(other) => return Err(format!("the OTLP protocol is `{other}`; use http/protobuf or http/json").into()),
        };
        let millis = for_traces("TIMEOUT").and_then(|millis| millis.parse().ok()).filter(|&millis| millis > 0);
        Ok(Self { url, protocol, timeout: Duration::from_millis(millis.unwrap_or(10_000)) })
    }

    /// Whether it is plain HTTP to this machine.
    pub(super) fn is_local(&self) -> bool {
        let host = self.url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        self.url.scheme() == "http" && (host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()))
    }
}

/// Whether spans are to hold prompts and results.
pub(crate) fn wants_content() -> bool {
    is_one_of("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", &["true", "span_only", "span_and_event"])
}

/// An empty variable counts as unset.
pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn for_traces(setting: &str) -> Option<String> {
    ["TRACES_", ""].into_iter().find_map(|signal| variable(&format!("OTEL_EXPORTER_OTLP_{signal}{setting}")))
}

fn is_one_of(name: &str, values: &[&str]) -> bool {
    variable(name).is_some_and(|value| values.contains(&&*value.to_lowercase()))
}
