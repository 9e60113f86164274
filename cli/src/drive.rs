//! Drives a run from its start to its exit status, whether it is new, resumed or continued.

use std::time::Duration;

use depute::{RunBuilder, RunId};

use crate::events::EventFile;
use crate::exit::{Exit, SetupError};
use crate::flags::OutputFlags;
use crate::journal::OpenJournal;
use crate::outcome::Outcome;
use crate::print;
use crate::signals::Interruption;
use crate::watch::Watch;

/// Whether this process is sure to own the run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ownership {
    /// This process starts or resumes the run.
    Owning,
    /// Another process may have the run of this id.
    Attaching(RunId),
}

pub(crate) async fn drive(
    request: RunBuilder,
    ownership: Ownership,
    drain: Option<Duration>,
    flags: OutputFlags,
    journal: Option<&OpenJournal>,
) -> Result<Exit, SetupError> {
    let mut event_file = flags.event_file(journal)?;
    if ownership == Ownership::Owning {
        event_file = event_file.map(EventFile::emptied).transpose()?;
    }
    let interruption = Interruption::listen(drain, journal.is_some());
    if let Ownership::Attaching(id) = ownership {
        print::note(format_args!("run {id} has already started; attaching to it, with its own task and settings"));
    }

    let watch = Watch::new(&request, &flags);
    let recorded = event_file.map(|file| (file, request.events()));
    let mut run = request.start().await?;
    let recording = recorded.map(|(file, mut events)| file.record(async move || events.next().await));
    let watching = watch.start(run.handle());
    let handle = run.handle();
    let (report, is_signalled) = tokio::select! {
        report = &mut run => (report, false),
        () = interruption.wait(|limit| handle.drain(limit)) => {
            // With no journal, this cancels.
            run.suspend();
            (run.await, true)
        }
    };

    let answer = watching.finish(&report).await;
    Ok(Outcome { report: &report, answer, is_signalled, losses: Vec::new() }.tell(&flags, journal, recording).await)
}
