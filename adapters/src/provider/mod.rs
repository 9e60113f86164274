//! Models behind a provider's HTTP API.
//!
//! A provider has a request served at most once, and says what became of it. Retries, back-off and the budget
//! belong to the core.

mod amend;
mod builder;
mod client;
mod complaint;
mod count;
mod detect;
mod endpoint;
mod error;
mod exchange;
mod failure;
mod family;
mod frames;
mod prices;
mod retry_after;
mod vendor;
mod wire;

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use depute_messages::chat::Reply;
use depute_messages::model::{Model, ModelError, Progress, RateLimits, Request, TokenCount};
use depute_messages::{Price, Tokens};

pub use builder::ProviderBuilder;
use endpoint::Endpoint;
pub use error::ProviderError;
use prices::Prices;
use wire::Prompt;

/// A model at a provider, or at any server that speaks its protocol.
///
/// It is cheap to create and to clone: all providers on a tokio runtime share their connections.
#[derive(Clone)]
pub struct Provider(Arc<Inner>);

struct Inner {
    endpoint: Endpoint,
    /// The model as the server knows it.
    model: String,
    name: String,
    group: String,
    prices: Prices,
    rate_limits: RateLimits,
}

impl Provider {
    /// The model that `spec` names, with the key in its provider's variable: `OPENAI_API_KEY` for
    /// `openai:gpt-5-mini`, `ANTHROPIC_API_KEY` for `anthropic:…`, `GEMINI_API_KEY` for `gemini:…`.
    ///
    /// All that follows the first colon is the model's name, and is sent as it is.
    pub fn new(spec: &str) -> Result<Self, ProviderError> {
        Self::builder(spec).build()
    }

    /// As [`new`](Self::new), for another server or another key.
    pub fn builder(spec: &str) -> ProviderBuilder {
        ProviderBuilder::new(spec)
    }

    fn at(endpoint: Endpoint, model: &str, prices: Prices, rate_limits: RateLimits) -> Self {
        let (name, group) = (endpoint.name_of(model), endpoint.group());
        Self(Arc::new(Inner { endpoint, model: model.to_owned(), name, group, prices, rate_limits }))
    }

    fn prompt<'a>(&'a self, request: &'a Request) -> Prompt<'a> {
        let Inner { endpoint, model, name, .. } = &*self.0;
        Prompt { endpoint, model, name, request, amendments: *endpoint.amendments.lock() }
    }
}

impl Model for Provider {
    fn name(&self) -> &str {
        &self.0.name
    }

    fn provider(&self) -> &str {
        self.0.endpoint.vendor.conventional_name()
    }

    fn id(&self) -> &str {
        &self.0.model
    }

    fn only_appends(&self) -> bool {
        true
    }

    async fn complete(&self, request: &Request, progress: Progress<'_>) -> Result<Reply, ModelError> {
        let Inner { endpoint, model, .. } = &*self.0;
        exchange::complete(self.prompt(request), progress).await.map_err(|failure| failure.explain(endpoint, model))
    }

    async fn count_tokens(&self, request: &Request) -> Option<TokenCount> {
        if let Some(count) = exchange::count(self.prompt(request)).await {
            return Some(count);
        }
        let request = request.clone();
        let tokens = tokio::task::spawn_blocking(move || count::estimate(&request)).await.ok()?;
        Some(TokenCount::Estimate(tokens))
    }

    fn rate_limit_group(&self) -> &str {
        &self.0.group
    }

    fn rate_limits(&self) -> RateLimits {
        self.0.rate_limits
    }

    fn price(&self, input: Tokens) -> Option<Price> {
        self.0.prices.at(input, SystemTime::now())
    }
}

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Provider").field("name", &self.0.name).finish_non_exhaustive()
    }
}
