//! What each provider takes of images and PDFs, and the most that it bills for one.
//!
//! A model's name decides the rule, also on a server that is not its maker's. Each rule is a little above the documented one.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use depute_messages::attachment::LARGE_WINDOW;
use depute_messages::model::AttachmentLimits;
use depute_messages::{Attachment, Tokens};

use super::family::{self, bare, version};
use super::format::Format;
use super::vendor::Vendor;

/// What a provider puts around an attachment, with the label that depute may put before it.
const FRAMING: u64 = 96;
/// The most that any documented rule gives an image: eight tiles on gpt-4o-mini.
const DEAREST_IMAGE: u64 = 48_169;
/// Anthropic's limit on one image, in base64.
const ANTHROPIC_IMAGE_BYTES: usize = 10 << 20;

/// What the user has declared of a model.
#[derive(Clone, Copy, Default)]
pub(super) struct Declared {
    pub(super) image: Option<Tokens>,
    pub(super) pdf: Option<Tokens>,
}

/// The rules of one model.
pub(super) struct Media {
    pub(super) declared: Declared,
    has_warned: AtomicBool,
}

impl Media {
    pub(super) fn new(declared: Declared) -> Self {
        Self { declared, has_warned: false.into() }
    }

    /// The most that `model` bills for `attachment`, if it takes it. No bill is above its `window`.
    pub(super) fn bound(
        &self,
        vendor: &Vendor,
        model: &str,
        window: Option<Tokens>,
        attachment: &Attachment,
    ) -> Option<Tokens> {
        let (bytes, window) = (attachment.base64().len(), window.map(Tokens::get));
        let is_refused = match vendor.format {
            Format::Gemini => attachment.media_type() == "image/gif",
            Format::Anthropic => attachment.dimensions().is_some() && bytes > ANTHROPIC_IMAGE_BYTES,
            Format::Completions | Format::Responses => false,
        };
        let declared = if attachment.dimensions().is_some() { self.declared.image } else { self.declared.pdf };
        let bound = match (declared.map(Tokens::get), attachment.dimensions()) {
            _ if is_refused => return None,
            (Some(0), _) => return None,
            (Some(declared), _) => declared.saturating_add(FRAMING),
            _ if family::reads_only_text(model) => return None,
            (None, None) => window.unwrap_or_else(|| self.guess(model, "pdf_tokens", LARGE_WINDOW)),
            (None, Some((width, height))) => match image_tokens(model, width.into(), height.into()) {
                Some(tokens) => tokens + FRAMING,
                // Some servers bill an image as the text of its base64.
                None => self.guess(
                    model,
                    "image_tokens",
                    (bytes as u64 + FRAMING).max(DEAREST_IMAGE).min(window.unwrap_or(u64::MAX)),
                ),
            },
        };
        Some(bound.into())
    }

    fn guess(&self, model: &str, key: &str, tokens: u64) -> u64 {
        if !self.has_warned.swap(true, Relaxed) {
            tracing::warn!(
                model,
                "its bill for an attachment is not known, so {tokens} tokens are held for one; to hold less, set `{key}` for its provider"
            );
        }
        tokens
    }
}

/// Each leaves room for the text in the provider's limit on a request.
pub(super) fn limits(vendor: &Vendor) -> AttachmentLimits {
    match (vendor.prefix, vendor.format) {
        ("groq", _) => AttachmentLimits::new(5, 4 << 20),
        ("mistral", _) => AttachmentLimits::new(8, 28 << 20),
        ("openai" | "openai-chat" | "openai-responses", _) => AttachmentLimits::new(100, 44 << 20),
        (_, Format::Gemini) => AttachmentLimits::new(100, 17 << 20),
        // With more than 20 images, Anthropic takes only 2,000 pixels a side.
        _ => AttachmentLimits::new(20, 28 << 20),
    }
}

/// The most that `model` bills for an image, at the `detail` that depute sends, if its family is known.
fn image_tokens(model: &str, width: u64, height: u64) -> Option<u64> {
    let name = bare(model);
    let (has, squares) = (|word| name.contains(word), |side: u64| width.div_ceil(side) * height.div_ceil(side));
    // The multiplier is the highest that OpenAI documents.
    let patches = |most: u64| (squares(32).min(most) * 246).div_ceil(100);
    let gpt = version(&name, "gpt-");
    Some(if has("claude") {
        let is_before_4_7 =
            ["claude-3", "-4-0", "-4-1", "-4-2025", "-4-5", "-4-6", "-4.5", "-4.6"].into_iter().any(has);
        // Older docs give a token for 750 pixels, which is a twentieth more.
        squares(28).min(if is_before_4_7 { 1568 } else { 4784 }) * 21 / 20
    } else if name.starts_with("gemini-") && version(&name, "gemini-").is_some_and(|it| it < 3.0) {
        let side = (width.min(height) * 2 / 3).clamp(256, 768);
        258 * (squares(side) + 1).max(9)
    } else if name.starts_with("gemini-") {
        2240
    } else if name.starts_with("gpt-4o-mini") {
        2833 + 5667 * tiles(width, height)
    } else if gpt.is_some_and(|it| it >= 5.15) {
        patches(if gpt < Some(5.35) { 6144 } else { 2500 })
    } else if !["gpt-4", "gpt-5", "chatgpt-", "o1", "o3", "o4"].iter().any(|family| name.starts_with(family)) {
        return None;
    } else if has("-mini") || has("-nano") {
        patches(1536)
    } else {
        (85 + 170 * tiles(width, height)).max(if has("codex") { patches(1536) } else { 0 })
    })
}

/// The squares of 512 pixels that cover an image, once it fits 2,048 a side and its short side 768.
fn tiles(width: u64, height: u64) -> u64 {
    let (long, short) = (width.max(height) as f64, width.min(height) as f64);
    let scale = (2048.0 / long).min(768.0 / short).min(1.0);
    [long, short].map(|side| ((side * scale).round() as u64).max(1).div_ceil(512)).iter().product()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_rule_covers_its_providers_own_examples_and_is_within_three_times_them() {
        for (model, width, height, documented) in [
            ("gpt-4o", 1024, 1024, 765),
            ("openai/gpt-4o", 2048, 4096, 1105),
            ("gpt-4o", 8000, 3000, 1445),
            ("gpt-4o-mini", 8000, 3000, 48_169),
            ("gpt-4.1-nano", 1800, 2400, 3572),
            ("gpt-5.4", 8000, 8000, 3000),
            ("gpt-6-luna", 1024, 1024, 1229),
            ("claude-sonnet-4-5", 1000, 1000, 1334),
            ("claude-sonnet-4-5", 8000, 8000, 1568),
            ("claude-opus-4-7", 8000, 8000, 4787),
            ("gemini-3-flash-preview", 1, 1, 1120),
            ("gemini-2.5-flash", 4000, 3000, 6192),
        ] {
            let bound = image_tokens(model, width, height).unwrap();
            assert!((documented..documented * 3).contains(&bound), "{model}: {bound} for {documented}");
        }
        assert_eq!(image_tokens("llava", 100, 100), None);
    }
}
