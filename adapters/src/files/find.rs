//! `find_files`: the paths below a folder that match a glob.

use depute_messages::Caller;
use depute_messages::tool::{Returned, ToolError};
use globset::{GlobBuilder, GlobSet};
use schemars::JsonSchema;
use serde::Deserialize;

use super::root::refusal;
use super::view::View;
use super::walk::Walk;

const MAX_PATHS: usize = 500;
const MAX_BYTES: usize = 16 * 1024;
const MAX_PATTERN_BYTES: usize = 1024;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Arguments {
    pattern: String,
    #[serde(default = "super::list::top")]
    path: String,
}

pub(super) fn run(root: &View, Arguments { pattern, path }: Arguments, caller: &Caller) -> Returned {
    let glob = glob(&root.relative(&pattern).to_string_lossy())?;
    let start = root.relative(&path);
    let (mut lines, mut bytes, mut unreadable) = (Vec::new(), 0, 0);
    for file in Walk::new(root, start).map_err(|error| refusal(&path, &error))? {
        if caller.is_stopping() {
            lines.push("[truncated: the session is stopping]".to_owned());
            break;
        }
        let Ok(file) = file.inspect_err(|_| unreadable += 1) else { continue };
        if !glob.is_match(file.strip_prefix(start).unwrap_or(&file)) {
            continue;
        }
        if lines.len() == MAX_PATHS || bytes >= MAX_BYTES {
            lines.push("[truncated: more files match; give a narrower pattern or path]".to_owned());
            break;
        }
        let shown = file.strip_prefix(".").unwrap_or(&file).display().to_string();
        bytes += shown.len() + 1;
        lines.push(shown);
    }
    if lines.is_empty() {
        lines.push("[no files match; letter case counts, and only ** crosses folders]".to_owned());
    }
    lines.extend((unreadable > 0).then(|| format!("[{unreadable} folders could not be read]")));
    Ok(lines.join("\n"))
}

/// As in `.gitignore`, a pattern with no `/` matches a name at any depth.
fn glob(pattern: &str) -> Result<GlobSet, ToolError> {
    let rejected = |why: &dyn std::fmt::Display| {
        ToolError::rejected(format!("the pattern is not a glob such as src/**/*.rs: {why}"))
    };
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(rejected(&"it is over 1 KiB"));
    }
    let anchored =
        if pattern.contains('/') { pattern.trim_start_matches("./").to_owned() } else { format!("**/{pattern}") };
    // A set, because a lone matcher panics on a pattern that is nested too deeply.
    let glob = GlobBuilder::new(&anchored).literal_separator(true).build();
    glob.and_then(|glob| GlobSet::new([glob])).map_err(|error| rejected(error.kind()))
}
