//! The binary on a pseudo-terminal of 24 rows and 80 columns, with the test as the person at it.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command};
use std::sync::mpsc::{self, Receiver};
use std::thread;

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
}

impl Terminal {
    pub(crate) fn start(mut command: Command, typed_ahead: &str) -> Self {
        let ours = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        fcntl_setfd(&ours, FdFlags::CLOEXEC).and_then(|()| grantpt(&ours)).and_then(|()| unlockpt(&ours)).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let theirs = rustix::fs::open(ptsname(&ours, []).unwrap(), flags, Mode::empty()).unwrap();
        tcsetwinsize(&theirs, Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
        let mut keyboard = File::from(ours);
        keyboard.write_all(typed_ahead.as_bytes()).unwrap();
        let process = command.stdin(theirs.try_clone().unwrap()).stderr(theirs).spawn().unwrap();

        let (mut display, (shown, screen)) = (keyboard.try_clone().unwrap(), mpsc::channel());
        thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = display.read(&mut bytes) {
                let _ = shown.send(bytes[..count].to_vec());
            }
        });
        Self { process, keyboard, screen, unread: Vec::new() }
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
            match self.screen.recv_timeout(PATIENCE) {
                Ok(bytes) => self.unread.extend(bytes),
                Err(_) => panic!("no {words:?} in: {}", String::from_utf8_lossy(&self.unread)),
            }
        }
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
