//! `edit_file`: replaces one piece of a text file, and leaves each other byte as it is.

use std::io::{self, Read};

use cap_std::fs::OpenOptions;
use depute_messages::Caller;
use depute_messages::tool::{Returned, ToolError};
use schemars::JsonSchema;
use serde::Deserialize;

use super::root::{Root, refusal};
use super::write::replace;

const MAX_BYTES: usize = 16 << 20;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Arguments {
    path: String,
    old_string: String,
    new_string: String,
    #[serde(default)]
    replace_all: bool,
}

pub(super) fn run(root: &Root, arguments: Arguments, _: &Caller) -> Returned {
    let Arguments { path, old_string: mut old, new_string: mut new, replace_all } = arguments;
    if old.is_empty() {
        return Err(ToolError::rejected("old_string is empty; quote the text to replace"));
    }
    let failed = |error| refusal(&path, &error);
    let too_large = || failed(io::Error::other("it is or would be over 16 MiB, which is too large to edit"));
    let _alone = root.writing.lock();
    let file = root.open_file(root.relative(&path), OpenOptions::new().read(true).write(true)).map_err(failed)?;
    let mut bytes = Vec::new();
    if (&file).take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(failed)? > MAX_BYTES {
        return Err(too_large());
    }
    let text = String::from_utf8(bytes).map_err(|_| failed(io::Error::other("only UTF-8 text can be edited")))?;

    // Models write `\n`, whatever the file has.
    if text.contains("\r\n") && text.matches("\r\n").count() == text.matches('\n').count() {
        [old, new] = [old, new].map(|piece| piece.replace("\r\n", "\n").replace('\n', "\r\n"));
    }
    let count = text.matches(&old).count();
    if count == 0 {
        return Err(ToolError::rejected("old_string is not in the file; read it, and quote it exactly"));
    }
    if !replace_all && text.find(&old) != text.rfind(&old) {
        return Err(ToolError::rejected("old_string is in the file more than once; quote more, or set replace_all"));
    }
    if (text.len() - count * old.len()).saturating_add(count.saturating_mul(new.len())) > MAX_BYTES {
        return Err(too_large());
    }
    let edited = text.replace(&old, &new);
    replace(root, root.relative(&path), &file, &edited).map_err(|error| format!("cannot write {path:?}: {error}"))?;
    Ok(format!("replaced {count} in {path}"))
}
