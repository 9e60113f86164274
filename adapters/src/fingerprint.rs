//! A short stand-in for a text, which is the same in every process.

use sha2::{Digest, Sha256};

/// Sixteen hex digits.
pub(crate) fn fingerprint(text: &str) -> String {
    Sha256::digest(text).iter().take(8).map(|byte| format!("{byte:02x}")).collect()
}
