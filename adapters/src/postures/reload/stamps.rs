//! Tells whether files have changed, without reading them.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::postures::walk::{Found, has_extension, walk};

/// Postures, and the schemas that they name.
const EXTENSIONS: [&str; 4] = ["yaml", "yml", "md", "json"];

/// The files in some folders at one moment. What cannot be looked at has no stamp.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Stamps(BTreeMap<PathBuf, Option<Stamp>>);

#[derive(Clone, PartialEq, Eq)]
struct Stamp {
    bytes: u64,
    modified: Option<SystemTime>,
    /// The inode and its time of change, which move even if a copy keeps the size and the other time.
    #[cfg(unix)]
    inode: (u64, i64, i64),
}

impl From<Metadata> for Stamp {
    fn from(file: Metadata) -> Self {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;
        Self {
            bytes: file.len(),
            modified: file.modified().ok(),
            #[cfg(unix)]
            inode: (file.ino(), file.ctime(), file.ctime_nsec()),
        }
    }
}

impl Stamps {
    pub(super) fn of(folders: &[PathBuf]) -> Self {
        let stamps = walk(folders).into_iter().filter_map(|found| match found {
            Found::File(path, metadata) => has_extension(&path, &EXTENSIONS).then(|| (path, metadata.map(Stamp::from))),
            Found::UnreadableFolder(folder, _) => Some((folder, None)),
        });
        Self(stamps.collect())
    }

    pub(super) fn differ_at(&self, other: &Self, file: &Path) -> bool {
        self.0.get(file) != other.0.get(file)
    }
}
