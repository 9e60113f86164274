//! The models to choose from when none is named.

use super::{Provider, builder};

/// For each provider, a current model that calls tools well, is not its dearest, and has a bundled price.
const DEFAULTS: &[&str] = &[
    "anthropic:claude-sonnet-5-5",
    "openai:gpt-6-luna",
    "gemini:gemini-3.8-flash",
    "deepseek:deepseek-flash",
    "mistral:mistral-medium-latest",
    "groq:openai/gpt-oss-120b",
    "xai:grok-4.3",
    "openrouter:openai/gpt-6-luna",
];

impl Provider {
    /// For each of the main providers, the spec of a model to use if none is named, and the variable that holds its key.
    pub fn default_specs() -> impl Iterator<Item = (&'static str, &'static str)> {
        DEFAULTS.iter().filter_map(|&spec| Some((spec, builder::parse(spec).ok()?.0.key_variable)))
    }
}
