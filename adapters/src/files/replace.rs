//! Gives a file a new text by renaming a draft over it, so that a reader sees one text or the other, and a kill loses neither.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, File, OpenOptions};
use depute_messages::RunId;

use super::version;

const DRAFT: &str = ".depute-";

pub(super) fn is_draft(name: &OsStr) -> bool {
    name.to_str().and_then(|name| name.strip_prefix(DRAFT)).is_some_and(|id| id.parse::<RunId>().is_ok())
}

/// The one who changes files in a workspace.
#[derive(Debug, Default)]
pub(super) struct Writer {
    /// The folders from which it has cleared the drafts of killed processes.
    cleared: HashSet<PathBuf>,
}

impl Writer {
    /// Puts `content` at `target`, which has no symlink, in place of the `old` file. Returns the new version.
    pub(super) fn replace(&mut self, top: &Dir, target: &Path, old: Option<&File>, content: &str) -> io::Result<u64> {
        let folder = Path::new(".").join(target.parent().unwrap_or(target));
        let (dir, name) = (top.open_dir(&folder)?, target.file_name().unwrap_or_default());
        if self.cleared.insert(folder) {
            let _ = clear_drafts(&dir);
        }
        let (draft, mut file) = new_draft(&dir)?;
        let mut fill = || {
            if let Some(old) = old {
                if give_owner(&file, old).is_err() {
                    // Only root can give a file away, so somebody else's is written in place.
                    dir.remove_file(&draft)?;
                    return overwrite(old, content);
                }
                file.set_permissions(old.metadata()?.permissions())?;
            }
            file.write_all(content.as_bytes())?;
            let version = version::of(&file)?;
            dir.rename(&draft, &dir, name).map(|()| version)
        };
        fill().inspect_err(|_| drop(dir.remove_file(&draft)))
    }
}

/// A draft that is locked for as long as it is open, which tells it from that of a killed process.
fn new_draft(dir: &Dir) -> io::Result<(String, File)> {
    loop {
        let name = format!("{DRAFT}{}", RunId::random());
        let file = dir.open_with(&name, OpenOptions::new().read(true).write(true).create_new(true))?.into_std();
        // A file system without locks clears no drafts.
        let _ = file.lock();
        // Another process may have cleared it just before the lock.
        if dir.exists(&name) {
            return Ok((name, File::from_std(file)));
        }
    }
}

fn clear_drafts(dir: &Dir) -> io::Result<()> {
    for entry in dir.entries()?.flatten().filter(|entry| is_draft(&entry.file_name())) {
        if entry.file_type()?.is_file()
            && let Ok(draft) = entry.open().map(File::into_std)
            && draft.try_lock().is_ok()
        {
            entry.remove_file()?;
        }
    }
    Ok(())
}

fn overwrite(mut file: &File, content: &str) -> io::Result<u64> {
    file.rewind()?;
    file.write_all(content.as_bytes())?;
    file.set_len(content.len() as u64)?;
    version::of(file)
}

#[cfg(unix)]
fn give_owner(new: &File, old: &File) -> io::Result<()> {
    use cap_std::fs::MetadataExt;
    let [has, wanted] = [new.metadata()?, old.metadata()?].map(|metadata| (metadata.uid(), metadata.gid()));
    if has == wanted { Ok(()) } else { std::os::unix::fs::fchown(new, Some(wanted.0), Some(wanted.1)) }
}

#[cfg(not(unix))]
fn give_owner(_: &File, _: &File) -> io::Result<()> {
    Ok(())
}
