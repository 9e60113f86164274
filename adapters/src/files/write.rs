//! `write_file`: creates or replaces a file.
//!
//! A failure before anything has changed is a rejection, so that the call is not listed as a write.

use std::io::{self, ErrorKind};
use std::path::{Component, Path};

use cap_std::fs::{File, OpenOptions};
use depute_messages::Caller;
use depute_messages::tool::{Returned, ToolError};
use schemars::JsonSchema;
use serde::Deserialize;

use super::root::refusal;
use super::version::{self, ABSENT, Seen};
use super::view::View;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Arguments {
    path: String,
    content: String,
}

pub(super) fn run(root: &View, Arguments { path, content }: Arguments, caller: &Caller) -> Returned {
    let (inside, failed) = (root.relative(&path), |error| refusal(&path, &error));
    if path.ends_with('/') {
        return Err(failed(ErrorKind::IsADirectory.into()));
    }
    let mut writer = root.writer.lock();
    let old = match root.open_file(inside, OpenOptions::new().read(true).write(true)) {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        opened => Some(opened.map_err(failed)?),
    };
    let seen = Seen::new(root, inside, caller);
    if let Some(read) = seen.version()
        && read != old.as_ref().map_or(Ok(ABSENT), version::of).map_err(failed)?
    {
        let why = "it has changed since you read it, so nothing was written; read it again, and redo your change on what is there now";
        return Err(failed(io::Error::other(why)));
    }
    if content.contains(char::REPLACEMENT_CHARACTER) && old.as_ref().is_some_and(is_other_encoding) {
        return Err(failed(io::Error::other("it is not UTF-8, and your text has U+FFFD in place of its characters")));
    }
    let climbs = inside.components().any(|component| component == Component::ParentDir);
    // Where `..` leads from a folder that is yet to be made is known only after making it.
    if climbs && !root.dir.is_dir(Path::new(".").join(inside.parent().unwrap_or(inside))) {
        return Err(failed(io::Error::other("a folder on the way does not exist; give the path without ..")));
    }
    let target = root.target(inside).map_err(failed)?;
    make_folders(root, &path, target.parent().unwrap_or(&target))?;
    let written = writer.replace(&root.dir, &target, old.as_ref(), &content);
    seen.set(written.map_err(|error| format!("cannot write {path:?}: {error}"))?);
    Ok(format!("wrote {} bytes to {path}", content.len()))
}

fn is_other_encoding(file: &File) -> bool {
    let is_small = file.metadata().is_ok_and(|metadata| metadata.len() <= super::edit::MAX_BYTES as u64);
    is_small && io::read_to_string(file).is_err_and(|error| error.kind() == ErrorKind::InvalidData)
}

fn make_folders(root: &View, given: &str, folder: &Path) -> Result<(), ToolError> {
    let first_new = folder.ancestors().filter(|step| !step.as_os_str().is_empty() && !root.dir.exists(step)).last();
    let Some(first_new) = first_new else { return Ok(()) };
    root.dir.create_dir_all(folder).map_err(|error| {
        let refusal = refusal(given, &error);
        if root.dir.exists(first_new) { format!("{refusal} (folders for it were made)").into() } else { refusal }
    })
}
