//! Drives a run from its start to its exit status, whether it is new, resumed or continued.

use std::time::Duration;

use depute::journal::RunState;
use depute::{Report, RunBuilder, RunId, Status};

use crate::events::EventFile;
use crate::exit::{Exit, SetupError};
use crate::flags::OutputFlags;
use crate::inbox::SHOWN_ITEMS;
use crate::journal::OpenJournal;
use crate::watch::Watch;
use crate::{bill, inbox, print, signals, terminal};

const DEFAULT_DRAIN: Duration = Duration::from_secs(30);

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
    let mut event_file = event_file(&flags, journal)?;
    if ownership == Ownership::Owning {
        event_file = event_file.map(EventFile::emptied).transpose()?;
    }
    // With no journal, a reply that is waited for is lost all the same.
    let by_default = (journal.is_some() && terminal::is_attended()).then_some(DEFAULT_DRAIN);
    let drain = drain.or(by_default).filter(|limit| !limit.is_zero());
    let (to_drain, to_suspend) = (drain.map(|limit| (limit, signals::listen())), signals::listen());
    if let Ownership::Attaching(id) = ownership {
        print::note(format_args!("run {id} has already started; attaching to it, with its own task and settings"));
    }

    let watch = Watch::new(&request, &flags);
    let recorded = event_file.map(|file| (file, request.events()));
    let mut run = request.start().await?;
    let recording = recorded.map(|(file, mut events)| file.record(async move || events.next().await));
    let watching = watch.start(run.handle());
    let handle = run.handle();
    let obey_signals = async {
        if let Some((limit, signal)) = to_drain {
            signal.await?;
            let time = humantime::format_duration(limit);
            print::note(format_args!("letting what is in flight finish, for up to {time}; interrupt again to cut it"));
            handle.drain(limit);
        }
        to_suspend.await
    };
    let (report, is_signalled) = tokio::select! {
        report = &mut run => (report, false),
        Ok(()) = obey_signals => {
            // With no journal, this cancels.
            run.suspend();
            (run.await, true)
        }
    };

    let unprinted = watching.finish(&report).await;
    let mut output_errors = Vec::from_iter(print_report(&report, unprinted, &flags));
    if let Some(journal) = journal {
        print_next_step(&report, &flags, journal).await;
    }
    if let Some(recording) = recording {
        output_errors.extend(recording.await.err());
    }
    let exit = exit(&report, &output_errors);
    Ok(if is_waiting(&report) && !is_signalled { Exit::Waiting } else { exit })
}

fn is_waiting(report: &Report) -> bool {
    !report.waiting.is_empty() && report.output.status == Status::Cancelled
}

/// Gives the report of a run that had ended before, which takes no model, key or workspace.
pub(crate) fn print_stored_report(
    report: &Report,
    flags: &OutputFlags,
    journal: &OpenJournal,
) -> Result<Exit, SetupError> {
    // There are no more events, but a script may open the file.
    event_file(flags, Some(journal))?;
    print::note(format_args!("run {} has already ended; this is its report", report.run_id));
    Ok(exit(report, print_report(report, &report.output.result, flags).as_slice()))
}

fn event_file(flags: &OutputFlags, journal: Option<&OpenJournal>) -> Result<Option<EventFile>, SetupError> {
    flags.events.clone().map(|path| EventFile::open(path, journal.map(|opened| &opened.location))).transpose()
}

/// Prints the report, and says so if it could not.
fn print_report(report: &Report, answer: &str, flags: &OutputFlags) -> Option<String> {
    // What a run that waits has said so far is no answer, and a script must not take it for one.
    let printed =
        if flags.json { print::json(report) } else { print::answer(if is_waiting(report) { "" } else { answer }) };
    for message in &report.undelivered {
        print::warning(format_args!("this message came too late to be read: {}", print::one_line(&message.text)));
    }
    if !flags.json {
        if !flags.quiet {
            print::note(bill::Bill(report));
        }
        if !report.output.status.is_success() && !is_waiting(report) {
            print::note(format_args!("{}: {}", report.output.status, report.output.error));
        }
    }
    print::loss(printed)
}

async fn print_next_step(report: &Report, flags: &OutputFlags, journal: &OpenJournal) {
    let id = report.run_id;
    for item in report.waiting.iter().take(SHOWN_ITEMS) {
        print::note(format_args!("waiting: {}\n  {}", inbox::line(item), inbox::hint(item, &journal.location)));
    }
    if let more @ 1.. = report.waiting.len().saturating_sub(SHOWN_ITEMS) {
        print::note(format_args!("and {more} more: {}", journal.location.command(format!("inbox --run {id}"))));
    }
    if report.resumable {
        print::note(match journal.read(id).await {
            Ok(Some(stored)) if matches!(stored.summary.state, RunState::Interrupted | RunState::Waiting) => {
                journal.resume_hint(&stored)
            }
            Ok(Some(_)) => {
                format!("another process may have the run: {}", journal.location.command(format!("show {id}")))
            }
            Ok(None) => "nothing of the run was stored, so start it again".to_owned(),
            Err(_) => format!("once the journal works again: {}", journal.location.command(format!("resume {id}"))),
        });
    } else if !flags.json && !flags.quiet {
        print::note(format_args!("run {id}"));
    }
}

fn exit(report: &Report, output_errors: &[String]) -> Exit {
    output_errors.iter().for_each(print::error);
    match report.output.status.into() {
        Exit::Success if !output_errors.is_empty() => Exit::Error,
        exit => exit,
    }
}
