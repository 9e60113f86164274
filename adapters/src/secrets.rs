//! Makes a server's words fit for an error message: one bounded line, with no credentials in it.

use std::cmp::Reverse;
use std::error::Error;
use std::iter;

use depute_messages::text;

const QUOTE_BYTES: usize = 600;

/// A shorter secret is a placeholder such as `x` or `none`, which also occurs inside ordinary words.
pub(crate) const REAL_SECRET_BYTES: usize = 8;

/// Strings that must not be shown.
pub(crate) struct Secrets(Vec<String>);

impl Secrets {
    pub(crate) fn new(secrets: impl Iterator<Item = String>) -> Self {
        let mut secrets: Vec<_> = secrets.filter(|secret| !secret.is_empty()).collect();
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
        text::cut(&words.collect::<Vec<_>>().join(" "), QUOTE_BYTES).into_owned()
    }
}

/// The outer errors say only that a request failed, and quote its URL with the query.
pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

fn hide(words: &str, secret: &str) -> String {
    let mut hidden = String::new();
    let mut copied = 0;
    for (start, _) in words.match_indices(secret) {
        let end = start + secret.len();
        let in_a_word =
            words[..start].ends_with(char::is_alphanumeric) || words[end..].starts_with(char::is_alphanumeric);
        if secret.len() >= REAL_SECRET_BYTES || !in_a_word {
            hidden.push_str(&words[copied..start]);
            hidden.push_str("[redacted]");
            copied = end;
        }
    }
    hidden + &words[copied..]
}
