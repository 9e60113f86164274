//! `list_dir`: the names in one folder.

use depute_messages::Caller;
use depute_messages::tool::Returned;
use schemars::JsonSchema;
use serde::Deserialize;

use super::root::refusal;
use super::view::View;

const MAX_ENTRIES: usize = 500;
const MAX_BYTES: usize = 16 * 1024;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Arguments {
    #[serde(default = "top")]
    path: String,
}

pub(super) fn top() -> String {
    ".".to_owned()
}

pub(super) fn run(root: &View, Arguments { path }: Arguments, _: &Caller) -> Returned {
    let folder = root.relative(&path);
    let entries = root.entries(folder).map_err(|error| refusal(&path, &error))?;
    if entries.is_empty() {
        return Ok("[empty folder]".to_owned());
    }
    let mut listing = String::new();
    for (shown, (name, kind)) in entries.iter().enumerate() {
        if shown == MAX_ENTRIES || listing.len() >= MAX_BYTES {
            let all = entries.len();
            return Ok(format!("{listing}[truncated at {shown} of {all} entries; search_files covers them all]"));
        }
        let is_folder = kind.is_dir() || kind.is_symlink() && root.dir.is_dir(folder.join(name));
        listing += &name.to_string_lossy();
        listing += if is_folder { "/\n" } else { "\n" };
    }
    listing.pop();
    Ok(listing)
}
