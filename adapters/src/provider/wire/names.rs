//! Tool names and call ids that a provider accepts.
//!
//! A stand-in depends on nothing but what it stands for, so it is the same in every request.

use std::borrow::Cow;

use depute_messages::text::is_plain_name;

use crate::fingerprint::fingerprint;

const LONGEST_NAME: usize = 64;

/// A name that every provider takes. Gemini's rule is the tightest: it wants no digit or dash first.
pub(super) fn tool(name: &str) -> Cow<'_, str> {
    if is_plain_name(name) && name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
        return Cow::Borrowed(name);
    }
    let stem: String = name
        .chars()
        .map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' })
        .take(LONGEST_NAME - 10)
        .collect();
    Cow::Owned(format!("_{stem}_{}", &fingerprint(name)[..8]))
}

/// `id` if it `is_taken`, and otherwise nine letters and digits, which even Mistral takes.
pub(super) fn call_id(id: &str, is_taken: impl Fn(&str) -> bool) -> Cow<'_, str> {
    if is_taken(id) { Cow::Borrowed(id) } else { Cow::Owned(fingerprint(id)[..9].to_owned()) }
}
