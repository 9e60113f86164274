//! Tells whether files have changed, without reading them.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// Postures, and the schemas that they name.
const EXTENSIONS: [&str; 4] = ["yaml", "yml", "md", "json"];

/// The files in some folders at one moment. What cannot be looked at has no stamp.
#[derive(Clone, Default, PartialEq, Eq)]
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
        let (mut stamps, mut seen) = (Self::default(), HashSet::new());
        folders.iter().for_each(|folder| stamps.add(folder, &mut seen));
        stamps
    }

    /// `seen` has real paths, which ends a loop of symlinks.
    fn add(&mut self, folder: &Path, seen: &mut HashSet<PathBuf>) {
        if folder.canonicalize().is_ok_and(|real| !seen.insert(real)) {
            return;
        }
        let Ok(entries) = fs::read_dir(folder) else {
            self.0.insert(folder.to_owned(), None);
            return;
        };
        let shown = entries.flatten().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
        let mut paths: Vec<PathBuf> = shown.map(|entry| entry.path()).collect();
        paths.sort();
        for path in paths {
            let matters =
                path.extension().is_some_and(|it| EXTENSIONS.iter().any(|ours| it.eq_ignore_ascii_case(ours)));
            match path.metadata() {
                Ok(found) if found.is_dir() => self.add(&path, seen),
                found if matters => _ = self.0.insert(path, found.ok().map(Stamp::from)),
                _ => {}
            }
        }
    }

    pub(super) fn differ_at(&self, other: &Self, file: &Path) -> bool {
        self.0.get(file) != other.0.get(file)
    }
}
