//! What can be wrong with a provider's settings.

/// Why a [`Provider`](super::Provider) could not be built. None of these holds a key, a URL or the value of a header.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ProviderError {
    /// This spec is not `PROVIDER:NAME`.
    #[error("`{0}` does not name a model: write PROVIDER:NAME, such as `openai:gpt-6-luna`")]
    BadSpec(String),
    /// No provider has this name.
    #[error(
        "unknown provider `{0}` (known: {known}); for a server that speaks Chat Completions, \
         write `openai:NAME` and give its base URL",
        known = super::vendor::known()
    )]
    UnknownProvider(String),
    /// The provider needs a key, which belongs in this environment variable.
    #[error("no API key: set {0}, or give the base URL of a server that needs none")]
    MissingKey(&'static str),
    /// The key, which may have come from this environment variable, cannot go in an HTTP header.
    #[error("the API key has a space, a line break or a character that is not ASCII: check {0}, or the key given")]
    BadKey(&'static str),
    /// The base URL cannot be used, for this reason.
    #[error("bad base URL ({0}): write it in full, such as `http://localhost:8080/v1`")]
    BadUrl(String),
    /// depute has no address for this provider that a key could safely go to.
    #[error("`{provider}` {why}, so depute sends no key there; give its address with --base-url, or `base_url`")]
    #[non_exhaustive]
    NoAddress {
        /// Its prefix.
        provider: &'static str,
        /// Why not.
        why: &'static str,
    },
    /// A header cannot be sent, for this reason.
    #[error("bad header: {0}")]
    BadHeader(String),
}
