//! Waits for a run's dead owner to be seen as dead.

use std::time::Duration;

use depute::RunId;
use depute::journal::{Query, RunState};
use tokio::time::{Instant, sleep};

use super::{Location, OpenJournal};
use crate::exit::SetupError;
use crate::print;

/// A little more than the default lease in PostgreSQL.
const LAPSE: Duration = Duration::from_secs(16);
const POLL: Duration = Duration::from_millis(100);

/// In PostgreSQL a dead owner looks alive until its lease lapses. SQLite knows at once.
pub(crate) async fn outwait_owner(opened: &OpenJournal, id: RunId, lease: Option<Duration>) -> Result<(), SetupError> {
    let (mut deadline, patience) = (Instant::now(), lease.map_or(LAPSE, |lease| LAPSE.max(lease + POLL)));
    if let Location::Postgres(_) = opened.location {
        print::note(format_args!(
            "run {id} has an owner; waiting up to {} s for its lease to lapse",
            patience.as_secs()
        ));
        deadline += patience;
    }
    while !opened.journal.runs(Query::default().run(id).state(RunState::Running)).await?.is_empty() {
        if Instant::now() >= deadline {
            let cancel = opened.location.command(format_args!("cancel {id}"));
            return Err(SetupError::Journal(format!(
                "run {id} is in progress in another process; wait for it, or end it with: {cancel}"
            )));
        }
        sleep(POLL).await;
    }
    Ok(())
}
