//! One type for each kind of model that a spec can name.

use depute::{Model, ModelError, Price, Progress, Provider, RateLimits, Reply, Request, TokenCount, Tokens};

/// A model under the spec that the user wrote, so that a message names what `prices` is keyed by.
pub(super) struct Configured {
    pub(super) spec: String,
    pub(super) backend: Backend,
}

/// Each kind of model that a spec can name. A new kind is a variant, an arm of `on_backend!`, and a line in [`super::build`].
pub(super) enum Backend {
    Provider(Provider),
    #[cfg(feature = "local")]
    Local(depute::LocalModel),
}

macro_rules! on_backend {
    ($configured:expr, $model:ident => $call:expr) => {
        match &$configured.backend {
            Backend::Provider($model) => $call,
            #[cfg(feature = "local")]
            Backend::Local($model) => $call,
        }
    };
}

impl Model for Configured {
    fn provider(&self) -> &str {
        on_backend!(self, model => model.provider())
    }

    fn id(&self) -> &str {
        on_backend!(self, model => model.id())
    }

    fn name(&self) -> &str {
        &self.spec
    }

    async fn complete(&self, request: &Request, progress: Progress<'_>) -> Result<Reply, ModelError> {
        on_backend!(self, model => model.complete(request, progress).await)
    }

    async fn count_tokens(&self, request: &Request) -> Option<TokenCount> {
        on_backend!(self, model => model.count_tokens(request).await)
    }

    fn only_appends(&self) -> bool {
        on_backend!(self, model => model.only_appends())
    }

    fn price(&self, input: Tokens) -> Option<Price> {
        on_backend!(self, model => model.price(input))
    }

    fn rate_limit_group(&self) -> &str {
        on_backend!(self, model => model.rate_limit_group())
    }

    fn rate_limits(&self) -> RateLimits {
        on_backend!(self, model => model.rate_limits())
    }
}
