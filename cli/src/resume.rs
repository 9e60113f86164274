//! `depute resume`: takes up a run where it stopped, with the settings that it started with.

use std::collections::HashSet;
use std::time::Duration;

use depute::journal::{Query, RunState, Settlement, StoredRun};
use depute::{Budget, RunId, StartError};
use tokio::time::{Instant, sleep};

use crate::exit::{Exit, SetupError};
use crate::flags::{ResumeFlags, Settings};
use crate::journal::{Location, OpenJournal, StoredSetup};
use crate::servers::Servers;
use crate::{drive, print, setup};

/// A little more than the default lease in PostgreSQL.
const LAPSE: Duration = Duration::from_secs(16);
const POLL: Duration = Duration::from_millis(100);

pub(crate) async fn resume(flags: ResumeFlags, servers: &Servers) -> Result<Exit, SetupError> {
    let opened = flags.source.open(flags.lease).await?;
    let mut stored = opened.find(flags.which.run.as_ref()).await?;
    let id = stored.summary.id;
    if stored.summary.state == RunState::Running {
        outwait_owner(&opened, id, flags.lease.map_or(LAPSE, |lease| LAPSE.max(lease + POLL))).await?;
        stored = opened.read(id).await?.ok_or(StartError::NoSuchRun(id))?;
    }
    let settlements = settlements(&flags, &stored)?;
    if !stored.report.resumable {
        return drive::print_stored_report(&stored.report, &flags.output, &opened);
    }

    let mut given = Settings { base_url: flags.base_url, config: flags.source.config, ..Settings::default() };
    (given.nats.url, given.patience, given.drain) = (flags.nats, flags.patience, flags.drain);
    let run_setup = StoredSetup::under(&stored, &given)?;
    let runtime = setup::stored_runtime(&run_setup, &opened, servers).await?;
    for write in stored.interrupted.iter().filter(|write| settlements.iter().all(|(key, _)| *key != write.key)) {
        print::warning(print::one_line(&format!("the model is told to check this write, which was cut off: {write}")));
    }
    let mut totals = Budget::new();
    (totals.tokens, totals.cost) = (flags.max_tokens.map(Into::into), flags.max_cost);
    (totals.delegations, totals.timeout) = (flags.max_delegations, flags.timeout);
    totals.tool_calls = flags.max_tool_calls;
    let request = runtime.resume(id).raise(totals);
    let request = settlements.into_iter().fold(request, |request, (key, how)| request.settle(key, how));
    // It has every transcript whole, and the run may go on for hours.
    drop(stored);
    drive::drive(request, drive::Ownership::Owning, run_setup.config.drain(), flags.output, Some(&opened)).await
}

/// In PostgreSQL a dead owner looks alive until its lease lapses. SQLite knows at once.
async fn outwait_owner(opened: &OpenJournal, id: RunId, patience: Duration) -> Result<(), SetupError> {
    let mut deadline = Instant::now();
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

fn settlements(flags: &ResumeFlags, stored: &StoredRun) -> Result<Vec<(String, Settlement)>, SetupError> {
    let happened = flags.happened.iter().map(|(key, result)| (key.clone(), Settlement::Happened(result.clone())));
    let all: Vec<_> = happened.chain(flags.rerun.iter().map(|key| (key.clone(), Settlement::Run))).collect();
    let mut open: HashSet<_> = stored.interrupted.iter().map(|write| &write.key).collect();
    match all.iter().find(|(key, _)| !open.remove(key)) {
        Some((key, _)) => Err(SetupError::Journal(format!(
            "`{key}` is named twice, or is no interrupted write of run {}; `depute show` gives their keys",
            stored.summary.id
        ))),
        None => Ok(all),
    }
}
