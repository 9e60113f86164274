//! `--events`: a run's events as JSON Lines.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use depute::Events;
use tokio::runtime::Handle;

use crate::exit::SetupError;
use crate::print;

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

    /// Starts writing at once, on a thread of its own. The future is ready when the last event is written.
    pub(crate) fn record(self, mut events: Events) -> impl Future<Output = Result<(), String>> {
        let Self { mut file, path } = self;
        let threads = Handle::current();
        let writer = tokio::task::spawn_blocking(move || {
            // One unbuffered write for each, so that `tail -f` sees whole lines as they happen.
            while let Some(event) = threads.block_on(events.next()) {
                file.write_all(print::json_line(&event)?.as_bytes())?;
            }
            io::Result::Ok(())
        });
        async move {
            let written = writer.await.unwrap_or_else(|panic| Err(panic.into()));
            written.map_err(|error| format!("events are missing from {}: {error}", path.display()))
        }
    }
}
