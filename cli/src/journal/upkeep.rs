//! `depute cancel`, `depute delete` and `depute prune`.

use std::time::Duration;

use depute::journal::{Filter, Query};
use tokio::time::{Instant, sleep};

use super::state_text;
use crate::bill::count;
use crate::exit::{Exit, SetupError};
use crate::flags::{DeleteFlags, OneRunFlags, PruneFlags};
use crate::print;

/// Longer than an owner takes to hear of a cancel and let its writes finish, and than a dead one's lease.
const PATIENCE: Duration = Duration::from_secs(30);
const SHOWN_RUNS: usize = 10;
const POLL: Duration = Duration::from_millis(100);

/// Returns once the run has ended, so that a script can rely on its having stopped.
pub(crate) async fn cancel(flags: OneRunFlags) -> Result<Exit, SetupError> {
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

pub(crate) async fn delete(flags: DeleteFlags) -> Result<Exit, SetupError> {
    let opened = flags.source.open(None).await?;
    let filter = match &flags.run {
        Some(name) => Filter::from(Query::default().run(opened.id_of(name).await?)),
        None => flags.filter.into(),
    };
    let deleted = opened.journal.delete(opened.journal.find(filter.clone()).await?.iter().map(|run| run.id)).await?;
    let exit = say_deleted(deleted);
    let spared = opened.journal.find(filter).await?;
    for run in spared.iter().take(SHOWN_RUNS) {
        let cancel = opened.location.command(format_args!("cancel {}", run.id));
        print::error(format_args!(
            "run {} is in progress, and was not deleted; wait for it, or end it with: {cancel}",
            run.id
        ));
    }
    Ok(if spared.is_empty() { exit } else { Exit::Error })
}

pub(crate) async fn prune(flags: PruneFlags) -> Result<Exit, SetupError> {
    Ok(say_deleted(match flags.source.open_if_used().await? {
        Some(opened) => opened.journal.prune(flags.older_than).await?,
        None => 0,
    }))
}

fn say_deleted(runs: u64) -> Exit {
    Exit::after(print::page(format_args!("deleted {}\n", count(runs, "run"))))
}
