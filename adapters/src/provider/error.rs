//! What can be wrong with a provider's settings.

use super::vendor;

/// Why a [`Provider`](super::Provider) could not be built. None of these holds a key or a URL.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ProviderError {
    /// This spec is not `PROVIDER:NAME`.
    #[error("`{0}` does not name a model: write PROVIDER:NAME, such as `openai:gpt-5-mini`")]
    BadSpec(String),
    /// No provider has this name.
    #[error(
        "unknown provider `{0}` (known: {known}); for a server that speaks Chat Completions, \
         write `openai:NAME` and give its base URL",
        known = vendor::known()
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
}
