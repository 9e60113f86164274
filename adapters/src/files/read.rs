//! `read_file`: one page of a text file, or a whole image or PDF.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom};

use cap_std::fs::{File, OpenOptions};
use depute_messages::tool::{Returned, ToolError};
use depute_messages::{Attachment, Caller};
use schemars::JsonSchema;
use serde::Deserialize;

use super::root::refusal;
use super::version::{self, ABSENT, Seen};
use super::view::View;

/// About 8,000 tokens, which are paid for again in each later turn.
const PAGE: usize = 32 * 1024;

// An unknown key is refused because models send `offset` and `limit` for lines, and would get the wrong text.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Arguments {
    path: String,
    /// First byte
    #[serde(default)]
    offset: u64,
    /// First line, from 1
    #[serde(default)]
    start_line: u64,
    /// Last line
    #[serde(default)]
    end_line: u64,
}

pub(super) fn run(
    root: &View,
    Arguments { path, offset, start_line, end_line }: Arguments,
    caller: &Caller,
) -> Returned {
    if offset > 0 && (start_line > 0 || end_line > 0) {
        return Err(ToolError::rejected("give either offset, which counts bytes, or start_line and end_line"));
    }
    if (1..start_line).contains(&end_line) {
        return Err(ToolError::rejected("end_line is before start_line; both count from the top of the file"));
    }
    let (inside, failed) = (root.relative(&path), |error| refusal(&path, &error));
    let (seen, opened) = (Seen::new(root, inside, caller), root.open_file(inside, OpenOptions::new().read(true)));
    if opened.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
        seen.set(ABSENT);
    }
    let mut file = opened.map_err(failed)?;
    let (size, version) = (file.metadata().map_err(failed)?.len(), version::of(&file).map_err(failed)?);
    if offset > size {
        return Err(ToolError::rejected(format!("the file has only {size} bytes; give a smaller offset, or none")));
    }
    let (offset, skipped) =
        if start_line > 1 { skip_lines(&file, start_line - 1).map_err(failed)? } else { (offset, 0) };
    if start_line > 1 && offset == size {
        return Err(ToolError::rejected(format!("the file has only {skipped} lines; give a smaller start_line")));
    }
    let mut bytes = page_and_one_more(&mut file, offset).map_err(failed)?;
    seen.set(version);
    if bytes.is_empty() {
        return Ok(if size == 0 { "[empty file]" } else { "[end of file]" }.to_owned());
    }
    if offset == 0 && Attachment::media_type_of(&bytes).is_some() {
        file.take(Attachment::MAX_BYTES as u64).read_to_end(&mut bytes).map_err(failed)?;
        match Attachment::new(&bytes) {
            Ok(attachment) => return Ok(caller.attach(attachment)),
            // A text may start as a PDF or a GIF does.
            Err(_) if str::from_utf8(&bytes).is_ok() => {}
            Err(why) => return Err(ToolError::rejected(format!("the file cannot be shown: {why}"))),
        }
    }
    if end_line > 0 {
        let wanted = bytes.split_inclusive(|&byte| byte == b'\n').zip(skipped..end_line);
        bytes.truncate(wanted.map(|(line, _)| line.len()).sum());
    }
    let shown = page_end(&bytes);
    let mut text = String::from_utf8_lossy(&bytes[..shown]).into_owned();
    if text.contains('\0') || text.matches(char::REPLACEMENT_CHARACTER).count() > shown.max(16) / 4 {
        return Ok(format!("[binary file of {size} bytes, not shown: only UTF-8 text can be read]"));
    }
    // An offset may be inside a character.
    let cut_off = bytes[..shown].iter().take(3).take_while(|&&byte| offset > 0 && continues_character(byte)).count();
    if str::from_utf8(&bytes[cut_off..shown]).is_err() {
        text += "\n[this file is not UTF-8: each \u{fffd} stands for bytes that cannot be shown, so do not write this text back]";
    }
    if shown < bytes.len() {
        let next = offset + shown as u64;
        text += &format!("\n[truncated at byte {next} of {size}; to read on, pass offset {next}]");
    }
    Ok(text)
}

/// Passes over so many `lines`, or to the end. Returns the bytes and the lines that it passed.
fn skip_lines(file: &File, lines: u64) -> io::Result<(u64, u64)> {
    let (mut reader, mut bytes) = (BufReader::new(file), 0);
    for passed in 0..lines {
        match reader.skip_until(b'\n')? {
            0 => return Ok((bytes, passed)),
            length => bytes += length as u64,
        }
    }
    Ok((bytes, lines))
}

fn page_and_one_more(file: &mut File, offset: u64) -> io::Result<Vec<u8>> {
    file.seek(SeekFrom::Start(offset))?;
    let mut bytes = Vec::new();
    file.take(PAGE as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn continues_character(byte: u8) -> bool {
    byte & 0b1100_0000 == 0b1000_0000
}

/// Where to cut: after a line if one ends near the limit, and else between two characters.
fn page_end(bytes: &[u8]) -> usize {
    if bytes.len() <= PAGE {
        return bytes.len();
    }
    let after_line = (PAGE / 2..=PAGE).rev().find(|&end| bytes[end - 1] == b'\n');
    let before_character = || (PAGE - 3..=PAGE).rev().find(|&end| !continues_character(bytes[end]));
    after_line.or_else(before_character).unwrap_or(PAGE)
}
