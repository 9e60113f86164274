//! SIGINT and SIGTERM. The first asks for a cancel, and a later one ends the process at once.

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use crate::exit::Exit;
use crate::terminal;

/// `timeout` and some shells signal both the process and its group. That is one request, not two.
const ECHO: Duration = Duration::from_millis(500);

static LISTENER: Mutex<Option<oneshot::Sender<()>>> = Mutex::new(None);

/// Until [`listen`] is called there is no run to cancel, so a signal ends the process, and with it the MCP servers.
pub(crate) fn install() -> io::Result<()> {
    let mut signals = Signals::install()?;
    // A task of its own, so that it still answers while the main thread is blocked on a full pipe.
    tokio::spawn(async move {
        signals.next().await;
        let (first, listener) = (Instant::now(), listener().take());
        if let Some(listener) = listener {
            // Nobody listens if the run has already ended.
            let _ = listener.send(());
            while first.elapsed() < ECHO {
                signals.next().await;
            }
        }
        terminal::abandon();
        std::process::exit(Exit::Cancelled as i32);
    });
    Ok(())
}

/// The receiver is ready at the first signal.
pub(crate) fn listen() -> oneshot::Receiver<()> {
    let (interrupt, interrupted) = oneshot::channel();
    *listener() = Some(interrupt);
    interrupted
}

fn listener() -> MutexGuard<'static, Option<oneshot::Sender<()>>> {
    LISTENER.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(unix)]
struct Signals(tokio::signal::unix::Signal, tokio::signal::unix::Signal);

#[cfg(unix)]
impl Signals {
    fn install() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self(signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?))
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.0.recv() => {}
            _ = self.1.recv() => {}
        }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn install() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
