//! `depute init`: a starter configuration with three postures.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use crate::exit::{Exit, SetupError};
use crate::findings::Finding;
use crate::print;

macro_rules! starter {
    ($($file:literal),*) => { [$(($file, include_str!(concat!("../starter/", $file)))),*] };
}

const FILES: [(&str, &str); 4] =
    starter!["depute.yaml", "postures/lead.yaml", "postures/reader.yaml", "postures/writer.yaml"];

pub(crate) fn init(folder: &Path) -> Result<Exit, SetupError> {
    let files = FILES.map(|(name, text)| (folder.join(name), text));
    let fault = |file: &Path, message: String| SetupError::from(Finding::new(file.display(), message));
    if let Some((file, _)) = files.iter().find(|(file, _)| file.symlink_metadata().is_ok()) {
        return Err(fault(file, "it exists, so nothing was written; move it, or name another folder".to_owned()));
    }
    for (file, text) in &files {
        create(file, text).map_err(|error| fault(file, format!("cannot write it: {error}")))?;
        print::note(format_args!("wrote {}", file.display()));
    }
    print::note("in that folder, try `depute check`, and then `depute run \"What is this project about?\"`");
    Ok(Exit::Success)
}

fn create(file: &Path, text: &str) -> io::Result<()> {
    file.parent().map_or(Ok(()), fs::create_dir_all)?;
    File::create_new(file)?.write_all(text.as_bytes())
}
