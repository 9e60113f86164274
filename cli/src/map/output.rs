//! The output of `depute map`: a line of JSON for each item.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use depute::{MapResult, Output, Report};
use same_file::Handle;
use serde_json::{Value, json};

use crate::findings::Finding;
use crate::flags::{MapJob, OutputFlags};
use crate::journal::OpenJournal;
use crate::{print, terminal};

pub(super) struct Rows {
    /// With none, the rows go to stdout.
    file: Option<(File, PathBuf)>,
    has_schema: bool,
}

impl Rows {
    /// Opens the output and leaves it as it is, so that a bad path is known before anything is spent.
    pub(super) fn check(
        job: &MapJob,
        flags: &OutputFlags,
        journal: Option<&OpenJournal>,
        has_schema: bool,
    ) -> Result<Self, Finding> {
        refuse_shared_files(job, flags)?;
        let Some(path) = job.output.clone().filter(|path| !print::is_standard(path)) else {
            return match flags.has_events_on_stdout() {
                true => {
                    Err(Finding::new("", "the results and the events cannot both go to stdout; pass --output FILE"))
                }
                false => Ok(Self { file: None, has_schema }),
            };
        };
        let allowed = journal.map_or(Ok(()), |opened| opened.location.refuse_overwrite(&path));
        let opened = allowed.and_then(|()| File::options().append(true).create(true).open(&path));
        match opened {
            Ok(file) => Ok(Self { file: Some((file, path)), has_schema }),
            Err(error) => Err(Finding::new(path.display(), format_args!("cannot write the output to it: {error}"))),
        }
    }

    /// Drops what the file holds, unless it is a pipe or the like.
    pub(super) fn empty(&mut self) -> Result<(), Finding> {
        let Some((file, path)) = self.file.as_ref().filter(|(_, path)| path.is_file()) else { return Ok(()) };
        file.set_len(0).map_err(|error| Finding::new(path.display(), error))
    }

    pub(super) fn write(&mut self, result: &MapResult) -> Result<(), String> {
        let answer = self.has_schema.then(|| result.output.parse::<Value>().unwrap_or_default());
        self.row(json!(result.index), &result.key, &result.output, answer)
    }

    /// Returns what is left to print of the map's answer. Among rows on stdout, that is one more row, with no index.
    pub(super) fn finish<'a>(&mut self, report: &'a Report, is_reduced: bool) -> Result<&'a str, String> {
        match &self.file {
            Some((file, path)) if path.is_file() => file.sync_all().map_err(|error| self.loss(&error))?,
            None if is_reduced && !report.output.result.is_empty() => {
                return self.row(Value::Null, "null", &report.output, None).map(|()| "");
            }
            _ => {}
        }
        Ok(&report.output.result)
    }

    /// One unbuffered write, so that a reader sees whole lines as they come.
    fn row(&mut self, index: Value, input: &str, output: &Output, answer: Option<Value>) -> Result<(), String> {
        let answer = answer.map(|answer| format!(r#","answer":{answer}"#)).unwrap_or_default();
        let line =
            print::inert(&format!(r#"{{"index":{index},"input":{input},"output":{}{answer}}}"#, json!(output))) + "\n";
        let written = match &mut self.file {
            Some((file, _)) => file.write_all(line.as_bytes()),
            None if io::stdout().is_terminal() => {
                terminal::say(&line);
                Ok(())
            }
            None => io::stdout().write_all(line.as_bytes()),
        };
        written.map_err(|error| self.loss(&error))
    }

    fn loss(&self, error: &io::Error) -> String {
        let name = self.file.as_ref().map_or(Path::new("stdout"), |(_, path)| path);
        format!("results are missing from {}: {error}", name.display())
    }
}

/// Refuses a map that would write over its input, or write its results and its events to one file.
fn refuse_shared_files(job: &MapJob, flags: &OutputFlags) -> Result<(), Finding> {
    // To open a pipe might block.
    let plain = |path: &Path| path.is_file().then(|| Handle::from_path(path).ok()).flatten();
    let input = if print::is_standard(&job.input) { Handle::stdin().ok() } else { plain(&job.input) };
    let mut seen = Vec::from_iter(input);
    for path in job.output.iter().chain(&flags.events) {
        let Some(file) = plain(path) else { continue };
        if seen.contains(&file) {
            return Err(Finding::new(
                path.display(),
                "it is the input, or is named for both the output and the events",
            ));
        }
        seen.push(file);
    }
    Ok(())
}
