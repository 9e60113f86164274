//! The binary on a pseudo-terminal of 24 rows and 80 columns, with the test as the person at it.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::process::{Child, Command};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Instant;

use rustix::fs::{Mode, OFlags};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use crate::world::PATIENCE;

pub(crate) struct Terminal {
    pub(crate) process: Child,
    keyboard: File,
    screen: Receiver<Vec<u8>>,
    unread: Vec<u8>,
    emulator: vt100::Parser,
}

impl Terminal {
    /// With stdout left as it is.
    pub(crate) fn start(command: Command, typed_ahead: &str) -> Self {
        Self::open(command, typed_ahead, &[Command::stderr])
    }

    pub(crate) fn with_stdout(command: Command) -> Self {
        Self::open(command, "", &[Command::stdout, Command::stderr])
    }

    /// With stderr left as it is.
    pub(crate) fn with_only_stdout(command: Command) -> Self {
        Self::open(command, "", &[Command::stdout])
    }

    fn open(mut command: Command, typed_ahead: &str, streams: &[fn(&mut Command, OwnedFd) -> &mut Command]) -> Self {
        let ours = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        fcntl_setfd(&ours, FdFlags::CLOEXEC).and_then(|()| grantpt(&ours)).and_then(|()| unlockpt(&ours)).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let theirs = rustix::fs::open(ptsname(&ours, []).unwrap(), flags, Mode::empty()).unwrap();
        tcsetwinsize(&theirs, Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
        let mut keyboard = File::from(ours);
        keyboard.write_all(typed_ahead.as_bytes()).unwrap();
        for connect in streams {
            connect(&mut command, theirs.try_clone().unwrap());
        }
        let process = command.stdin(theirs).spawn().unwrap();

        let (mut display, (shown, screen)) = (keyboard.try_clone().unwrap(), mpsc::channel());
        thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = display.read(&mut bytes) {
                let _ = shown.send(bytes[..count].to_vec());
            }
        });
        Self { process, keyboard, screen, unread: Vec::new(), emulator: vt100::Parser::new(24, 80, 0) }
    }

    pub(crate) fn resize(&mut self, rows: u16, columns: u16) {
        self.emulator.screen_mut().set_size(rows, columns);
        tcsetwinsize(&self.keyboard, Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
    }

    /// The screen as a person would see it, once it is as wanted.
    #[track_caller]
    pub(crate) fn sees(&mut self, is_wanted: impl Fn(&str) -> bool) -> String {
        let started = Instant::now();
        loop {
            let seen = self.emulator.screen().contents();
            if is_wanted(&seen) {
                return seen;
            }
            assert!(started.elapsed() < PATIENCE && self.receive(), "the screen stays:\n{seen}");
        }
    }

    fn receive(&mut self) -> bool {
        let Ok(bytes) = self.screen.recv_timeout(PATIENCE) else { return false };
        self.emulator.process(&bytes);
        self.unread.extend(bytes);
        true
    }

    pub(crate) fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// What appears from now on, up to the end of `words`.
    #[track_caller]
    pub(crate) fn until(&mut self, words: &str) -> String {
        loop {
            if let Some(start) = self.unread.windows(words.len()).position(|it| it == words.as_bytes()) {
                return String::from_utf8(self.unread.drain(..start + words.len()).collect())
                    .unwrap()
                    .replace("\r\n", "\n");
            }
            assert!(self.receive(), "no {words:?} in: {}", String::from_utf8_lossy(&self.unread));
        }
    }

    /// What appears from now on, until the process has gone.
    pub(crate) fn rest(&mut self) -> String {
        while self.receive() {}
        String::from_utf8(std::mem::take(&mut self.unread)).unwrap().replace("\r\n", "\n")
    }

    /// What appears up to the bill's total.
    #[track_caller]
    pub(crate) fn end(mut self, status: i32) -> String {
        let rest = self.until("total: ");
        assert_eq!(self.process.wait().unwrap().code(), Some(status), "{rest}");
        rest
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
