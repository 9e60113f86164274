//! `--events`: a run's events as JSON Lines.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use depute::{Event, Report};
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::exit::{Exit, SetupError};
use crate::flags::OutputFlags;
use crate::journal::{Location, OpenJournal};
use crate::print;

/// How long the last events may take, since the file may be a pipe whose reader has stalled.
const PATIENCE: Duration = Duration::from_secs(5);

pub(crate) struct EventFile {
    /// With none, the events go to stdout.
    file: Option<File>,
    path: PathBuf,
}

impl OutputFlags {
    pub(crate) fn event_file(&self, journal: Option<&OpenJournal>) -> Result<Option<EventFile>, SetupError> {
        self.events.clone().map(|path| EventFile::open(path, journal.map(|opened| &opened.location))).transpose()
    }

    pub(crate) fn has_events_on_stdout(&self) -> bool {
        self.events.as_deref().is_some_and(print::is_standard)
    }
}

impl EventFile {
    /// Opens it to add to, since another process may be writing the same run's events to it.
    pub(crate) fn open(path: PathBuf, journal: Option<&Location>) -> Result<Self, SetupError> {
        if print::is_standard(&path) {
            return Ok(Self { file: None, path });
        }
        let allowed = journal.map_or(Ok(()), |journal| journal.refuse_overwrite(&path));
        match allowed.and_then(|()| File::options().append(true).create(true).open(&path)) {
            Ok(file) => Ok(Self { file: Some(file), path }),
            Err(error) => Err(SetupError::Events(path, error)),
        }
    }

    /// Drops what it holds, unless it is a pipe or the like.
    pub(crate) fn emptied(self) -> Result<Self, SetupError> {
        let empty = |file: &File| if file.metadata()?.is_file() { file.set_len(0) } else { Ok(()) };
        self.file
            .iter()
            .try_for_each(empty)
            .map_err(|error| SetupError::Events(self.path.clone(), error))
            .map(|()| self)
    }

    /// A file that has events is taken to be that of the run's owner, or of the owner before.
    pub(crate) fn is_shared(&self) -> bool {
        self.file.as_ref().is_some_and(|file| file.metadata().is_ok_and(|it| it.len() > 0))
    }

    /// Starts writing at once, on a thread of its own.
    pub(crate) fn record(self, mut next: impl AsyncFnMut() -> Option<Event> + Send + 'static) -> Recording {
        let (threads, is_shared, (end, ended)) = (Handle::current(), self.is_shared(), oneshot::channel::<Value>());
        let mut file = self.file.map_or_else(|| Box::new(io::stdout()) as Box<dyn Write + Send>, |file| Box::new(file));
        let writer = tokio::task::spawn_blocking(move || {
            let mut sequence = 0;
            // One unbuffered write for each, so that `tail -f` sees whole lines as they happen.
            while let Some(event) = threads.block_on(next()) {
                sequence = event.sequence.max(sequence);
                if !(is_shared && event.is_from_journal) {
                    file.write_all(print::json_line(&event)?.as_bytes())?;
                }
            }
            let Ok(mut last) = ended.blocking_recv() else { return Ok(()) };
            last["causation"]["sequence"] = (sequence + 1).into();
            file.write_all(print::json_line(&last)?.as_bytes())
        });
        Recording { writer, end, path: self.path }
    }
}

/// Events that are being written.
pub(crate) struct Recording {
    writer: JoinHandle<io::Result<()>>,
    end: oneshot::Sender<Value>,
    path: PathBuf,
}

impl Recording {
    /// Waits for the events, which must have ended, and adds one that says how the run did.
    pub(crate) async fn finish(self, ending: Option<(&Report, Exit)>) -> Result<(), String> {
        let Self { writer, end, path } = self;
        match ending {
            Some((report, exit)) => drop(end.send(last_event(report, exit))),
            None => drop(end),
        }
        let written = timeout(PATIENCE, writer).await.unwrap_or_else(|_| Ok(Err(io::Error::other("nobody reads it"))));
        match written.unwrap_or_else(|panic| Err(panic.into())) {
            // A reader of stdout that left early, as `head` does, has what it wanted.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe && print::is_standard(&path) => Ok(()),
            written => written.map_err(|error| format!("events are missing from {}: {error}", path.display())),
        }
    }
}

fn last_event(report: &Report, exit: Exit) -> Value {
    json!({
        "type": "run.end",
        "time": humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
        "run_id": report.run_id,
        "causation": {"agent_id": "runtime", "depth": 0, "session_id": null, "parent_sequence": null},
        "status": report.output.status,
        "result": report.output.result,
        "error": report.output.error,
        "resumable": report.resumable,
        "exit_status": exit as u8,
        "usage": report.usage,
        "problems": report.problems,
    })
}
