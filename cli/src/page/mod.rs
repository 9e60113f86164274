//! A stored run as one HTML file, which loads nothing else. The page's sources are in `cli/page/src`.

mod data;

use std::collections::HashSet;
use std::io::Write;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use depute::journal::{Journal, StoreError, StoredRun};
use depute::{Attachment, Message, StartError};
use sha2::{Digest, Sha256};

use crate::exit::SetupError;
use crate::journal::OpenJournal;
use crate::print;

macro_rules! sources {
    ($($file:literal),*) => { concat!($(include_str!(concat!("../../page/src/", $file))),*) };
}

const MAX_ATTACHMENTS: usize = 100;
const MAX_ATTACHED_BYTES: usize = 32 << 20;

const BODY: &str = sources!("body.html");
const STYLE: &str = sources!("theme.css", "layout.css", "panel.css");
/// Each module comes after those that it imports.
const MODULES: &str = sources!(
    "run.js",
    "dom.js",
    "format.js",
    "scale.js",
    "outline.js",
    "spend.js",
    "lanes.js",
    "tree.js",
    "panel.js",
    "header.js",
    "main.js"
);

/// Replaces `file` with the page of `run`, unless it is the `journal`.
pub(crate) async fn write(run: &StoredRun, file: PathBuf, journal: &OpenJournal) -> Result<(), SetupError> {
    let attachments = attachments(run, &journal.journal).await.map_err(StartError::from)?;
    let created = journal.location.refuse_overwrite(&file).and_then(|()| print::create(&file));
    let written = created.and_then(|mut to| to.write_all(html(run, &attachments).as_bytes()).and_then(|()| to.flush()));
    written.map_err(|error| SetupError::Page(file, error))
}

/// The first attachments in the run's transcripts, as many as a page has room for.
async fn attachments(run: &StoredRun, journal: &Journal) -> Result<Vec<Attachment>, StoreError> {
    let (mut seen, mut attachments, mut bytes) = (HashSet::new(), Vec::new(), 0);
    let handles = run.sessions.iter().flat_map(|session| &session.transcript).flat_map(Message::attachment_handles);
    for handle in Vec::from_iter(handles.filter(|&handle| seen.insert(handle)).take(MAX_ATTACHMENTS)) {
        let attachment = journal.read_attachment(run.summary.id, handle).await?;
        let fitting = attachment.filter(|it| bytes + it.data_url().len() <= MAX_ATTACHED_BYTES);
        attachments.extend(fitting.inspect(|it| bytes += it.data_url().len()));
    }
    Ok(attachments)
}

fn html(run: &StoredRun, attachments: &[Attachment]) -> String {
    // Without their imports the modules are one. A browser hashes both texts with plain line ends.
    let script = MODULES.lines().filter(|line| !line.starts_with("import ")).collect::<Vec<_>>().join("\n");
    let style = STYLE.replace('\r', "");
    let images = if attachments.is_empty() { "'none'" } else { "data:" };
    let policy = format!(
        "default-src 'none'; script-src {}; style-src {}; img-src {images}; base-uri 'none'; form-action 'none'; \
         require-trusted-types-for 'script'",
        hash(&script),
        hash(&style),
    );
    // `<` occurs only in strings, where the escape means the same. Without it nothing can end the element.
    let data = data::json(run, attachments).replace('<', "\\u003c");
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>depute</title>
<style>{style}</style>
{BODY}<script type="application/json" id="run">{data}</script>
<script type="module">{script}</script>
</html>
"#
    )
}

/// What a content security policy calls `text`.
fn hash(text: &str) -> String {
    format!("'sha256-{}'", BASE64_STANDARD.encode(Sha256::digest(text)))
}
