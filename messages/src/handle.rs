//! Handles: the short names of texts that are kept out of a transcript.

use std::sync::Arc;

use sha2::{Digest, Sha256};

use crate::attachment::{self, Attachment};

const PREFIX: &str = "res_";
const DIGITS: usize = 32;
/// What the handle of an attachment starts with, so that it is known for one before its bytes are read.
const ATTACHMENT: [u8; 4] = [0xa7, 0x7a, 0xc4, 0xed];

/// Stands for a text that was set aside, such as a long result. It is written `res_` and 32 hex digits.
///
/// It is a hash of the text, so the same text always has the same handle. To know the digits is not enough to read
/// the text: a session must have made the handle, or have been given it by one that held it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ResultHandle([u8; DIGITS / 2]);

impl ResultHandle {
    /// The handle of `text`.
    pub fn of(text: &str) -> Self {
        let digest = Sha256::digest(text);
        let mut bytes = std::array::from_fn(|index| digest[index]);
        if attachment::is_data_url(text) {
            bytes[..ATTACHMENT.len()].copy_from_slice(&ATTACHMENT);
        }
        Self(bytes)
    }

    #[doc(hidden)]
    pub fn is_attachment(self) -> bool {
        self.0.starts_with(&ATTACHMENT)
    }

    /// The handles that `text` names, in order.
    pub fn all_in(text: &str) -> impl Iterator<Item = Self> {
        text.split(PREFIX).skip(1).filter_map(|rest| from_digits(rest.get(..DIGITS)?)).map(Self)
    }
}

fn from_digits(digits: &str) -> Option<[u8; DIGITS / 2]> {
    let is_whole = digits.len() == DIGITS && !digits.starts_with('+');
    u128::from_str_radix(digits, 16).ok().filter(|_| is_whole).map(u128::to_be_bytes)
}

crate::id::written_as!(
    ResultHandle,
    |digest, f| write!(f, "{PREFIX}{:032x}", u128::from_be_bytes(digest)),
    |text: &str| from_digits(text.strip_prefix(PREFIX)?),
    "a handle, which is `res_` and 32 hex digits"
);

/// A text with its handle, as a [`Store`](crate::store::Store) keeps it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Blob {
    /// The hash of the text.
    pub handle: ResultHandle,
    /// The text, which may have the character 0 in it.
    pub text: Arc<str>,
    /// The blobs that are to be kept for as long as this one is. The store has each, or gets it just before this.
    pub needs: Vec<ResultHandle>,
}

impl Blob {
    #[doc(hidden)]
    pub fn new(text: impl Into<Arc<str>>) -> Self {
        let text = text.into();
        match attachment::is_data_url(&text).then(|| Attachment::stored(&text)).flatten() {
            Some(attachment) => attachment.blob(),
            None => Self { handle: ResultHandle::of(&text), text, needs: Vec::new() },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_handle_is_found_wherever_a_model_writes_it() {
        let (one, other) = (ResultHandle::of("one"), ResultHandle::of("other"));
        assert_eq!(one.to_string(), "res_7692c3ad3540bb803c020b3aee66cd88");
        let text = format!(r#"res_é res_12 ({one}), {{"in":"{other}"}} res_"#);
        assert_eq!(ResultHandle::all_in(&text).collect::<Vec<_>>(), [one, other]);
        assert_eq!(format!(" {one}\n").parse(), Ok(one));
        assert!("res_7692".parse::<ResultHandle>().is_err());
    }
}
