//! How a run or a map has ended, for the user: its answer, its bill, its last event, the next step and the exit status.

use depute::journal::{RunState, StoredRun};
use depute::{Report, Status};
use serde::Deserialize;

use crate::events::Recording;
use crate::exit::{Exit, SetupError};
use crate::flags::OutputFlags;
use crate::inbox::SHOWN_ITEMS;
use crate::journal::OpenJournal;
use crate::{bill, inbox, print};

pub(crate) struct Outcome<'a> {
    pub(crate) report: &'a Report,
    /// What is left to print of the answer.
    pub(crate) answer: &'a str,
    pub(crate) is_signalled: bool,
    /// Why some output did not reach its reader.
    pub(crate) losses: Vec<String>,
}

impl Outcome<'_> {
    pub(crate) async fn tell(
        mut self,
        flags: &OutputFlags,
        journal: Option<&OpenJournal>,
        mut recording: Option<Recording>,
    ) -> Exit {
        let exit = self.exit(flags);
        // On stdout the events come before the report. A file may be a pipe that has stalled, so it comes last.
        if let Some(recording) = recording.take_if(|_| flags.has_events_on_stdout()) {
            self.losses.extend(recording.finish(Some((self.report, exit))).await.err());
        }
        self.print(flags);
        if let Some(journal) = journal {
            print_next_step(self.report, flags, journal).await;
        }
        if let Some(recording) = recording {
            self.losses.extend(recording.finish(Some((self.report, exit))).await.err());
        }
        self.losses.iter().for_each(print::error);
        self.exit(flags)
    }

    fn exit(&self, flags: &OutputFlags) -> Exit {
        match self.report.output.status.into() {
            _ if is_waiting(self.report) && !self.is_signalled => Exit::Waiting,
            Exit::Success if !self.losses.is_empty() => Exit::Error,
            Exit::Success if flags.fail_on.iter().any(|&kind| self.report.problems.of(kind) > 0) => Exit::Problems,
            exit => exit,
        }
    }

    fn print(&mut self, flags: &OutputFlags) {
        let (report, output) = (self.report, &self.report.output);
        // What a run that waits has said so far is no answer, and a script must not take it for one.
        let answer = if is_waiting(report) || flags.has_events_on_stdout() { "" } else { self.answer };
        self.losses.extend(print::loss(if flags.json { print::json(report) } else { print::answer(answer) }));
        for message in &report.undelivered {
            print::warning(format_args!("this message came too late to be read: {}", print::one_line(&message.text)));
        }
        if flags.json {
            return;
        }
        match flags.quiet {
            true => bill::problems(report).iter().for_each(print::note),
            false => print::note(bill::Bill(report)),
        }
        if self.is_signalled && report.resumable {
            print::note("interrupted");
        } else if !output.status.is_success() && !is_waiting(report) {
            print::note(format_args!("{}: {}", bill::status_text(report, output.status), output.error));
        }
    }
}

fn is_waiting(report: &Report) -> bool {
    !report.waiting.is_empty() && report.output.status == Status::Cancelled
}

impl OutputFlags {
    /// These flags, with the `--fail-on` that `stored` started with, unless they have their own.
    pub(crate) fn for_stored(mut self, stored: &StoredRun) -> Self {
        if self.fail_on.is_empty() {
            self.fail_on = Vec::deserialize(&stored.note["settings"]["fail_on"]).unwrap_or_default();
        }
        self
    }
}

/// Gives the report of a run that had ended before, which takes no model, key or workspace.
pub(crate) async fn tell_again(
    report: &Report,
    flags: &OutputFlags,
    journal: &OpenJournal,
) -> Result<Exit, SetupError> {
    // There is only the last event to give, and a file that has events has that one.
    let recording =
        flags.event_file(Some(journal))?.filter(|file| !file.is_shared()).map(|file| file.record(async || None));
    print::note(format_args!("run {} has already ended; this is its report", report.run_id));
    let outcome = Outcome { report, answer: &report.output.result, is_signalled: false, losses: Vec::new() };
    Ok(outcome.tell(flags, None, recording).await)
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
