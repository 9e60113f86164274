//! `--events`: a run's events as JSON Lines.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use depute::Event;
use tokio::runtime::Handle;
use tokio::time::timeout;

use crate::exit::SetupError;
use crate::print;

/// How long the last events may take, since the file may be a pipe whose reader has stalled.
const PATIENCE: Duration = Duration::from_secs(5);

pub(crate) struct EventFile {
    file: File,
    path: PathBuf,
}

impl EventFile {
    pub(crate) fn create(path: PathBuf) -> Result<Self, SetupError> {
        match File::create(&path) {
            Ok(file) => Ok(Self { file, path }),
            Err(error) => Err(SetupError::Events(path, error)),
        }
    }

    /// Starts writing at once, on a thread of its own. Await the future once the events have ended.
    pub(crate) fn record(
        self,
        mut next: impl AsyncFnMut() -> Option<Event> + Send + 'static,
    ) -> impl Future<Output = Result<(), String>> {
        let Self { mut file, path } = self;
        let threads = Handle::current();
        let writer = tokio::task::spawn_blocking(move || {
            // One unbuffered write for each, so that `tail -f` sees whole lines as they happen.
            while let Some(event) = threads.block_on(next()) {
                file.write_all(print::json_line(&event)?.as_bytes())?;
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
