//! A stored run as one HTML file, which loads nothing else. The page's sources are in `cli/page/src`.

mod data;

use std::fs;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use depute::journal::StoredRun;
use sha2::{Digest, Sha256};

use crate::exit::SetupError;
use crate::journal::Location;

macro_rules! sources {
    ($($file:literal),*) => { concat!($(include_str!(concat!("../../page/src/", $file))),*) };
}

const BODY: &str = sources!("body.html");
const STYLE: &str = sources!("theme.css", "layout.css", "panel.css");
/// Each module comes after those that it imports.
const MODULES: &str = sources!(
    "run.js",
    "dom.js",
    "format.js",
    "scale.js",
    "spend.js",
    "outline.js",
    "lanes.js",
    "tree.js",
    "panel.js",
    "main.js"
);

/// Replaces `file` with the page of `run`, unless it is the `journal`.
pub(crate) fn write(run: &StoredRun, file: PathBuf, journal: &Location) -> Result<(), SetupError> {
    journal
        .refuse_overwrite(&file)
        .and_then(|()| fs::write(&file, html(run)))
        .map_err(|error| SetupError::Page(file, error))
}

fn html(run: &StoredRun) -> String {
    // Without their imports the modules are one. A browser hashes both texts with plain line ends.
    let script = MODULES.lines().filter(|line| !line.starts_with("import ")).collect::<Vec<_>>().join("\n");
    let style = STYLE.replace('\r', "");
    let policy = format!(
        "default-src 'none'; script-src {}; style-src {}; base-uri 'none'; form-action 'none'; \
         require-trusted-types-for 'script'",
        hash(&script),
        hash(&style),
    );
    // `<` occurs only in strings, where the escape means the same. Without it nothing can end the element.
    let data = data::json(run).replace('<', "\\u003c");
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
