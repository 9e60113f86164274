//! `depute cancel` and `depute prune`.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::state_text;
use crate::bill::count;
use crate::exit::{Exit, SetupError};
use crate::flags::{CancelFlags, PruneFlags};
use crate::print;

/// Longer than an owner takes to hear of a cancel and let its writes finish, and than a dead one's lease.
const PATIENCE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(100);

/// Returns once the run has ended, so that a script can rely on its having stopped.
pub(crate) async fn cancel(flags: CancelFlags) -> Result<Exit, SetupError> {
    let opened = flags.source.open(None).await?;
    let stored = opened.find(flags.which.run.as_ref()).await?;
    let (id, deadline) = (stored.summary.id, Instant::now() + PATIENCE);
    if !stored.report.resumable {
        print::note(format_args!("run {id} had already ended: {}", state_text(&stored.summary)));
        return Ok(Exit::Success);
    }
    // Each time anew, since an owner may die before it has acted.
    while opened.journal.cancel(id).await? {
        if Instant::now() > deadline {
            print::error(format_args!(
                "the process that has run {id} does not answer; the cancel stands until it does"
            ));
            return Ok(Exit::Error);
        }
        sleep(POLL).await;
    }
    let ending = opened.read(id).await?.map(|stored| state_text(&stored.summary));
    print::note(format_args!("run {id} has ended: {}", ending.as_deref().unwrap_or("pruned")));
    Ok(Exit::Success)
}

pub(crate) async fn prune(flags: PruneFlags) -> Result<Exit, SetupError> {
    let deleted = match flags.source.location()?.is_unused() {
        true => 0,
        false => flags.source.open(None).await?.journal.prune(flags.older_than).await?,
    };
    Ok(Exit::after(print::page(format_args!("deleted {}\n", count(deleted, "run")))))
}
