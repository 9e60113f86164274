//! Where requests go and with what credentials, and names for that place that are safe to show.

use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use depute_messages::SessionId;
use parking_lot::Mutex;
use reqwest::header::{HeaderMap, HeaderValue, SERVER};
use reqwest::{RequestBuilder, Url};

use super::ProviderError;
use super::amend::Amendments;
use super::headers::Headers;
use super::vendor::{self, Quirk, Vendor};
use crate::fingerprint::fingerprint;
use crate::secrets::Secrets;

/// A server, and the credentials for it.
pub(super) struct Endpoint {
    pub(super) vendor: &'static Vendor,
    /// Its path ends in a slash.
    base: Url,
    key: Option<String>,
    headers: Headers,
    pub(super) idle_timeout: Duration,
    /// What the server has asked of every request to the model.
    pub(super) amendments: Mutex<Amendments>,
    keeps_connections: AtomicBool,
}

impl Endpoint {
    pub(super) fn new(
        vendor: &'static Vendor,
        base_url: &str,
        key: Option<&str>,
        headers: Headers,
        idle_timeout: Duration,
    ) -> Result<Self, ProviderError> {
        let mut base = Url::parse(base_url).map_err(|error| ProviderError::BadUrl(error.to_string()))?;
        if !matches!(base.scheme(), "http" | "https") {
            return Err(ProviderError::BadUrl("it does not start with http:// or https://".to_owned()));
        }
        // Servers' docs give the full URL as often as the base.
        let route = format!("/{}", vendor.format.route("").join("/"));
        let given = base.path().trim_end_matches('/');
        let path = match given.strip_suffix(&route) {
            Some(path) => format!("{path}/"),
            None if vendor.has(Quirk::BaseWithoutVersion) && !given.rsplit('/').any(is_version) => {
                let version = vendor.base_url.unwrap_or_default().rsplit('/').find(|part| is_version(part));
                format!("{given}/{}/", version.unwrap_or("v1"))
            }
            None => format!("{given}/"),
        };
        base.set_path(&path);
        base.set_fragment(None);
        let keeps_connections = AtomicBool::new(base.scheme() == "https");
        Ok(Self {
            vendor,
            base,
            key: key.map(str::to_owned),
            headers,
            idle_timeout,
            amendments: Mutex::default(),
            keeps_connections,
        })
    }

    /// Whether a connection may be used again.
    ///
    /// llama.cpp promises to keep one, and closes it after a stream. A request that meets that close
    /// looks like one that was taken and lost. So without TLS, where a new connection is cheap, none
    /// is kept until a reply has shown who the server is.
    pub(super) fn keeps_connections(&self) -> bool {
        self.keeps_connections.load(Ordering::Relaxed)
    }

    /// Learns from the headers of a reply who the server is.
    pub(super) fn recognise(&self, headers: &HeaderMap) {
        let hangs_up = headers.get(SERVER).is_some_and(|server| server.as_bytes().starts_with(b"llama.cpp"));
        self.keeps_connections.store(!hangs_up, Ordering::Relaxed);
    }

    /// The URL of `route`, whose segments stay segments whatever they hold.
    pub(super) fn url(&self, route: &[String]) -> Url {
        let mut url = self.base.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(route);
        }
        url
    }

    /// Where `model` streams its replies.
    pub(super) fn stream_url(&self, model: &str) -> Url {
        let mut url = self.url(&self.vendor.format.route(model));
        if let Some((name, value)) = self.vendor.format.query() {
            url.query_pairs_mut().append_pair(name, value);
        }
        url
    }

    /// Adds the headers of a request of `session`. The host's come last, and replace any of the same name.
    pub(super) fn add_headers(&self, mut request: RequestBuilder, session: SessionId) -> RequestBuilder {
        if self.vendor.has(Quirk::SessionHeader) {
            request = request.header("x-opencode-session", session.to_string());
        }
        self.sign(request).headers(self.headers.map.clone())
    }

    /// Adds the key, and the version of the API.
    fn sign(&self, mut request: RequestBuilder) -> RequestBuilder {
        if let Some((name, version)) = self.vendor.format.version_header() {
            request = request.header(name, version);
        }
        // reqwest makes an `Authorization` header of a URL's credentials, and there can be only one.
        let url_has_credentials = !self.base.username().is_empty() || self.base.password().is_some();
        let Some(key) = self.key.as_deref().filter(|_| !url_has_credentials) else { return request };
        match (self.vendor.format.key_header(), HeaderValue::from_str(key)) {
            (Some(name), Ok(mut key)) => {
                key.set_sensitive(true);
                request.header(name, key)
            }
            _ => request.bearer_auth(key),
        }
    }

    /// Whether this is OpenAI's own API.
    pub(super) fn is_openai(&self) -> bool {
        self.base.as_str() == vendor::OPENAI
    }

    /// Whether this is the vendor's own API.
    pub(super) fn is_official(&self) -> bool {
        Ok(self.base.as_str()) == self.vendor.base_url
    }

    /// Whether this is a server on the same machine that speaks plain HTTP.
    pub(super) fn is_local(&self) -> bool {
        let host = self.base.host_str().unwrap_or_default().trim_matches(['[', ']']);
        self.base.scheme() == "http" && (host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()))
    }

    /// The URL of a request, without credentials or query.
    pub(super) fn shown_url(&self, model: &str) -> String {
        format!("{}{}", self.base.origin().ascii_serialization(), self.stream_url(model).path())
    }

    /// A name for `model` that differs from its name at any other server.
    pub(super) fn name_of(&self, prefix: &str, model: &str) -> String {
        let spec = format!("{prefix}:{model}");
        match self.base.query() {
            None if self.is_official() => spec,
            None => format!("{spec}@{}", self.shown_base()),
            // A query may pick the deployment, and may as well hold a key.
            Some(query) => format!("{spec}@{}#{}", self.shown_base(), fingerprint(query)),
        }
    }

    /// A name for this server with these credentials, which is what providers count requests by.
    pub(super) fn group(&self) -> String {
        let account =
            format!("{} {}{}", self.base, self.key.as_deref().unwrap_or_default(), self.headers.secrets.concat());
        format!("{}#{}", self.shown_base(), fingerprint(&account))
    }

    /// All that a server could echo and an error must not repeat.
    pub(super) fn secrets(&self) -> Secrets {
        let url = &self.base;
        let as_sent = url.query().into_iter().flat_map(|query| query.split('&'));
        let as_sent = as_sent.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
        let as_sent = as_sent.chain([url.username()]).chain(url.password()).chain(self.key.as_deref());
        let as_sent = as_sent.chain(self.headers.to_hide());
        Secrets::new(as_sent.map(str::to_owned).chain(url.query_pairs().map(|(_, value)| value.into_owned())))
    }

    fn shown_base(&self) -> String {
        format!("{}{}", self.base.origin().ascii_serialization(), self.base.path().trim_end_matches('/'))
    }
}

/// Whether a segment of a path is like `v1` or `v1beta`.
fn is_version(segment: &str) -> bool {
    segment.strip_prefix('v').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}
