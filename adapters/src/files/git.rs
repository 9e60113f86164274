//! The files through which git can be made to run a program.

use std::fs;
use std::path::{Path, PathBuf};

pub(crate) const GIT: &str = ".git";

/// All of `.git`, since its index and its other files can also make git run a program, and the folder of hooks that it names.
pub(crate) fn files(top: &Path) -> impl Iterator<Item = PathBuf> {
    let file = top.join(GIT).join("config");
    let config = if file.is_file() { fs::read_to_string(file).unwrap_or_default() } else { String::new() };
    let settings = config.lines().filter_map(|line| line.split_once('='));
    let named =
        settings.filter(|(key, _)| ["hookspath", "path"].contains(&&*key.trim().to_lowercase())).map(|(key, value)| {
            // An included file is named from the configuration's own folder.
            let from = if key.trim().eq_ignore_ascii_case("path") { top.join(GIT) } else { top.to_owned() };
            from.join(value.trim().trim_matches('"'))
        });
    named.chain([top.join(GIT)]).collect::<Vec<_>>().into_iter()
}
