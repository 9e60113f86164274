//! Drives a run from its start to its exit status, whether it is new, resumed or continued.

use depute::journal::RunState;
use depute::{Report, RunBuilder, RunId};

use crate::events::EventFile;
use crate::exit::{Exit, SetupError};
use crate::flags::Telling;
use crate::journal::Opened;
use crate::watch::Watch;
use crate::{bill, print, signals};

/// How a command comes to its run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Way {
    /// It starts or resumes it.
    Owning,
    /// Another process may have the run of this id.
    Attaching(RunId),
}

pub(crate) async fn drive(
    request: RunBuilder,
    way: Way,
    telling: Telling,
    journal: Option<&Opened>,
) -> Result<Exit, SetupError> {
    let mut event_file = event_file(&telling, journal)?;
    if way == Way::Owning {
        event_file = event_file.map(EventFile::emptied).transpose()?;
    }
    let interrupted = signals::listen();
    if let Way::Attaching(id) = way {
        print::note(format_args!("run {id} has already started; attaching to it, with its own task and settings"));
    }

    let watch = Watch::new(&request, &telling);
    let recorded = event_file.map(|file| (file, request.events()));
    let mut run = request.start().await?;
    let recording = recorded.map(|(file, mut events)| file.record(async move || events.next().await));
    let watching = watch.start(run.handle());
    let report = tokio::select! {
        report = &mut run => report,
        Ok(()) = interrupted => {
            // With no journal, this cancels.
            run.suspend();
            run.await
        }
    };

    let unsaid = watching.finish(&report).await;
    let mut losses = Vec::from_iter(tell(&report, unsaid, &telling));
    if let Some(journal) = journal {
        point_onwards(&report, &telling, journal).await;
    }
    if let Some(recording) = recording {
        losses.extend(recording.await.err());
    }
    Ok(exit(&report, &losses))
}

/// Gives the report of a run that had ended before, which takes no model, key or workspace.
pub(crate) fn retell(report: &Report, telling: &Telling, journal: &Opened) -> Result<Exit, SetupError> {
    // There are no more events, but a script may open the file.
    event_file(telling, Some(journal))?;
    print::note(format_args!("run {} has already ended; this is its report", report.run_id));
    Ok(exit(report, tell(report, &report.output.result, telling).as_slice()))
}

fn event_file(telling: &Telling, journal: Option<&Opened>) -> Result<Option<EventFile>, SetupError> {
    telling.events.clone().map(|path| EventFile::open(path, journal.map(|opened| &opened.place))).transpose()
}

/// Prints the report, and says so if it could not.
fn tell(report: &Report, answer: &str, telling: &Telling) -> Option<String> {
    let printed = if telling.json { print::json(report) } else { print::answer(answer) };
    if !telling.json {
        if !telling.quiet {
            print::note(bill::Bill(report));
        }
        if !report.output.status.is_success() {
            print::note(format_args!("{}: {}", report.output.status, report.output.error));
        }
    }
    print::loss(printed)
}

async fn point_onwards(report: &Report, telling: &Telling, journal: &Opened) {
    let id = report.run_id;
    if report.resumable {
        print::note(match journal.read(id).await {
            Ok(Some(stored)) if stored.summary.state == RunState::Interrupted => journal.way_on(&stored),
            Ok(Some(_)) => format!("another process may have the run: {}", journal.place.command(format!("show {id}"))),
            Ok(None) => "nothing of the run was stored, so start it again".to_owned(),
            Err(_) => format!("once the journal works again: {}", journal.place.command(format!("resume {id}"))),
        });
    } else if !telling.json && !telling.quiet {
        print::note(format_args!("run {id}"));
    }
}

fn exit(report: &Report, losses: &[String]) -> Exit {
    losses.iter().for_each(print::error);
    match report.output.status.into() {
        Exit::Success if !losses.is_empty() => Exit::Error,
        exit => exit,
    }
}
