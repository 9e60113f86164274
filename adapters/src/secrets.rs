//! Makes a server's words fit for an error message: one bounded line, with no credentials in it.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::error::Error;
use std::iter;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use depute_messages::text;

const QUOTE_BYTES: usize = 600;

/// A shorter secret is a placeholder such as `x` or `none`, which also occurs inside ordinary words.
pub(crate) const REAL_SECRET_BYTES: usize = 8;

/// Strings that must not be shown.
pub(crate) struct Secrets(Vec<String>);

impl Secrets {
    pub(crate) fn new(secrets: impl Iterator<Item = String>) -> Self {
        let mut secrets: Vec<_> = secrets.filter(|secret| !secret.is_empty()).collect();
        let real = secrets.iter().filter(|secret| secret.len() >= REAL_SECRET_BYTES);
        secrets.extend(real.flat_map(|secret| encodings(secret)).collect::<BTreeSet<_>>());
        // Longest first, or hiding one that is part of another would leave the rest of the other.
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        Self(secrets)
    }

    pub(crate) fn hide(&self, words: &str) -> String {
        self.0.iter().fold(words.to_owned(), |words, secret| hide(&words, secret))
    }

    /// `words`, safe to show. Hiding comes before cutting, which could leave half a key.
    pub(crate) fn quote(&self, words: &str) -> String {
        let hidden = self.hide(words);
        let words = hidden.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
        // A server may quote an attachment back.
        let words = words.map(|word| word.split_inclusive(";base64,").next().unwrap_or(word));
        text::cut(&words.collect::<Vec<_>>().join(" "), QUOTE_BYTES).into_owned()
    }
}

/// The outer errors say only that a request failed, and quote its URL with the query.
pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

/// `words` without `secret`, whether it stands there plainly, or escaped as in a URL, JSON or HTML.
fn hide(words: &str, secret: &str) -> String {
    let (mut hidden, mut rest) = (String::new(), words);
    while let Some(next) = rest.chars().next() {
        let is_hidden = |after: &&str| {
            let in_a_word = hidden.ends_with(char::is_alphanumeric) || after.starts_with(char::is_alphanumeric);
            secret.len() >= REAL_SECRET_BYTES || !in_a_word
        };
        let after = rest.strip_prefix(secret).or_else(|| secret.chars().try_fold(rest, after_character));
        match after.filter(is_hidden) {
            Some(after) => {
                hidden.push_str("[redacted]");
                rest = after;
            }
            None => {
                hidden.push(next);
                rest = &rest[next.len_utf8()..];
            }
        }
    }
    hidden
}

/// What follows `wanted` at the start of `text`, where it may be escaped or in the other letter case.
fn after_character(text: &str, wanted: char) -> Option<&str> {
    let after = |form: &str| text.get(..form.len())?.eq_ignore_ascii_case(form).then(|| &text[form.len()..]);
    let mut bytes = [0; 4];
    let plain = &*wanted.encode_utf8(&mut bytes);
    if !text.starts_with(['%', '\\', '&', '+']) {
        return after(plain);
    }
    let code = u32::from(wanted);
    let named = match wanted {
        ' ' => "+",
        '&' => "&amp;",
        '<' => "&lt;",
        '>' => "&gt;",
        '"' => "&quot;",
        _ => plain,
    };
    let percent: String = plain.bytes().map(|byte| format!("%{byte:02x}")).collect();
    let escapes =
        [percent, format!("\\u{code:04x}"), format!("\\{wanted}"), format!("&#{code};"), format!("&#x{code:x};")];
    escapes.iter().map(String::as_str).chain([named, plain]).find_map(after)
}

/// `secret` in hex, and in base64 at each of the three places that it can take in a longer text.
fn encodings(secret: &str) -> Vec<String> {
    let mut forms = vec![secret.bytes().map(|byte| format!("{byte:02x}")).collect()];
    for engine in [&STANDARD_NO_PAD, &URL_SAFE_NO_PAD] {
        forms.push(engine.encode(secret));
        for skipped in 0..3 {
            let bytes = &secret.as_bytes()[skipped..];
            forms.push(engine.encode(&bytes[..bytes.len() / 3 * 3]));
        }
    }
    forms
}
