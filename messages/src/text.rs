//! Bounds on text that goes to a model or into a message.

use std::borrow::Cow;

/// `text` in at most `cap` bytes, ending in a marker if anything was cut.
///
/// The marker is kept whole even under a cap too small for it.
pub fn cut(text: &str, cap: usize) -> Cow<'_, str> {
    if text.len() <= cap {
        return Cow::Borrowed(text);
    }
    let marker = format!("… [truncated from {} bytes]", text.len());
    let kept = text.floor_char_boundary(cap.saturating_sub(marker.len()));
    Cow::Owned(format!("{}{marker}", &text[..kept]))
}

/// The first few `items`, with a count of the rest.
pub fn list<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 40;
    let mut items = items.into_iter();
    let shown: Vec<T> = items.by_ref().take(SHOWN).collect();
    let shown = shown.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 if shown.is_empty() => "none".to_owned(),
        0 => shown,
        rest => format!("{shown} and {rest} more"),
    }
}

/// Whether `name` is 1 to 64 ASCII letters, digits, `_` or `-`, as that of a tool, a child route or a pool must be.
pub fn is_plain_name(name: &str) -> bool {
    (1..=64).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_stays_within_the_cap_and_between_characters() {
        let text = "é".repeat(100);
        for cap in 40..200 {
            let short = cut(&text, cap);
            assert!(short.len() <= cap && short.ends_with("from 200 bytes]"), "{short}");
        }
        assert_eq!(cut(&text, 200), text);
    }
}
