//! Empty folders that are made on the host, because only what exists can be mounted over. Git takes no notice of them.
//!
//! To remove one would unmount it, also under a command of another process. So each command shares a lock on the workspace, and
//! the last to end removes them. A placeholder has the sticky bit, by which any process knows one that another has left.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

const STICKY: u32 = 0o1000;

/// Those that this process has counted on, and has not removed yet.
pub(super) type Placeholders = Arc<Mutex<BTreeSet<PathBuf>>>;

/// One command's use of the placeholders.
pub(super) struct Placing {
    all: Placeholders,
    top: PathBuf,
    lock: File,
}

impl Placing {
    pub(super) fn new(all: &Placeholders, workspace: &Path) -> io::Result<Self> {
        let lock = File::open(workspace)?;
        lock.lock_shared()?;
        Ok(Self { all: all.clone(), top: workspace.to_owned(), lock })
    }

    /// The first step of `path` that did not exist, which now does, or else `path`.
    pub(super) fn make(&self, path: &Path) -> PathBuf {
        let is_missing =
            |step: &&Path| step.symlink_metadata().is_err() || (!self.top.starts_with(step) && is_placeholder(step));
        let Some(first) = path.ancestors().take_while(is_missing).last() else { return path.to_owned() };
        let _ = DirBuilder::new().mode(0o777 | STICKY).create(first);
        self.all.lock().insert(first.to_owned());
        first.to_owned()
    }

    /// Makes `folder`, with those above it.
    pub(super) fn make_all(&self, folder: &Path) {
        for step in Vec::from_iter(folder.ancestors().take_while(|&step| step != self.top)).into_iter().rev() {
            if DirBuilder::new().mode(0o777 | STICKY).create(step).is_ok() || is_placeholder(step) {
                self.all.lock().insert(step.to_owned());
            }
        }
    }
}

fn mode(folder: &Path) -> u32 {
    folder.symlink_metadata().ok().filter(|it| it.is_dir()).map_or(0, |it| it.permissions().mode())
}

fn is_placeholder(path: &Path) -> bool {
    mode(path) & STICKY != 0 && fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none())
}

impl Drop for Placing {
    fn drop(&mut self) {
        let mut all = self.all.lock();
        if self.lock.unlock().is_ok() && !all.is_empty() && self.lock.try_lock().is_ok() {
            for folder in std::mem::take(&mut *all).into_iter().rev().filter(|folder| mode(folder) & STICKY != 0) {
                // One that a command has written in is now an ordinary folder.
                let _ = fs::remove_dir(&folder)
                    .or_else(|_| fs::set_permissions(&folder, Permissions::from_mode(mode(&folder) & !STICKY)));
            }
            let _ = self.lock.unlock();
        }
    }
}
