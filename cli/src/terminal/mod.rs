//! The one way to the screen and to the keyboard, so that all who share them take turns.
//!
//! Text reaches it as it is. Callers make it inert first.

mod keyboard;
mod screen;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

pub(crate) use self::keyboard::{Size, can_draw, is_attended, size};
use self::screen::{Screen, Stream};

/// An answer that was on its way to a withdrawn question must have arrived before the next one is asked.
const REACTION_TIME: Duration = Duration::from_secs(1);

static SCREEN: Mutex<Screen> = Mutex::new(Screen::new());
/// The right to a dialogue, in the order of asking, and when the last one was withdrawn.
static TURN: tokio::sync::Mutex<Option<Instant>> = tokio::sync::Mutex::const_new(None);

/// Writes whole lines: now, or after the open dialogue, so that nothing pushes a question out of sight.
pub(crate) fn log(lines: &str) {
    screen().write(Stream::Messages, lines);
}

/// As [`log`], but to a stdout that is a terminal, and a line may be left unfinished.
pub(crate) fn say(text: &str) {
    screen().write(Stream::Answer, text);
}

/// Keeps `rows` below all that is written, in place of the last ones. They must fit the screen.
pub(crate) fn pin(rows: Vec<String>) {
    screen().pin(rows);
}

/// From now on Ctrl-Z takes the pinned rows down before it stops the process, or the shell would write over them.
pub(crate) fn unpin_on_stop() {
    #[cfg(unix)]
    {
        use nix::sys::signal::{Signal, kill};
        use nix::unistd::{getpgrp, getpid, getsid};
        use tokio::signal::unix::{SignalKind, signal};

        // In the session's own group no shell would wake it again, and the system ignores the key.
        if getsid(None).is_ok_and(|session| session != getpgrp())
            && let Ok(mut stops) = signal(SignalKind::from_raw(Signal::SIGTSTP as i32))
        {
            tokio::spawn(async move {
                while stops.recv().await.is_some() {
                    let mut screen = screen();
                    screen.pin(Vec::new());
                    let _ = kill(getpid(), Signal::SIGSTOP);
                }
            });
        }
    }
}

/// Takes the pinned rows down for a sudden exit, unless that means waiting for a stalled terminal.
pub(crate) fn abandon() {
    if let Ok(mut screen) = SCREEN.try_lock() {
        screen.lend();
    }
}

/// The screen and the keyboard, for one question. Dropping it with no answer withdraws the question.
pub(crate) struct Dialogue {
    withdrawn: tokio::sync::MutexGuard<'static, Option<Instant>>,
    is_waiting: bool,
}

impl Dialogue {
    /// Waits until the earlier ones have ended.
    pub(crate) async fn open() -> Self {
        let withdrawn = TURN.lock().await;
        if let Some(withdrawn) = *withdrawn {
            sleep_until(withdrawn + REACTION_TIME).await;
        }
        screen().lend();
        Self { withdrawn, is_waiting: false }
    }

    pub(crate) fn show(&mut self, rows: &[String]) {
        rows.iter().for_each(|row| write(&format!("{row}\n")));
    }

    /// The line that is typed after `question` appears. `None` if the input ends.
    pub(crate) async fn ask(&mut self, question: &str) -> Option<String> {
        keyboard::discard().ok()?;
        write(question);
        self.is_waiting = true;
        let answer = keyboard::line().await;
        self.is_waiting = false;
        if answer.is_none() {
            write("\n");
        }
        answer
    }
}

impl Drop for Dialogue {
    fn drop(&mut self) {
        if self.is_waiting {
            // Or the shell would get half an answer.
            let _ = keyboard::discard();
            write("\nwithdrawn: the call was cancelled, or its time is up\n");
            *self.withdrawn = Some(Instant::now());
        }
        screen().take_back();
    }
}

fn screen() -> MutexGuard<'static, Screen> {
    SCREEN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn write(text: &str) {
    Stream::Messages.write(text);
}
