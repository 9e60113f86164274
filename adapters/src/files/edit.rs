//! `edit_file`: replaces one piece of a text file, and leaves each other byte as it is.

use std::io::{self, Read};

use cap_std::fs::OpenOptions;
use depute_messages::Caller;
use depute_messages::tool::{Returned, ToolError};
use schemars::JsonSchema;
use serde::Deserialize;

use super::root::refusal;
use super::version::{self, Seen};
use super::view::View;

pub(super) const MAX_BYTES: usize = 16 << 20;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Arguments {
    path: String,
    old_string: String,
    new_string: String,
    #[serde(default)]
    replace_all: bool,
}

pub(super) fn run(root: &View, arguments: Arguments, caller: &Caller) -> Returned {
    let Arguments { path, old_string: old, new_string: new, replace_all } = arguments;
    if old.is_empty() {
        return Err(ToolError::rejected("old_string is empty; quote the text to replace"));
    }
    let (inside, failed) = (root.relative(&path), |error| refusal(&path, &error));
    let too_large = || failed(io::Error::other("it is or would be over 16 MiB, which is too large to edit"));
    let mut writer = root.writer.lock();
    let file = root.open_file(inside, OpenOptions::new().read(true).write(true)).map_err(failed)?;
    let (before, mut bytes) = (version::of(&file).map_err(failed)?, Vec::new());
    if (&file).take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(failed)? > MAX_BYTES {
        return Err(too_large());
    }
    let text = String::from_utf8(bytes).map_err(|_| failed(io::Error::other("only UTF-8 text can be edited")))?;

    // Models write `\n`, whatever the file has. One that quotes a `\r` of a file with both kinds means it.
    let crlf = text.matches("\r\n").count();
    let is_exact = crlf == 0 || (crlf < text.matches('\n').count() && old.contains('\r') && text.contains(&old));
    let [plain, old, new] = [&text, &old, &new].map(|it| if is_exact { it.clone() } else { it.replace("\r\n", "\n") });
    let count = plain.matches(&old).count();
    if count == 0 {
        return Err(ToolError::rejected("old_string is not in the file; read it, and quote it exactly"));
    }
    if !replace_all && plain.find(&old) != plain.rfind(&old) {
        return Err(ToolError::rejected("old_string is in the file more than once; quote more, or set replace_all"));
    }
    if (text.len() - count * old.len()).saturating_add(count.saturating_mul(new.len())) > MAX_BYTES {
        return Err(too_large());
    }
    let edited = if is_exact { text.replace(&old, &new) } else { with_line_ends_of(&text, &plain, &old, &new) };
    let written = writer.replace(&root.dir, &root.target(inside).map_err(failed)?, Some(&file), &edited);
    let (after, seen) =
        (written.map_err(|error| format!("cannot write {path:?}: {error}"))?, Seen::new(root, inside, caller));
    // A session that had missed somebody's change has missed it still.
    if seen.version() == Some(before) {
        seen.set(after);
    }
    Ok(format!("replaced {count} in {path}"))
}

/// `plain`, which is `text` with `\n` for each line end, with `new` in place of `old`. Each line keeps the end that it
/// has in `text`, and an added line gets that of the line before.
fn with_line_ends_of(text: &str, plain: &str, old: &str, new: &str) -> String {
    let lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    let ends: Vec<&str> = lines.map(|line| if line.ends_with("\r\n") { "\r\n" } else { "\n" }).collect();
    let (mut edited, mut line, replaced_ends) = (String::new(), 0, old.matches('\n').count());
    let mut push = |piece: &str, first: usize, last: usize| {
        for (index, part) in piece.split('\n').enumerate() {
            edited.extend((index > 0).then(|| ends[(first + index - 1).min(last).min(ends.len() - 1)]));
            edited += part;
        }
    };
    for (index, kept) in plain.split(old).enumerate() {
        if index > 0 {
            push(new, line, line + replaced_ends.saturating_sub(1));
            line += replaced_ends;
        }
        push(kept, line, usize::MAX);
        line += kept.matches('\n').count();
    }
    edited
}
