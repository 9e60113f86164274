//! Models behind a provider's HTTP API.
//!
//! A provider has a request served at most once, and says what became of it. Retries, back-off and the budget
//! belong to the core.

mod amend;
mod builder;
mod caveats;
mod client;
mod complaint;
mod count;
mod descriptors;
mod detect;
mod endpoint;
mod error;
mod exchange;
mod failure;
mod family;
mod format;
mod frames;
mod headers;
mod media;
mod prices;
mod retry_after;
mod stream;
mod vendor;
mod wire;

use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use depute_messages::chat::{Finish, Reply};
use depute_messages::model::{
    AttachmentLimits, Caveat, Model, ModelError, ModelSettings, Progress, RateLimits, ReasoningEffort, Request,
    TokenCount,
};
use depute_messages::{Attachment, Price, Tokens};

pub use builder::ProviderBuilder;
use endpoint::Endpoint;
pub use error::ProviderError;
use media::{Declared, Media};
use prices::Prices;
use wire::Prompt;

/// Reasoning counts toward the output limit, and OpenAI advises leaving it at least 25,000 tokens.
const REASONING_OUTPUT_LIMIT: u64 = 32_000;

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
    /// The name under which it keeps reasoning with a turn. It tells the wire format, which `name` may not.
    replay_name: String,
    /// Whether the server has been seen to count far less input than it was sent.
    cuts_prompts: AtomicBool,
    group: String,
    prices: Prices,
    rate_limits: RateLimits,
    media: Media,
    window: OnceLock<Option<Tokens>>,
}

impl Provider {
    /// How many requests all providers together send at once: three quarters of the process's limit on open files.
    ///
    /// Further requests wait, but count as sent if the run is stopped. So keep `max_concurrency` within this.
    pub fn max_connections() -> usize {
        descriptors::most_connections()
    }

    fn at(
        endpoint: Endpoint,
        prefix: &str,
        model: &str,
        prices: Prices,
        rate_limits: RateLimits,
        declared: Declared,
    ) -> Self {
        Self(Arc::new(Inner {
            model: model.to_owned(),
            name: endpoint.name_of(prefix, model),
            replay_name: endpoint.name_of(endpoint.vendor.prefix, model),
            cuts_prompts: AtomicBool::new(false),
            group: endpoint.group(),
            endpoint,
            prices,
            rate_limits,
            media: Media::new(declared),
            window: OnceLock::new(),
        }))
    }

    fn prompt<'a>(&'a self, request: &'a Request) -> Prompt<'a> {
        let Inner { endpoint, model, replay_name, .. } = &*self.0;
        Prompt { endpoint, model, name: replay_name, request, amendments: *endpoint.amendments.lock() }
    }

    /// Warns, once, if the server counted so little of `request` that it must have cut the prompt.
    async fn check_count(&self, request: &Request, counted: Tokens) {
        let Inner { name, cuts_prompts, .. } = &*self.0;
        if !cuts_prompts.load(Relaxed)
            && let Some(sent) = count::far_above(request, counted).await
            && !cuts_prompts.swap(true, Relaxed)
        {
            tracing::warn!(
                model = name,
                "the server counted {counted} tokens of an input of about {sent}, so it may have cut the prompt; \
                 raise its context window (for Ollama, OLLAMA_CONTEXT_LENGTH), and state that as `context_window`"
            );
        }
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

    fn context_window(&self) -> Option<Tokens> {
        let Inner { endpoint, model, window, .. } = &*self.0;
        *window.get_or_init(|| prices::listed_window(endpoint.vendor, model, Some(&endpoint.shown_url(model))))
    }

    fn attachment_bound(&self, attachment: &Attachment) -> Option<Tokens> {
        self.0.media.bound(self.0.endpoint.vendor, &self.0.model, self.context_window(), attachment)
    }

    fn attachment_limits(&self) -> AttachmentLimits {
        media::limits(self.0.endpoint.vendor)
    }

    fn only_appends(&self) -> bool {
        true
    }

    async fn complete(&self, request: &Request, progress: Progress<'_>) -> Result<Reply, ModelError> {
        let Inner { endpoint, model, .. } = &*self.0;
        let reply = exchange::complete(self.prompt(request), progress).await;
        let mut reply = reply.map_err(|failure| failure.explain(endpoint, model))?;
        if let Finish::Refused(why) | Finish::BadCall(why) = &mut reply.finish {
            *why = endpoint.secrets().hide(why);
        }
        if let Some(usage) = reply.usage {
            self.check_count(request, usage.input).await;
        }
        Ok(reply)
    }

    fn caveats(&self, settings: &ModelSettings) -> Vec<Caveat> {
        caveats::of(self.0.endpoint.vendor, &self.0.model, settings)
    }

    fn default_max_output_tokens(&self, settings: &ModelSettings) -> Option<Tokens> {
        let reasons = settings.reasoning_effort.map(|effort| effort != ReasoningEffort::None);
        reasons.unwrap_or_else(|| family::reasons(&self.0.model)).then(|| REASONING_OUTPUT_LIMIT.into())
    }

    fn can_count_tokens(&self) -> bool {
        true
    }

    async fn count_tokens(&self, request: &Request) -> Option<TokenCount> {
        if let Some(count) = exchange::count(self.prompt(request)).await {
            return Some(count);
        }
        let (attached, request) =
            (request.attachments().filter_map(|it| self.attachment_bound(it)).sum::<Tokens>(), request.clone());
        let tokens = tokio::task::spawn_blocking(move || count::estimate(&request)).await.ok()? + attached;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn openai_speaks_responses_only_at_its_own_address_and_keeps_its_name() {
        for (spec, base_url, url, name) in [
            ("openai:m", None, "https://api.openai.com/v1/responses", "openai:m"),
            ("openai-chat:m", None, "https://api.openai.com/v1/chat/completions", "openai-chat:m"),
            ("openai:m-audio", None, "https://api.openai.com/v1/chat/completions", "openai:m-audio"),
            ("openai:m", Some("http://gateway/v1"), "http://gateway/v1/chat/completions", "openai:m@http://gateway/v1"),
        ] {
            let builder = base_url.into_iter().fold(Provider::builder(spec).api_key("key"), ProviderBuilder::base_url);
            let provider = builder.build().unwrap();
            assert_eq!((&*provider.0.endpoint.shown_url("m"), provider.name()), (url, name));
            // What a stored run kept in Chat Completions under `openai:m` must not be sent to Responses.
            assert_eq!(provider.0.replay_name == name, url.ends_with("completions"));
        }
    }
}
