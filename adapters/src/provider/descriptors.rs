//! Keeps requests within the process's limit on open files, so that they wait for a descriptor and do not fail.

use std::error::Error;
use std::io;
use std::sync::LazyLock;
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};

/// If the descriptors have gone to something else, a request tries again after so long, so many times.
pub(super) const PAUSE: Duration = Duration::from_millis(200);
pub(super) const TRIES: u32 = 300;

static CONNECTIONS: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(most_connections()));

/// A quarter of the limit is left for tools, the journal and the host.
pub(super) fn most_connections() -> usize {
    (usize::try_from(limit()).unwrap_or(usize::MAX) / 4 * 3).clamp(1, Semaphore::MAX_PERMITS)
}

/// Waits until one more connection is within the limit.
pub(super) async fn take() -> Option<SemaphorePermit<'static>> {
    CONNECTIONS.acquire().await.ok()
}

/// Whether `error` comes of there being no descriptor left, in the process or in the system.
pub(super) fn ran_out(error: &(dyn Error + 'static)) -> bool {
    let mut causes = std::iter::successors(Some(error), |&error| error.source());
    causes.any(|cause| cause.downcast_ref::<io::Error>().is_some_and(is_exhaustion))
}

#[cfg(unix)]
fn limit() -> u64 {
    rustix::process::getrlimit(rustix::process::Resource::Nofile).current.unwrap_or(u64::MAX)
}

#[cfg(unix)]
fn is_exhaustion(error: &io::Error) -> bool {
    matches!(rustix::io::Errno::from_io_error(error), Some(rustix::io::Errno::MFILE | rustix::io::Errno::NFILE))
}

#[cfg(not(unix))]
fn limit() -> u64 {
    u64::MAX
}

#[cfg(not(unix))]
fn is_exhaustion(_: &io::Error) -> bool {
    false
}
