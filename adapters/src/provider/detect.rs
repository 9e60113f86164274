//! The models to choose from when none is named.

use super::{Provider, vendor};

/// For each provider, a model of middling price that calls tools well.
const DEFAULTS: &[&str] = &[
    "anthropic:claude-sonnet-5-5",
    "openai:gpt-5-mini",
    "gemini:gemini-3.8-flash",
    "deepseek:deepseek-v4-flash",
    "mistral:mistral-medium-latest",
    "groq:openai/gpt-oss-120b",
    "xai:grok-4.3",
    "openrouter:openai/gpt-5-mini",
];

impl Provider {
    /// For each of the main providers, the spec of a model to use if none is named, and the variable that holds its key.
    pub fn default_specs() -> impl Iterator<Item = (&'static str, &'static str)> {
        DEFAULTS.iter().filter_map(|&spec| Some((spec, vendor::parse(spec).ok()?.0.key_variable)))
    }
}
