//! SIGINT and SIGTERM. Each goes to the next of those who listen, and one more ends the process at once.

use std::collections::VecDeque;
use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use crate::exit::Exit;
use crate::{print, terminal};

/// `timeout` and some shells signal both the process and its group. That is one request, not two.
const ECHO: Duration = Duration::from_millis(500);

const DEFAULT_DRAIN: Duration = Duration::from_secs(30);

static LISTENERS: Mutex<VecDeque<oneshot::Sender<()>>> = Mutex::new(VecDeque::new());

/// Until [`listen`] is called there is no run to cancel, so a signal ends the process, and with it the MCP servers.
pub(crate) fn install() -> io::Result<()> {
    let mut signals = Signals::install()?;
    // A task of its own, so that it still answers while the main thread is blocked on a full pipe.
    tokio::spawn(async move {
        signals.next().await;
        while let Some(listener) = next_listener() {
            let heard = Instant::now();
            // Nobody listens if the run has already ended, and then nobody waits for a later signal either.
            if listener.send(()).is_err() {
                listeners().clear();
            }
            while heard.elapsed() < ECHO {
                signals.next().await;
            }
        }
        terminal::abandon();
        std::process::exit(Exit::Cancelled as i32);
    });
    Ok(())
}

/// The receiver is ready at the first signal that no earlier receiver takes.
pub(crate) fn listen() -> oneshot::Receiver<()> {
    let (interrupt, interrupted) = oneshot::channel();
    listeners().push_back(interrupt);
    interrupted
}

/// The signals that stop a run or a map.
pub(crate) struct Interruption {
    to_drain: Option<(Duration, oneshot::Receiver<()>)>,
    to_stop: oneshot::Receiver<()>,
}

impl Interruption {
    /// `drain` is how long a first signal lets what is in flight finish, if the user has said.
    pub(crate) fn listen(drain: Option<Duration>, has_journal: bool) -> Self {
        // With no journal, a reply that is waited for is lost all the same.
        let by_default = (has_journal && terminal::is_attended()).then_some(DEFAULT_DRAIN);
        let drain = drain.or(by_default).filter(|limit| !limit.is_zero());
        Self { to_drain: drain.map(|limit| (limit, listen())), to_stop: listen() }
    }

    /// Calls `drain` at a first signal, if that is wanted, and returns at the signal that is to cut the work.
    pub(crate) async fn wait(self, drain: impl FnOnce(Duration)) {
        if let Some((limit, signal)) = self.to_drain
            && signal.await.is_ok()
        {
            let time = humantime::format_duration(limit);
            print::note(format_args!("letting what is in flight finish, for up to {time}; interrupt again to cut it"));
            drain(limit);
        }
        if self.to_stop.await.is_err() {
            std::future::pending().await
        }
    }
}

fn next_listener() -> Option<oneshot::Sender<()>> {
    listeners().pop_front()
}

fn listeners() -> MutexGuard<'static, VecDeque<oneshot::Sender<()>>> {
    LISTENERS.lock().unwrap_or_else(PoisonError::into_inner)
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
