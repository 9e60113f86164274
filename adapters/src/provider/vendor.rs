//! The providers that a spec can name.

use depute_messages::text;
use genai::adapter::AdapterKind;

use super::ProviderError;

/// What the part of a spec before the colon stands for.
pub(super) struct Vendor {
    pub(super) prefix: &'static str,
    pub(super) adapter: AdapterKind,
    /// Its own API, with the trailing slash.
    pub(super) base_url: &'static str,
    /// The environment variable that holds its key.
    pub(super) key_variable: &'static str,
}

const VENDORS: &[Vendor] = &[Vendor {
    prefix: "openai",
    adapter: AdapterKind::OpenAI,
    base_url: "https://api.openai.com/v1/",
    key_variable: "OPENAI_API_KEY",
}];

/// Splits `PROVIDER:NAME` at the first colon, since a model's name may have more.
pub(super) fn parse(spec: &str) -> Result<(&'static Vendor, &str), ProviderError> {
    let (prefix, model) = spec
        .split_once(':')
        .filter(|(prefix, model)| !prefix.is_empty() && !model.is_empty() && model.trim() == *model)
        .ok_or_else(|| ProviderError::BadSpec(spec.to_owned()))?;
    let vendor = VENDORS.iter().find(|vendor| vendor.prefix == prefix);
    Ok((vendor.ok_or_else(|| ProviderError::UnknownProvider(prefix.to_owned()))?, model))
}

/// The prefixes, for a message.
pub(super) fn known() -> String {
    text::list(VENDORS.iter().map(|vendor| vendor.prefix))
}
