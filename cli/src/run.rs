//! `depute run`: one task, from its flags to its exit status.

use std::io::ErrorKind;

use crate::config::Config;
use crate::events::EventFile;
use crate::exit::{Exit, SetupError};
use crate::flags::RunFlags;
use crate::{bill, print, setup, signals};

pub(crate) async fn run(flags: RunFlags) -> Result<Exit, SetupError> {
    let config = Config::resolve(&flags.settings)?;
    let (runtime, root, servers) = setup::runtime(&config).await?;
    let event_file = flags.events.map(EventFile::create).transpose()?;
    let interrupted = signals::listen().map_err(SetupError::Signals)?;

    let request = runtime.run(root.as_str(), flags.task).budget(config.budget());
    let (mut run, recording) = match event_file {
        Some(file) => request
            .watch()
            .await
            .map(|(run, mut events)| (run, Some(file.record(async move || events.next().await))))?,
        None => (request.start().await?, None),
    };
    let report = tokio::select! {
        report = &mut run => report,
        Ok(()) = interrupted => {
            run.cancel();
            run.await
        }
    };

    let printed = if flags.json { print::json(&report) } else { print::answer(&report.output.result) };
    if !flags.json {
        print::note(bill::Bill(&report));
        if !report.output.status.is_success() {
            print::note(format_args!("{}: {}", report.output.status, report.output.error));
        }
    }
    // A reader that left early, as `head` does, has what it wanted.
    let unprinted = printed.err().filter(|error| error.kind() != ErrorKind::BrokenPipe);
    let mut losses = Vec::from_iter(unprinted.map(|error| format!("cannot print the result: {error}")));
    if let Some(recording) = recording {
        losses.extend(recording.await.err());
    }
    servers.close().await;
    losses.iter().for_each(print::error);
    Ok(match report.output.status.into() {
        Exit::Success if !losses.is_empty() => Exit::Error,
        exit => exit,
    })
}
