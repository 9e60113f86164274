//! The files below a folder, depth first and in the order of names.

use std::io;
use std::path::{Path, PathBuf};

use super::view::View;

/// Generated and fetched files, which would crowd out the rest. A walk that starts in one is let in.
pub(crate) const SKIPPED: [&str; 9] =
    [".git", ".hg", ".svn", ".tox", ".venv", "__pycache__", "node_modules", "target", "venv"];

/// Yields an error for each folder that cannot be read. Symlinks are left out, since they can form loops.
pub(super) struct Walk<'a> {
    root: &'a View<'a>,
    /// Each path with whether it is a folder, the next one last.
    pending: Vec<(PathBuf, bool)>,
}

impl<'a> Walk<'a> {
    pub(super) fn new(root: &'a View<'a>, folder: &Path) -> io::Result<Self> {
        let mut walk = Self { root, pending: Vec::new() };
        walk.enter(folder).map(|()| walk)
    }

    fn enter(&mut self, folder: &Path) -> io::Result<()> {
        let entries = self.root.entries(folder)?.into_iter().rev();
        let wanted = entries
            .filter(|(name, kind)| kind.is_file() || kind.is_dir() && !SKIPPED.iter().any(|skipped| name == skipped));
        self.pending.extend(wanted.map(|(name, kind)| (folder.join(name), kind.is_dir())));
        Ok(())
    }
}

impl Iterator for Walk<'_> {
    type Item = io::Result<PathBuf>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let (path, is_folder) = self.pending.pop()?;
            if !is_folder {
                return Some(Ok(path));
            }
            if let Err(error) = self.enter(&path) {
                return Some(Err(error));
            }
        }
    }
}
