//! `--attach`: files that go with a task or a message.

use std::error::Error;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use depute::{Attachment, AttachmentError, ResultHandle};

use crate::exit::SetupError;
use crate::findings::Finding;
use crate::print;

/// A task gets a longer text by its handle, so that it cannot fill the window.
pub(crate) const LONGEST_IN_A_TASK: usize = 64 << 10;

/// Words, with their files.
pub(crate) struct Attached {
    /// The words, and then each file's name with its text, its marker or its handle.
    pub(crate) text: String,
    pub(crate) attachments: Vec<Attachment>,
    /// The texts that are named by their handles.
    pub(crate) long_texts: Vec<String>,
}

impl Attached {
    /// Reads `files`, of which `-` is stdin. A text of over `longest` bytes is named by its handle.
    pub(crate) fn read(words: String, files: &[PathBuf], longest: usize) -> Result<Self, SetupError> {
        let mut all = Self { text: words, attachments: Vec::new(), long_texts: Vec::new() };
        for file in files {
            let content = all
                .add(file, longest)
                .map_err(|why| Finding::new(file.display(), format_args!("cannot attach it: {why}")))?;
            let name = if print::is_standard(file) { "stdin".into() } else { file.to_string_lossy() };
            all.text += &format!("\n\n<file name={name:?}>\n{content}\n</file>");
        }
        Ok(all)
    }

    /// What stands for `file` in the text.
    fn add(&mut self, file: &Path, longest: usize) -> Result<String, Box<dyn Error>> {
        let bytes = if print::is_standard(file) { bytes(io::stdin()) } else { bytes(File::open(file)?) }?;
        let text = match Attachment::new(&bytes) {
            Err(AttachmentError::UnknownType) => text(&bytes)?,
            attachment => return Ok(self.attachments.push_mut(attachment?).to_string()),
        };
        if text.len() <= longest {
            return Ok(text);
        }
        let note = format!("[{} bytes; read or search them with read_result: {}]", text.len(), ResultHandle::of(&text));
        self.long_texts.push(text);
        Ok(note)
    }
}

/// All of `source`, up to the size of an attachment.
pub(crate) fn bytes(source: impl Read) -> Result<Vec<u8>, Box<dyn Error>> {
    let mut bytes = Vec::new();
    if source.take(Attachment::MAX_BYTES as u64 + 1).read_to_end(&mut bytes)? > Attachment::MAX_BYTES {
        return Err("it is over 20 MiB".into());
    }
    Ok(bytes)
}

/// `bytes` as text, with no byte-order mark and with plain line ends.
pub(crate) fn text(bytes: &[u8]) -> Result<String, Box<dyn Error>> {
    let (text, _, is_broken) = encoding_rs::UTF_8.decode(bytes);
    if is_broken || text.contains('\0') {
        return Err("it is no PNG, JPEG, GIF, WebP or PDF, and no UTF-8 text".into());
    }
    Ok(Some(text.trim_end().replace("\r\n", "\n")).filter(|text| !text.is_empty()).ok_or("it is empty")?)
}
