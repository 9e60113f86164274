//! Picks out the keys among a server's arguments.
//!
//! To hide every argument would also hide the paths and packages that make an error useful.

use reqwest::Url;

use crate::secrets::REAL_SECRET_BYTES;

/// Parts of a flag or a label that a key follows.
const LABELS: [&str; 7] = ["key", "token", "secret", "pass", "auth", "bearer", "credential"];
const UNLABELLED_KEY_BYTES: usize = 20;

/// What follows a label such as `--api-key`, what looks like a key by itself, and the secrets of URLs.
pub(super) fn keys(args: &[String]) -> Vec<String> {
    let is_gap = |letter: char| letter.is_whitespace() || "\"'{},".contains(letter);
    let (mut keys, mut is_labelled) = (Vec::new(), false);
    for word in args.iter().flat_map(|arg| arg.split(is_gap)).filter(|word| !matches!(*word, "" | ":")) {
        let (label, value) = word.split_once(['=', ':']).unwrap_or((word, ""));
        let is_label = !label.contains(['/', '.']) && LABELS.iter().any(|part| label.to_lowercase().contains(part));
        for (text, is_labelled) in [(word, is_labelled), (value, is_label)] {
            if text.len() >= REAL_SECRET_BYTES && !text.starts_with("--") && (is_labelled || looks_like_key(text)) {
                keys.push(text.to_owned());
            }
            keys.extend(Url::parse(text).iter().flat_map(in_url).map(str::to_owned));
        }
        is_labelled = is_label && value.is_empty();
    }
    keys
}

/// The password and the long values of the query. A server may echo these as they were sent, which is percent-encoded.
pub(super) fn in_url(url: &Url) -> impl Iterator<Item = &str> {
    let in_query = url.query().into_iter().flat_map(|query| query.split('&')).filter_map(|pair| pair.split_once('='));
    in_query.map(|(_, value)| value).filter(|it| it.len() >= REAL_SECRET_BYTES).chain(url.password())
}

fn looks_like_key(text: &str) -> bool {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    is_plain && text.len() >= UNLABELLED_KEY_BYTES && text.contains(|letter: char| letter.is_ascii_digit())
}
