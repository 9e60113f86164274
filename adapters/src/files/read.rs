//! `read_file`: one page of a text file, or a whole image or PDF.

use std::io::{self, Read, Seek, SeekFrom};

use cap_std::fs::{File, OpenOptions};
use depute_messages::tool::{Returned, ToolError};
use depute_messages::{Attachment, Caller};
use schemars::JsonSchema;
use serde::Deserialize;

use super::root::{Root, refusal};

/// About 8,000 tokens, which are paid for again in each later turn.
const PAGE: usize = 32 * 1024;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Arguments {
    path: String,
    /// First byte
    #[serde(default)]
    offset: u64,
}

pub(super) fn run(root: &Root, Arguments { path, offset }: Arguments, caller: &Caller) -> Returned {
    let failed = |error| refusal(&path, &error);
    let mut file = root.open_file(root.relative(&path), OpenOptions::new().read(true)).map_err(failed)?;
    let size = file.metadata().map_err(failed)?.len();
    if offset > size {
        return Err(ToolError::rejected(format!("the file has only {size} bytes; give a smaller offset, or none")));
    }
    let mut bytes = page_and_one_more(&mut file, offset).map_err(failed)?;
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
    let shown = page_end(&bytes);
    let mut text = String::from_utf8_lossy(&bytes[..shown]).into_owned();
    if text.contains('\0') || text.matches(char::REPLACEMENT_CHARACTER).count() > shown.max(16) / 4 {
        return Ok(format!("[binary file of {size} bytes, not shown: only UTF-8 text can be read]"));
    }
    if shown < bytes.len() {
        let next = offset + shown as u64;
        text += &format!("\n[truncated at byte {next} of {size}; to read on, pass offset {next}]");
    }
    Ok(text)
}

fn page_and_one_more(file: &mut File, offset: u64) -> io::Result<Vec<u8>> {
    file.seek(SeekFrom::Start(offset))?;
    let mut bytes = Vec::new();
    file.take(PAGE as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Where to cut: after a line if one ends near the limit, and else between two characters.
fn page_end(bytes: &[u8]) -> usize {
    if bytes.len() <= PAGE {
        return bytes.len();
    }
    let after_line = (PAGE / 2..=PAGE).rev().find(|&end| bytes[end - 1] == b'\n');
    let before_character = || (PAGE - 3..=PAGE).rev().find(|&end| bytes[end] & 0b1100_0000 != 0b1000_0000);
    after_line.or_else(before_character).unwrap_or(PAGE)
}
