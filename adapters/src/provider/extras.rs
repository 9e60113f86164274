//! The parts of a request that it can do without, if the server does not take them.
//!
//! Which model takes what changes with every release, and no list of names stays right. A refused
//! request is free, so the server is asked, and its refusal is read.

use super::failure::Failure;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Extra {
    /// Many reasoning models have a fixed one.
    Temperature,
    /// The answer's schema, which the prompt states anyway.
    Schema,
    /// The request for a bill. Servers that refuse it send one unasked.
    StreamOptions,
    /// Models that do not reason refuse to be asked for it.
    EncryptedReasoning,
}

/// Each extra, with a field of the body that holds it in some format and a word of its refusal.
const SIGNS: [(Extra, &[&str], &[&str]); 4] = [
    (Extra::Temperature, &["/temperature", "/generationConfig/temperature"], &["temperature"]),
    (
        Extra::Schema,
        &["/response_format", "/text/format", "/output_config", "/generationConfig/responseJsonSchema"],
        &[
            "response_format",
            "text.format",
            "output_config",
            "output format",
            "schema",
            "mime type",
            "json mode",
            "grammar",
        ],
    ),
    (Extra::StreamOptions, &["/stream_options"], &["stream_options"]),
    (Extra::EncryptedReasoning, &["/include"], &["encrypted content is not supported", "\"include\""]),
];

impl Extra {
    /// The extra in `sent` for which the server turned it down.
    pub(super) fn blamed(failure: &Failure, sent: &serde_json::Value) -> Option<Self> {
        let Failure::Status { status, body, .. } = failure else { return None };
        let words = matches!(status.as_u16(), 400 | 422).then(|| body.to_string().to_lowercase())?;
        // A temperature that is merely out of range is for the user to mend.
        let is_fixed = ["support", "deprecated", "only"].iter().any(|word| words.contains(word));
        let (extra, ..) = SIGNS.into_iter().find(|&(extra, fields, signs)| {
            fields.iter().any(|field| sent.pointer(field).is_some())
                && signs.iter().any(|sign| words.contains(sign))
                && (extra != Self::Temperature || is_fixed)
        })?;
        Some(extra)
    }

    /// Whether a refusal holds for every request to the model. That of a schema may be of this schema alone.
    pub(super) fn is_lasting(self) -> bool {
        self != Self::Schema
    }
}

/// A set of them.
#[derive(Clone, Copy, Default)]
pub(super) struct Extras(u8);

impl Extras {
    pub(super) fn has(self, extra: Extra) -> bool {
        self.0 & 1 << extra as u8 != 0
    }

    pub(super) fn add(&mut self, extra: Extra) {
        self.0 |= 1 << extra as u8;
    }
}
