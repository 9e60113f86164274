//! Results on stdout, and messages on stderr.
//!
//! Text from a model, a provider or a file must do nothing in a terminal, so control characters are
//! always spelled out: a pipe often ends in a terminal too. Nothing here panics on a closed pipe.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::time::SystemTime;

use serde::Serialize;

use crate::terminal;

pub(crate) fn answer(text: &str) -> io::Result<()> {
    match text.trim_end() {
        "" => Ok(()),
        text => to_stdout(&(inert(text) + "\n")),
    }
}

pub(crate) fn json(value: &impl Serialize) -> io::Result<()> {
    to_stdout(&json_line(value)?)
}

/// JSON leaves DEL and the C1 controls as they are. They occur only in strings, where the escape means the same.
pub(crate) fn json_line(value: &impl Serialize) -> io::Result<String> {
    Ok(inert(&serde_json::to_string(value)?) + "\n")
}

/// Our own lines around stored text, on stdout.
pub(crate) fn page(text: impl Display) -> io::Result<()> {
    to_stdout(&in_order(text))
}

/// Why a result did not reach its reader. One that left early, as `head` does, has what it wanted.
pub(crate) fn loss(printed: io::Result<()>) -> Option<String> {
    let error = printed.err().filter(|error| error.kind() != ErrorKind::BrokenPipe)?;
    Some(format!("cannot print the result: {error}"))
}

pub(crate) fn note(text: impl Display) {
    terminal::log(&(in_order(text) + "\n"));
}

pub(crate) fn in_order(text: impl Display) -> String {
    // An answer may need bidi controls. In a message they would reorder what it says of a write.
    let is_bidi = |character| matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    spelled_out(&text.to_string(), |character| character.is_control() || is_bidi(character))
}

pub(crate) fn warning(text: impl Display) {
    note(format_args!("warning: {text}"));
}

pub(crate) fn error(text: impl Display) {
    note(format_args!("error: {text}"));
}

/// Keeps text from a file from passing for a line of ours.
pub(crate) fn one_line(text: &str) -> String {
    text.replace('\n', "\\n")
}

/// In UTC, to the second. The formatter fails outside the years 1970 to 9999.
pub(crate) fn moment(time: SystemTime) -> String {
    let mut text = String::new();
    let _ = std::fmt::write(
        &mut text,
        format_args!("{}", humantime::format_rfc3339_seconds(time.max(SystemTime::UNIX_EPOCH))),
    );
    text
}

/// Whether `path` is `-`, which stands for stdin or stdout.
pub(crate) fn is_standard(path: &Path) -> bool {
    path == Path::new("-")
}

/// An empty file at `path`, or stdout for `-`.
pub(crate) fn create(path: &Path) -> io::Result<Box<dyn Write + Send>> {
    Ok(if is_standard(path) { Box::new(io::stdout()) } else { Box::new(File::create(path)?) })
}

fn to_stdout(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes())?;
    stdout.flush()
}

/// `text` with each control character but tabs and line ends written as its JSON escape.
pub(crate) fn inert(text: &str) -> String {
    spelled_out(text, char::is_control)
}

fn spelled_out(text: &str, acts: impl Fn(char) -> bool) -> String {
    let mut safe = String::with_capacity(text.len());
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '\r' if characters.peek() == Some(&'\n') => {}
            '\n' | '\t' => safe.push(character),
            _ if acts(character) => safe += &format!("\\u{:04x}", u32::from(character)),
            _ => safe.push(character),
        }
    }
    safe
}
