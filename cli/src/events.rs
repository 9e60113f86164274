//! `--events`: a run's events as JSON Lines.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use depute::Event;
use tokio::runtime::Handle;
use tokio::time::timeout;

use crate::exit::SetupError;
use crate::journal::Location;
use crate::print;

/// How long the last events may take, since the file may be a pipe whose reader has stalled.
const PATIENCE: Duration = Duration::from_secs(5);

pub(crate) struct EventFile {
    file: File,
    path: PathBuf,
}

impl EventFile {
    /// Opens it to add to, since another process may be writing the same run's events to it.
    pub(crate) fn open(path: PathBuf, journal: Option<&Location>) -> Result<Self, SetupError> {
        let allowed = journal.map_or(Ok(()), |journal| journal.refuse_overwrite(&path));
        match allowed.and_then(|()| File::options().append(true).create(true).open(&path)) {
            Ok(file) => Ok(Self { file, path }),
            Err(error) => Err(SetupError::Events(path, error)),
        }
    }

    /// Drops what it holds, unless it is a pipe or the like.
    pub(crate) fn emptied(self) -> Result<Self, SetupError> {
        let emptied = self.file.metadata().and_then(|it| if it.is_file() { self.file.set_len(0) } else { Ok(()) });
        emptied.map_err(|error| SetupError::Events(self.path.clone(), error)).map(|()| self)
    }

    /// Starts writing at once, on a thread of its own. Await the future once the events have ended.
    pub(crate) fn record(
        self,
        mut next: impl AsyncFnMut() -> Option<Event> + Send + 'static,
    ) -> impl Future<Output = Result<(), String>> {
        let Self { mut file, path } = self;
        // A file that has events is taken to be that of the run's owner, or of the owner before.
        let (threads, is_shared) = (Handle::current(), file.metadata().is_ok_and(|it| it.len() > 0));
        let writer = tokio::task::spawn_blocking(move || {
            // One unbuffered write for each, so that `tail -f` sees whole lines as they happen.
            while let Some(event) = threads.block_on(next()) {
                if !(is_shared && event.is_replayed) {
                    file.write_all(print::json_line(&event)?.as_bytes())?;
                }
            }
            io::Result::Ok(())
        });
        async move {
            let written =
                timeout(PATIENCE, writer).await.unwrap_or_else(|_| Ok(Err(io::Error::other("nobody reads it"))));
            let written = written.unwrap_or_else(|panic| Err(panic.into()));
            written.map_err(|error| format!("events are missing from {}: {error}", path.display()))
        }
    }
}
