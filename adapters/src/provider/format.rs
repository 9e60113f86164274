//! The wire formats by name, with the paths and headers of each. Their bodies are in `wire`.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Anthropic,
    Completions,
    Gemini,
    Responses,
}

impl Format {
    /// The segments of a request's path, below the base URL.
    pub(super) fn route(self, model: &str) -> Vec<String> {
        match self {
            Self::Anthropic => vec!["messages".into()],
            Self::Completions => vec!["chat".into(), "completions".into()],
            Self::Gemini => gemini_route(model, "streamGenerateContent"),
            Self::Responses => vec!["responses".into()],
        }
    }

    /// The query that asks for a stream, if the body does not.
    pub(super) fn query(self) -> Option<(&'static str, &'static str)> {
        (self == Self::Gemini).then_some(("alt", "sse"))
    }

    /// The header that carries the key, if it is not a bearer token.
    pub(super) fn key_header(self) -> Option<&'static str> {
        match self {
            Self::Anthropic => Some("x-api-key"),
            Self::Gemini => Some("x-goog-api-key"),
            Self::Completions | Self::Responses => None,
        }
    }

    /// The header that names the version of the API.
    pub(super) fn version_header(self) -> Option<(&'static str, &'static str)> {
        (self == Self::Anthropic).then_some(("anthropic-version", "2023-06-01"))
    }
}

pub(super) fn gemini_route(model: &str, method: &str) -> Vec<String> {
    vec!["models".into(), format!("{}:{method}", gemini_name(model))]
}

/// `model` without the prefix that Google lists its models with.
pub(super) fn gemini_name(model: &str) -> &str {
    model.strip_prefix("models/").unwrap_or(model)
}
