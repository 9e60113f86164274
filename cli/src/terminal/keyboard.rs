//! The terminal as a device: whether a person is at it, its size, and the lines that they type.
//!
//! Its modes are never changed, so Ctrl-C works and no ending of the process can leave it broken.

pub(crate) use self::device::{can_draw, is_attended, size};
pub(super) use self::device::{discard, is_background, line};

#[derive(Clone, Copy)]
pub(crate) struct Size {
    pub(crate) rows: usize,
    pub(crate) columns: usize,
}

const USUAL_SIZE: Size = Size { rows: 24, columns: 80 };

#[cfg(unix)]
mod device {
    use std::io::{self, IsTerminal, stderr, stdin};
    use std::time::Duration;

    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    use rustix::io::Errno;
    use rustix::termios::{self, QueueSelector};

    use super::{Size, USUAL_SIZE};

    const GLANCE: Duration = Duration::from_millis(20);

    /// A background job is not attended: the system would stop all of it for reading.
    pub(crate) fn is_attended() -> bool {
        stdin().is_terminal() && stderr().is_terminal() && !is_background()
    }

    pub(crate) fn is_background() -> bool {
        let groups = [termios::tcgetpgrp(stdin()), termios::tcgetpgrp(stderr())];
        groups.into_iter().flatten().any(|group| group.as_raw_pid() != nix::unistd::getpgrp().as_raw())
    }

    /// Whether stderr is a terminal that can move its cursor.
    pub(crate) fn can_draw() -> bool {
        stderr().is_terminal() && std::env::var_os("TERM").is_some_and(|name| !name.is_empty() && name != "dumb")
    }

    pub(crate) fn size() -> Size {
        let size = termios::tcgetwinsize(stderr()).ok().filter(|size| size.ws_row > 0 && size.ws_col > 0);
        size.map_or(USUAL_SIZE, |size| Size { rows: size.ws_row.into(), columns: size.ws_col.into() })
    }

    /// Throws away all that has been typed so far, half a line included.
    pub(crate) fn discard() -> io::Result<()> {
        Ok(termios::tcflush(stdin(), QueueSelector::IFlush)?)
    }

    /// It polls, because a thread that blocks in a read would outlive its question and take the next answer.
    pub(crate) async fn line() -> Option<String> {
        let (input, mut line) = (stdin(), Vec::new());
        loop {
            if matches!(
                poll(&mut [PollFd::new(&input, PollFlags::IN)], Some(&Timespec::default())),
                Ok(0) | Err(Errno::INTR)
            ) {
                tokio::time::sleep(GLANCE).await;
                continue;
            }
            // Past the buffer of `Stdin`, which `discard` cannot reach.
            let mut byte = [0];
            match (rustix::io::read(&input, &mut byte), byte) {
                (Ok(1), [b'\n' | b'\r']) => return Some(String::from_utf8_lossy(&line).into_owned()),
                (Ok(1), [byte]) => line.push(byte),
                (Err(Errno::INTR | Errno::AGAIN), _) => {}
                _ => return None,
            }
        }
    }
}

/// Where earlier input cannot be thrown away, nothing is asked.
#[cfg(not(unix))]
mod device {
    pub(crate) fn is_attended() -> bool {
        false
    }

    pub(crate) fn is_background() -> bool {
        false
    }

    pub(crate) fn can_draw() -> bool {
        false
    }

    pub(crate) fn size() -> super::Size {
        super::USUAL_SIZE
    }

    pub(crate) fn discard() -> std::io::Result<()> {
        Err(std::io::ErrorKind::Unsupported.into())
    }

    pub(crate) async fn line() -> Option<String> {
        None
    }
}
