//! Frames as bytes: `DPT`, a version, and then bincode. Nothing that must last is stored this way.

use bincode::config::{self, Config};
use depute_messages::remote::{Frame, PoolError};
use serde::{Deserialize, Serialize};

const MAGIC: &[u8] = b"DPT";
const VERSION: u8 = 1;
/// The most that one frame may take, in bytes.
pub(super) const LIMIT: usize = 32 << 20;

/// What a message holds.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Content {
    Frame(Frame),
    /// The name of the object that holds the envelope of a frame too large for a message.
    Stored(String),
}

/// Why bytes are no envelope.
#[derive(Debug, thiserror::Error)]
pub(super) enum Malformed {
    #[error("it is not a frame of depute's")]
    Foreign,
    #[error("it is of version {0}, and this depute reads version {VERSION}")]
    Version(u8),
    #[error("it is damaged ({0})")]
    Damaged(#[from] bincode::error::DecodeError),
    #[error("it has bytes after its end")]
    Trailing,
}

/// The limit counts what decoding would allocate, so a length that lies costs nothing.
fn settings() -> impl Config {
    config::standard().with_limit::<{ 2 * LIMIT }>()
}

pub(super) fn seal(content: &Content) -> Result<Vec<u8>, PoolError> {
    let mut bytes = [MAGIC, &[VERSION]].concat();
    bincode::serde::encode_into_std_write(content, &mut bytes, settings()).expect("a frame is plain data");
    if bytes.len() > LIMIT { Err(PoolError::TooLarge(LIMIT)) } else { Ok(bytes) }
}

pub(super) fn open(bytes: &[u8]) -> Result<Content, Malformed> {
    match bytes.strip_prefix(MAGIC) {
        Some([VERSION, body @ ..]) => {
            let (content, read) = bincode::serde::decode_from_slice(body, settings())?;
            if read == body.len() { Ok(content) } else { Err(Malformed::Trailing) }
        }
        Some(&[other, ..]) => Err(Malformed::Version(other)),
        _ => Err(Malformed::Foreign),
    }
}
