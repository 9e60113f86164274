//! `search_files`: the lines that match a regular expression, in a file or below a folder.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use cap_std::fs::OpenOptions;
use depute_messages::tool::{Returned, ToolError};
use depute_messages::{Caller, text};
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::root::refusal;
use super::view::View;
use super::walk::Walk;

const MAX_MATCHES: usize = 100;
const MAX_RESULT_BYTES: usize = 16 * 1024;
const MAX_SCANNED_BYTES: u64 = 1 << 30;
const EXCERPT_BYTES: usize = 240;
/// A longer line is searched in pieces, so that a file with no line ends is never held whole.
const PIECE_BYTES: u64 = 1 << 20;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Arguments {
    pattern: String,
    #[serde(default = "super::list::top")]
    path: String,
}

pub(super) fn run(root: &View, Arguments { pattern, path }: Arguments, caller: &Caller) -> Returned {
    let pattern = Regex::new(&pattern).map_err(|error| {
        // The lines before the last draw the pattern again.
        let error = error.to_string();
        let cause = error.lines().last().unwrap_or_default();
        ToolError::rejected(format!("the pattern is not a regex ({cause}); to find ( [ * + or ?, put \\ before it"))
    })?;
    let start = root.relative(&path);
    let mut search = Search { root, caller, pattern, result: String::new(), matches: 0, scanned: 0, cut: None };
    let failed = |error| refusal(&path, &error);
    let unreadable = if root.dir.metadata(start).map_err(failed)?.is_dir() {
        search.below(start).map_err(failed)?
    } else {
        search.file(start).map_err(failed)?;
        0
    };

    let mut lines = vec![search.result.trim_end().to_owned()];
    if search.matches == 0 {
        lines[0] = "[no matches; letter case counts unless the pattern starts with (?i)]".to_owned();
    }
    lines.extend(search.cut.map(|why| format!("[truncated: {why}]")));
    lines.extend((unreadable > 0).then(|| format!("[{unreadable} files or folders could not be read]")));
    Ok(lines.join("\n"))
}

struct Search<'a> {
    root: &'a View<'a>,
    caller: &'a Caller,
    pattern: Regex,
    result: String,
    matches: usize,
    scanned: u64,
    /// Why the search ended early, once it has.
    cut: Option<&'static str>,
}

impl Search<'_> {
    fn goes_on(&mut self) -> bool {
        if self.caller.is_stopping() {
            self.cut = Some("the session is stopping");
        } else if self.scanned > MAX_SCANNED_BYTES {
            self.cut = Some("only the first GiB was searched; give a narrower path");
        }
        self.cut.is_none()
    }

    /// Searches depth first, in the order of names. Returns how many entries could not be read.
    fn below(&mut self, folder: &Path) -> io::Result<usize> {
        let mut unreadable = 0;
        for path in Walk::new(self.root, folder)? {
            if !self.goes_on() {
                break;
            }
            unreadable += usize::from(path.and_then(|path| self.file(&path)).is_err());
        }
        Ok(unreadable)
    }

    fn file(&mut self, path: &Path) -> io::Result<()> {
        let mut reader = BufReader::new(self.root.open_file(path, OpenOptions::new().read(true))?);
        if reader.fill_buf()?.contains(&0) {
            return Ok(());
        }
        let (mut piece, mut number, mut last_shown) = (Vec::new(), 1_u64, 0);
        while self.goes_on() && reader.by_ref().take(PIECE_BYTES).read_until(b'\n', &mut piece)? > 0 {
            if piece.contains(&0) {
                break;
            }
            self.scanned += piece.len() as u64;
            let line = String::from_utf8_lossy(&piece);
            // Without its byte order mark and line end, so that `^` and `$` work on a file from Windows.
            let line = line.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
            if let Some(found) = self.pattern.find(line).filter(|_| last_shown != number) {
                self.show(path, number, &excerpt(line, found.start()));
                last_shown = number;
            }
            number += u64::from(piece.ends_with(b"\n"));
            piece.clear();
        }
        Ok(())
    }

    fn show(&mut self, path: &Path, number: u64, excerpt: &str) {
        if self.matches == MAX_MATCHES || self.result.len() >= MAX_RESULT_BYTES {
            self.cut = Some("more lines match; give a narrower pattern or path");
            return;
        }
        self.matches += 1;
        self.result += &format!("{}:{number}: {excerpt}\n", path.strip_prefix(".").unwrap_or(path).display());
    }
}

/// As much of `line` as is shown, around the match that starts `at`.
fn excerpt(line: &str, at: usize) -> String {
    let start = if line.len() <= EXCERPT_BYTES { 0 } else { at.saturating_sub(EXCERPT_BYTES / 4) };
    let start = line.floor_char_boundary(start);
    format!("{}{}", if start > 0 { "…" } else { "" }, text::cut(line[start..].trim(), EXCERPT_BYTES))
}
