//! The one way to stderr and to the keyboard, so that all who share the screen take turns.
//!
//! Text reaches it as it is. Callers make it inert first.

mod keyboard;

use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

pub(crate) use self::keyboard::{is_attended, size};

/// An answer that was on its way to a withdrawn question must have arrived before the next one is asked.
const REACTION_TIME: Duration = Duration::from_secs(1);

/// While a dialogue has the screen, the text that waits for its end.
static HELD_BACK: Mutex<Option<String>> = Mutex::new(None);
/// The right to a dialogue, in the order of asking, and when the last one was withdrawn.
static TURN: tokio::sync::Mutex<Option<Instant>> = tokio::sync::Mutex::const_new(None);

/// Writes whole lines: now, or after the open dialogue, so that nothing pushes a question out of sight.
pub(crate) fn log(lines: &str) {
    match &mut *held_back() {
        Some(held) => held.push_str(lines),
        None => write(lines),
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
        *held_back() = Some(String::new());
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
        let mut held = held_back();
        write(&held.take().unwrap_or_default());
    }
}

fn held_back() -> MutexGuard<'static, Option<String>> {
    HELD_BACK.lock().unwrap_or_else(PoisonError::into_inner)
}

fn write(text: &str) {
    // If stderr is closed, there is nowhere left to say so.
    let _ = io::stderr().write_all(text.as_bytes());
}
