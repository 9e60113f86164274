//! The files in folders of postures. The loader and the watch both look through this, so that they see the same.

use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};

pub(super) enum Found {
    /// Anything but a folder. A broken symlink has no metadata.
    File(PathBuf, Option<Metadata>),
    UnreadableFolder(PathBuf, io::Error),
}

/// All that is in `folders` and below them and is not hidden, depth first and in the order of names.
pub(super) fn walk(folders: impl IntoIterator<Item = impl AsRef<Path>>) -> Vec<Found> {
    let mut walk = Walk::default();
    folders.into_iter().for_each(|folder| walk.enter(folder.as_ref()));
    walk.found
}

pub(super) fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|it| extensions.iter().any(|extension| it.eq_ignore_ascii_case(extension)))
}

#[derive(Default)]
struct Walk {
    found: Vec<Found>,
    /// Folders by their real paths, which also ends a loop of symlinks.
    seen: HashSet<PathBuf>,
}

impl Walk {
    fn enter(&mut self, folder: &Path) {
        let paths = match self.unseen_entries(folder) {
            Ok(paths) => paths,
            Err(error) => return self.found.push(Found::UnreadableFolder(folder.to_owned(), error)),
        };
        for path in paths {
            match path.metadata() {
                Ok(metadata) if metadata.is_dir() => self.enter(&path),
                metadata => self.found.push(Found::File(path, metadata.ok())),
            }
        }
    }

    fn unseen_entries(&mut self, folder: &Path) -> io::Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        if self.seen.insert(folder.canonicalize()?) {
            for entry in fs::read_dir(folder)? {
                let entry = entry?;
                if !entry.file_name().as_encoded_bytes().starts_with(b".") {
                    paths.push(entry.path());
                }
            }
        }
        paths.sort();
        Ok(paths)
    }
}
