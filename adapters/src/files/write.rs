//! `write_file`: creates or replaces a file.
//!
//! A failure before anything has changed is a rejection, so that the call is not listed as a write.

use std::io::{self, ErrorKind, Write};
use std::path::{Component, Path};

use cap_std::fs::{File, OpenOptions};
use depute_messages::tool::{Returned, ToolError};
use depute_messages::{Caller, RunId};
use schemars::JsonSchema;
use serde::Deserialize;

use super::root::{Root, refusal};

#[derive(Deserialize, JsonSchema)]
pub(super) struct Arguments {
    path: String,
    content: String,
}

pub(super) fn run(root: &Root, Arguments { path, content }: Arguments, _: &Caller) -> Returned {
    if path.ends_with('/') {
        return Err(refusal(&path, &ErrorKind::IsADirectory.into()));
    }
    let _alone = root.writing.lock();
    let file = match create(root, root.relative(&path)) {
        Ok(file) => file,
        Err(error) if error.kind() == ErrorKind::NotFound => create_with_folders(root, &path)?,
        Err(error) => return Err(refusal(&path, &error)),
    };
    replace(root, root.relative(&path), &file, &content).map_err(|error| format!("cannot write {path:?}: {error}"))?;
    Ok(format!("wrote {} bytes to {path}", content.len()))
}

/// Renames a new file over `old`, so that a reader sees one text or the other, and a failure loses neither.
pub(super) fn replace(root: &Root, path: &Path, old: &File, content: &str) -> io::Result<()> {
    let target = root.dir.canonicalize(path)?;
    // Random, since a killed process leaves its draft, and in a container the next has the same id.
    let draft = target.with_file_name(format!(".depute-{}", RunId::random()));
    let mut file = root.dir.open_with(&draft, OpenOptions::new().write(true).create_new(true))?;
    let filled = old.metadata().and_then(|old| file.set_permissions(old.permissions()));
    let filled = filled.and_then(|()| file.write_all(content.as_bytes()));
    filled
        .and_then(|()| root.dir.rename(&draft, &root.dir, &target))
        .inspect_err(|_| drop(root.dir.remove_file(&draft)))
}

/// Opens the file to learn that it may be written, and leaves its text alone.
fn create(root: &Root, path: &Path) -> io::Result<File> {
    root.open_file(path, OpenOptions::new().write(true).create(true))
}

fn create_with_folders(root: &Root, given: &str) -> Result<File, ToolError> {
    let path = root.relative(given);
    // Where `..` leads from a folder that is yet to be made is known only after making it.
    if path.components().any(|component| component == Component::ParentDir) {
        return Err(refusal(given, &io::Error::other("a folder on the way does not exist; give the path without ..")));
    }
    let folder = path.parent().unwrap_or(path);
    let first_new = folder.ancestors().filter(|step| !step.as_os_str().is_empty() && !root.dir.exists(step)).last();
    root.dir.create_dir_all(folder).and_then(|()| create(root, path)).map_err(|error| {
        let refusal = refusal(given, &error);
        if first_new.is_some_and(|folder| root.dir.exists(folder)) {
            format!("{refusal} (folders for it were made)").into()
        } else {
            refusal
        }
    })
}
