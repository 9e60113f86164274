//! Text that scrolls, and rows that stay pinned below it.
//!
//! Between writes the cursor rests on a blank row *above* the pinned ones. To take them down is then to erase all
//! below it, however many rows a resize has wrapped them to, and the echo of a key cannot land among them.

use std::io::{self, IsTerminal, Write};

use super::keyboard;

/// From the second column, because tmux keeps a screen in its scrollback if it is erased from the top left corner.
const ERASE: &str = "\r\x1b[C\x1b[J\r\x1b[K";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stream {
    Answer,
    Messages,
}

impl Stream {
    pub(super) fn write(self, text: &str) {
        // If the terminal or stderr is closed, there is nowhere left to say so.
        let _ = match self {
            Self::Answer => io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()),
            Self::Messages => io::stderr().write_all(text.as_bytes()),
        };
    }
}

pub(super) struct Screen {
    pinned: Vec<String>,
    is_drawn: bool,
    /// Whether the answer has left the cursor within a line.
    is_mid_line: bool,
    /// While a dialogue has the screen, the text that waits for its end.
    held_back: Option<Vec<(Stream, String)>>,
}

impl Screen {
    pub(super) const fn new() -> Self {
        Self { pinned: Vec::new(), is_drawn: false, is_mid_line: false, held_back: None }
    }

    pub(super) fn write(&mut self, stream: Stream, text: &str) {
        match &mut self.held_back {
            _ if text.is_empty() => {}
            Some(held) => held.push((stream, text.to_owned())),
            // What goes to a file is no concern of the answer's line.
            None if stream == Stream::Messages && !io::stderr().is_terminal() => stream.write(text),
            None => {
                self.erase();
                if stream == Stream::Messages {
                    self.end_line();
                }
                stream.write(text);
                self.is_mid_line = !text.ends_with('\n');
                self.draw();
            }
        }
    }

    pub(super) fn pin(&mut self, rows: Vec<String>) {
        if rows.is_empty() {
            self.erase();
        }
        if rows != self.pinned || !self.is_drawn {
            self.pinned = rows;
            self.draw();
        }
    }

    /// Clears the way for a dialogue.
    pub(super) fn lend(&mut self) {
        self.erase();
        self.end_line();
        self.held_back.get_or_insert_default();
    }

    /// The pinned rows return at the next `pin`, so they do not flash up between two questions.
    pub(super) fn take_back(&mut self) {
        self.pinned.clear();
        for (stream, text) in self.held_back.take().unwrap_or_default() {
            self.write(stream, &text);
        }
    }

    fn end_line(&mut self) {
        if std::mem::take(&mut self.is_mid_line) {
            Stream::Answer.write("\n");
        }
    }

    fn erase(&mut self) {
        if std::mem::take(&mut self.is_drawn) && !keyboard::is_background() {
            Stream::Messages.write(ERASE);
        }
    }

    fn draw(&mut self) {
        self.is_drawn =
            !(self.pinned.is_empty() || self.is_mid_line || self.held_back.is_some() || keyboard::is_background());
        if self.is_drawn {
            // Wrapping is off for this one write, so a row is one row even where the terminal measures it otherwise.
            let rows: String = self.pinned.iter().map(|row| format!("\n\r\x1b[K{row}")).collect();
            Stream::Messages.write(&format!("\x1b[?7l\r\x1b[K{rows}\x1b[J\r\x1b[{}A\x1b[?7h", self.pinned.len()));
        }
    }
}
