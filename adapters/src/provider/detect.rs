//! Chooses a model when none is named, by the keys that are set.

use std::env;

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
    /// The spec of a default model at the first provider whose key is set, and the variable that holds the key.
    pub fn spec_from_env() -> Option<(&'static str, &'static str)> {
        let is_set = |variable| env::var_os(variable).is_some_and(|key| !key.to_string_lossy().trim().is_empty());
        Self::default_specs().find(|&(_, variable)| is_set(variable))
    }

    /// What [`spec_from_env`](Self::spec_from_env) chooses from, in its order.
    pub fn default_specs() -> impl Iterator<Item = (&'static str, &'static str)> {
        DEFAULTS.iter().filter_map(|&spec| Some((spec, vendor::parse(spec).ok()?.0.key_variable)))
    }
}
