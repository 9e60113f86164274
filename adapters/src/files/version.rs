//! Which version of a file a session has seen, so that it does not overwrite one that it has not.

use std::io::{self, Read, Seek};
use std::path::Path;

use cap_std::fs::File;
use depute_messages::Caller;
use sha2::{Digest, Sha256};

use super::root::{Root, resolve};

/// A larger file is told by its size and its time, since it is read a page at a time.
const MAX_HASHED_BYTES: u64 = 1 << 20;

/// The version of a file that does not exist.
pub(super) const ABSENT: u64 = 0;

/// The version of `file` as it is now. It leaves the file at its start.
pub(super) fn of(mut file: &File) -> io::Result<u64> {
    let (metadata, mut bytes) = (file.metadata()?, Vec::new());
    if metadata.len() > MAX_HASHED_BYTES {
        bytes = format!("{} {:?}", metadata.len(), metadata.modified()?).into_bytes();
    } else {
        file.rewind()?;
        file.take(MAX_HASHED_BYTES).read_to_end(&mut bytes)?;
    }
    file.rewind()?;
    // Six bytes, which every reader of JSON keeps exactly.
    Ok(Sha256::digest(bytes)[..6].iter().fold(1, |version, &byte| version << 8 | u64::from(byte)))
}

/// One session's knowledge of one file, however its path is spelt.
pub(super) struct Seen<'a> {
    caller: &'a Caller,
    name: String,
}

impl<'a> Seen<'a> {
    pub(super) fn new(root: &Root, path: &Path, caller: &'a Caller) -> Self {
        let real = resolve(&root.absolute(path));
        Self { caller, name: real.strip_prefix(root.real()).unwrap_or(&real).to_string_lossy().into_owned() }
    }

    pub(super) fn version(&self) -> Option<u64> {
        self.caller.last_seen(&self.name)
    }

    pub(super) fn set(&self, version: u64) {
        self.caller.saw(&self.name, version);
    }
}
