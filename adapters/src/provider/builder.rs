//! Gathers a provider's settings and checks them, so that a mistake shows before the first request.

use std::time::Duration;
use std::{env, fmt};

use depute_messages::model::RateLimits;
use depute_messages::{Price, Tokens};

use super::endpoint::Endpoint;
use super::headers::{GivenHeader, Headers};
use super::media::Declared;
use super::prices::Prices;
use super::vendor::{self, Quirk, Vendor};
use super::{Provider, ProviderError};

/// A model that reasons in secret can be silent for minutes, and so can a local one on a long prompt.
const IDLE_TIMEOUT: Duration = Duration::from_secs(300);

/// The settings of a [`Provider`], from [`Provider::builder`].
#[derive(Clone)]
#[must_use]
pub struct ProviderBuilder {
    spec: String,
    base_url: Option<String>,
    api_key: Option<String>,
    headers: Vec<GivenHeader>,
    price: Option<Price>,
    rate_limits: RateLimits,
    idle_timeout: Duration,
    declared: Declared,
}

impl Provider {
    /// The model that `spec` names, with the key in its provider's variable: `OPENAI_API_KEY` for
    /// `openai:gpt-6-luna`, `ANTHROPIC_API_KEY` for `anthropic:…`, `GEMINI_API_KEY` for `gemini:…`.
    ///
    /// All that follows the first colon is the model's name, and is sent as it is.
    pub fn new(spec: &str) -> Result<Self, ProviderError> {
        Self::builder(spec).build()
    }

    /// As [`new`](Self::new), for another server or another key.
    pub fn builder(spec: &str) -> ProviderBuilder {
        ProviderBuilder::new(spec)
    }
}

/// Splits `PROVIDER:NAME` at the first colon, since a model's name may have more.
pub(super) fn parse(spec: &str) -> Result<(&'static Vendor, &str), ProviderError> {
    let (prefix, model) = spec
        .split_once(':')
        .filter(|(prefix, model)| !prefix.is_empty() && !model.is_empty() && model.trim() == *model)
        .ok_or_else(|| ProviderError::BadSpec(spec.to_owned()))?;
    Ok((vendor::find(prefix).ok_or_else(|| ProviderError::UnknownProvider(prefix.to_owned()))?, model))
}

impl ProviderBuilder {
    fn new(spec: &str) -> Self {
        Self {
            spec: spec.to_owned(),
            base_url: None,
            api_key: None,
            headers: Vec::new(),
            price: None,
            rate_limits: RateLimits::default(),
            idle_timeout: IDLE_TIMEOUT,
            declared: Declared::default(),
        }
    }

    /// Sends requests to a compatible server, such as `http://localhost:8080/v1`.
    ///
    /// `openai:` then speaks Chat Completions. A key is optional, but one in the environment is still sent: pass an empty
    /// [`api_key`](Self::api_key) to withhold it. A query string goes with every request. A user and
    /// password in the URL go as basic authentication, in place of the key.
    pub fn base_url(self, url: impl Into<String>) -> Self {
        Self { base_url: Some(url.into()), ..self }
    }

    /// Uses this key, and never the environment's. An empty one means no key.
    pub fn api_key(self, key: impl Into<String>) -> Self {
        Self { api_key: Some(key.into()), ..self }
    }

    /// Sends this header with every request, in place of any of that name that depute would send.
    ///
    /// The value is treated as a key is: it is removed from whatever the server says in an error.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push(GivenHeader { name: name.into(), value: value.into(), has_variables: false });
        self
    }

    /// As [`header`](Self::header), where `${VAR}` and `${VAR:-default}` in `value` stand for environment variables.
    pub fn header_from_env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push(GivenHeader { name: name.into(), value: value.into(), has_variables: true });
        self
    }

    /// Charges this for a request of any size, in place of the listed price.
    ///
    /// A model that is not listed has no price without it, and cannot run under a limit on cost.
    /// For Anthropic's models, a write to the cache costs 1.25 times the input unless its rate is set.
    pub fn price(self, price: Price) -> Self {
        Self { price: Some(price), ..self }
    }

    /// Limits what is sent in any minute, together with the models that have the same server, key and limits.
    pub fn rate_limits(self, rate_limits: RateLimits) -> Self {
        Self { rate_limits, ..self }
    }

    /// Gives up on a reply of which nothing has come for this long. The default is five minutes.
    pub fn idle_timeout(self, idle_timeout: Duration) -> Self {
        Self { idle_timeout, ..self }
    }

    /// Declares the most that one image is billed, in place of the rule that the model's name gives. 0 says that it takes none.
    pub fn image_tokens(mut self, tokens: impl Into<Tokens>) -> Self {
        self.declared.image = Some(tokens.into());
        self
    }

    /// Declares the most that one PDF is billed, in place of the model's whole window. 0 says that it takes none.
    pub fn pdf_tokens(mut self, tokens: impl Into<Tokens>) -> Self {
        self.declared.pdf = Some(tokens.into());
        self
    }

    /// Checks the settings. Nothing is sent.
    pub fn build(self) -> Result<Provider, ProviderError> {
        let (named, model) = parse(&self.spec)?;
        let vendor = if self.base_url.is_none() { named.at_own_address(model) } else { named };
        let own_url = vendor.base_url.map_err(|why| ProviderError::NoAddress { provider: vendor.prefix, why });
        let url = self.base_url.as_deref().map_or(own_url, Ok)?;
        let prices = Prices::new(self.price, vendor, model, self.base_url.as_deref());
        let headers = Headers::new(&self.headers)?;
        let variable = vendor.key_variable;
        let key = self.api_key.or_else(|| Some(env::var_os(variable)?.to_string_lossy().into_owned()));
        // A key that was read from a file tends to end in a line break.
        let key = key.as_deref().map(str::trim).filter(|key| !key.is_empty());
        let has_credentials =
            vendor.format.key_header().into_iter().chain(["authorization"]).any(|it| headers.map.contains_key(it));
        match key {
            None if self.base_url.is_none() && !vendor.has(Quirk::NoKey) && !has_credentials => {
                Err(ProviderError::MissingKey(variable))
            }
            Some(key) if !key.bytes().all(|byte| byte.is_ascii_graphic()) => Err(ProviderError::BadKey(variable)),
            _ => {
                let endpoint = Endpoint::new(vendor, url, key, headers, self.idle_timeout)?;
                Ok(Provider::at(endpoint, named.prefix, model, prices, self.rate_limits, self.declared))
            }
        }
    }
}

impl fmt::Debug for ProviderBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The URL can hold credentials too.
        f.debug_struct("ProviderBuilder").field("spec", &self.spec).finish_non_exhaustive()
    }
}
