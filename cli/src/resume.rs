//! `depute resume`: takes up a run where it stopped, with the settings that it started with.

use std::collections::HashSet;

use depute::journal::{RunState, Settlement, StoredRun};
use depute::{Budget, StartError};

use crate::exit::{Exit, SetupError};
use crate::flags::{ResumeFlags, Settings};
use crate::journal::{StoredSetup, outwait_owner};
use crate::servers::Servers;
use crate::{drive, map, outcome, print, setup};

pub(crate) async fn resume(flags: ResumeFlags, servers: &Servers) -> Result<Exit, SetupError> {
    let opened = flags.source.open(flags.lease).await?;
    let mut stored = opened.find(flags.which.run.as_ref()).await?;
    let id = stored.summary.id;
    if stored.summary.state == RunState::Running {
        outwait_owner(&opened, id, flags.lease).await?;
        stored = opened.read(id).await?.ok_or(StartError::NoSuchRun(id))?;
    }
    let settlements = settlements(&flags, &stored)?;
    let output = flags.output.for_stored(&stored);
    if !stored.report.resumable {
        return outcome::tell_again(&stored.report, &output, &opened).await;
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
    if let Some((job, folder)) = &run_setup.map {
        let plan =
            map::Plan { job, config: &run_setup.config, runtime: &runtime, journal: Some(&opened), flags: &output };
        return plan.resume(id, folder, totals).await;
    }
    let request = runtime.resume(id).raise(totals);
    let request = settlements.into_iter().fold(request, |request, (key, how)| request.settle(key, how));
    // It has every transcript whole, and the run may go on for hours.
    drop(stored);
    drive::drive(request, drive::Ownership::Owning, run_setup.config.drain(), output, Some(&opened)).await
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
