//! Where requests go and with what credentials, and names for that place that are safe to show.

use std::net::IpAddr;

use genai::resolver::AuthData;
use genai::{Headers, ModelIden, ServiceTarget};
use reqwest::Url;
use sha2::{Digest, Sha256};

use super::ProviderError;
use super::secrets::Secrets;
use super::vendor::Vendor;

const ROUTE: &str = "chat/completions";

/// A server, and the credentials for it.
pub(super) struct Endpoint {
    pub(super) vendor: &'static Vendor,
    /// Its path ends in a slash, without which genai drops the last segment.
    base: Url,
    key: Option<String>,
}

impl Endpoint {
    pub(super) fn new(
        vendor: &'static Vendor,
        base_url: Option<&str>,
        key: Option<&str>,
    ) -> Result<Self, ProviderError> {
        let base = Url::parse(base_url.unwrap_or(vendor.base_url));
        let mut base = base.map_err(|error| ProviderError::BadUrl(error.to_string()))?;
        if !matches!(base.scheme(), "http" | "https") {
            return Err(ProviderError::BadUrl("it does not start with http:// or https://".to_owned()));
        }
        // Servers' docs give the full URL as often as the base.
        let path = base.path().trim_end_matches('/');
        let path = path.strip_suffix(ROUTE).filter(|rest| rest.ends_with('/')).unwrap_or(path);
        base.set_path(&format!("{}/", path.trim_end_matches('/')));
        base.set_fragment(None);
        Ok(Self { vendor, base, key: key.map(str::to_owned) })
    }

    /// What genai needs to send a request for `model` here.
    pub(super) fn target(&self, model: &str) -> ServiceTarget {
        // reqwest makes an `Authorization` header of a URL's credentials, and there can be only one.
        let url_has_credentials = !self.base.username().is_empty() || self.base.password().is_some();
        let auth = match &self.key {
            Some(key) if !url_has_credentials => AuthData::from_single(key),
            // The only way to have genai send no key.
            _ => {
                let mut url = self.base.clone();
                url.set_path(&format!("{}{ROUTE}", self.base.path()));
                AuthData::RequestOverride { url: url.into(), headers: Headers::default() }
            }
        };
        let endpoint = genai::resolver::Endpoint::from_owned(self.base.as_str());
        ServiceTarget { endpoint, auth, model: ModelIden::new(self.vendor.adapter, model) }
    }

    /// Whether this is the vendor's own API.
    pub(super) fn is_official(&self) -> bool {
        self.base.as_str() == self.vendor.base_url
    }

    /// Whether this is a server on the same machine that speaks plain HTTP.
    pub(super) fn is_local(&self) -> bool {
        let host = self.base.host_str().unwrap_or_default().trim_matches(['[', ']']);
        self.base.scheme() == "http" && (host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()))
    }

    /// The URL of a request, without credentials or query.
    pub(super) fn shown_url(&self) -> String {
        format!("{}/{ROUTE}", self.shown_base())
    }

    /// A name for `model` that differs from its name at any other server.
    pub(super) fn name_of(&self, model: &str) -> String {
        let spec = format!("{}:{model}", self.vendor.prefix);
        match self.base.query() {
            None if self.is_official() => spec,
            None => format!("{spec}@{}", self.shown_base()),
            // A query may pick the deployment, and may as well hold a key.
            Some(query) => format!("{spec}@{}#{}", self.shown_base(), fingerprint(query)),
        }
    }

    /// A name for this server with these credentials, which is what providers count requests by.
    pub(super) fn group(&self) -> String {
        let account = format!("{} {}", self.base, self.key.as_deref().unwrap_or_default());
        format!("{}#{}", self.shown_base(), fingerprint(&account))
    }

    /// All that a server could echo and an error must not repeat.
    pub(super) fn secrets(&self) -> Secrets {
        let url = &self.base;
        let as_sent = url.query().into_iter().flat_map(|query| query.split('&'));
        let as_sent = as_sent.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
        let as_sent = as_sent.chain([url.username()]).chain(url.password()).chain(self.key.as_deref());
        Secrets::new(as_sent.map(str::to_owned).chain(url.query_pairs().map(|(_, value)| value.into_owned())))
    }

    fn shown_base(&self) -> String {
        format!("{}{}", self.base.origin().ascii_serialization(), self.base.path().trim_end_matches('/'))
    }
}

fn fingerprint(text: &str) -> String {
    Sha256::digest(text).iter().take(8).map(|byte| format!("{byte:02x}")).collect()
}
