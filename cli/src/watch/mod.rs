//! A run in progress, for the person who waits for it: the live tree or plain lines, and the answer as it comes.
//!
//! The tree and the lines are made from snapshots, so they cannot fall behind. Only the answer needs events.

mod answer;
mod cell;
mod lines;
mod outline;
#[cfg(test)]
mod tests;
mod view;

use std::io::{self, IsTerminal};
use std::time::Duration;

use depute::{Event, EventKind, Events, Report, RunBuilder, RunHandle, SessionView, Status};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until};

use self::answer::Answer;
use self::lines::Lines;
use crate::flags::OutputFlags;
use crate::{print, terminal};

const FRAME: Duration = Duration::from_millis(100);
/// A frame is followed by a rest this many times as long, so that a huge tree or a slow terminal gets fewer.
const REST: u32 = 10;

/// What will be shown of a run that has yet to start.
pub(crate) struct Watch {
    progress: Progress,
    /// Only a terminal gets text early. What turns out to lead up to a call cannot be taken back from a pipe.
    events: Option<Events>,
    answer: Answer,
}

enum Progress {
    Tree { colour: bool },
    Lines(Lines),
    Hidden,
}

impl Watch {
    pub(crate) fn new(request: &RunBuilder, flags: &OutputFlags) -> Self {
        let &OutputFlags { json, quiet, .. } = flags;
        let progress = match (quiet, terminal::can_draw(), json) {
            (false, true, _) => Progress::Tree { colour: std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty()) },
            (false, false, false) => Progress::Lines(Lines::default()),
            _ => Progress::Hidden,
        };
        let events =
            (!json && !quiet && !flags.has_events_on_stdout() && io::stdout().is_terminal()).then(|| request.events());
        Self { progress, events, answer: Answer::default() }
    }

    /// Follows `run` on a thread of its own, so that a stalled terminal does not stall the run.
    pub(crate) fn start(self, run: RunHandle) -> Watching {
        if matches!(self.progress, Progress::Tree { .. }) {
            terminal::unpin_on_stop();
        }
        let (threads, (stop, stopped)) = (Handle::current(), oneshot::channel());
        Watching { stop, thread: tokio::task::spawn_blocking(move || threads.block_on(self.follow(run, stopped))) }
    }

    async fn follow(mut self, run: RunHandle, mut stopped: oneshot::Receiver<()>) -> Self {
        let mut due = Instant::now();
        loop {
            tokio::select! {
                biased;
                () = sleep_until(due) => {
                    let started = Instant::now();
                    self.show(&run);
                    due = Instant::now() + FRAME.max(started.elapsed() * REST);
                }
                Some(event) = async { self.events.as_mut()?.next().await } => self.hear(&event),
                _ = &mut stopped => return self,
            }
        }
    }

    fn show(&mut self, run: &RunHandle) {
        match &mut self.progress {
            Progress::Tree { colour } if !self.answer.has_the_floor() => {
                terminal::pin(view::rows(&run.snapshot(), run.budget(), terminal::size(), *colour));
            }
            Progress::Lines(lines) => terminal::log(&lines.news(&run.snapshot())),
            _ => {}
        }
    }

    fn hear(&mut self, event: &Event) {
        let is_roots = event.caller.as_ref().is_some_and(|caller| caller.depth() == 0);
        let text = match &event.kind {
            EventKind::Missed { .. } => return self.answer.missed(),
            _ if !is_roots => return,
            EventKind::LlmRequest { .. } => {
                if self.answer.was_cut_off() {
                    print::warning("that reply broke off or was of no use, and is asked for again");
                }
                self.answer.asked()
            }
            EventKind::LlmDelta { text, .. } => self.answer.heard(text),
            EventKind::LlmResponse { error: Some(_), .. } | EventKind::LlmWithdrawn { .. } => self.answer.failed(),
            EventKind::LlmResponse { text, calls, .. } => self.answer.replied(text, *calls),
            _ => return,
        };
        if self.answer.has_the_floor() {
            terminal::pin(Vec::new());
        }
        terminal::say(&text);
    }
}

/// A run that is being shown.
pub(crate) struct Watching {
    stop: oneshot::Sender<()>,
    thread: JoinHandle<Watch>,
}

impl Watching {
    /// Takes the tree down, and returns what is left to print of the answer: all of it, or none if it was streamed.
    pub(crate) async fn finish(self, report: &Report) -> &str {
        drop(self.stop);
        // A panic in the display must not cost the result.
        let mut watch = self.thread.await.ok();
        terminal::pin(Vec::new());
        if let Some(Watch { progress: Progress::Lines(lines), .. }) = &mut watch {
            let ended =
                report.sessions.iter().filter(|session| !report.resumable || session.status != Status::Cancelled);
            terminal::log(&lines.news(&Vec::from_iter(ended.map(SessionView::from))));
        }
        let output = &report.output;
        match watch {
            Some(Watch { events: Some(_), mut answer, .. }) => {
                terminal::say(&answer.concluded(&output.result, output.status.is_success()));
                ""
            }
            _ => &output.result,
        }
    }
}
