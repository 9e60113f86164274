//! `--attach`: files that go with a task or a message.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use depute::{Attachment, AttachmentError, ResultHandle};

use crate::exit::SetupError;
use crate::findings::Finding;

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
            let name = if file == Path::new("-") { "stdin".into() } else { file.to_string_lossy() };
            all.text += &format!("\n\n<file name={name:?}>\n{content}\n</file>");
        }
        Ok(all)
    }

    /// What stands for `file` in the text.
    fn add(&mut self, file: &Path, longest: usize) -> Result<String, Box<dyn std::error::Error>> {
        let source: Box<dyn Read> =
            if file == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(file)?) };
        let mut bytes = Vec::new();
        if source.take(Attachment::MAX_BYTES as u64 + 1).read_to_end(&mut bytes)? > Attachment::MAX_BYTES {
            return Err("it is over 20 MiB".into());
        }
        let text = match Attachment::new(&bytes) {
            Err(AttachmentError::UnknownType) => String::from_utf8(bytes).ok().filter(|text| !text.contains('\0')),
            attachment => return Ok(self.attachments.push_mut(attachment?).to_string()),
        };
        let text = text.ok_or("it is no PNG, JPEG, GIF, WebP or PDF, and no UTF-8 text")?;
        let text = text.trim_start_matches('\u{feff}').trim_end().replace("\r\n", "\n");
        if text.is_empty() {
            return Err("it is empty".into());
        }
        if text.len() <= longest {
            return Ok(text);
        }
        let note = format!("[{} bytes; read or search them with read_result: {}]", text.len(), ResultHandle::of(&text));
        self.long_texts.push(text);
        Ok(note)
    }
}
