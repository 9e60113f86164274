//! A handle on a run that exists, in place of a second start.

use std::time::Duration;

use depute_messages::store::{Claim, Query, RunState};
use depute_messages::{Caller, Name, Report, RunId, SessionId, Stop};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tracing::Instrument;

use super::durable::take_up;
use super::{Launch, Plan};
use crate::api::run::lost;
use crate::api::{Run, RunHandle};
use crate::durable::{Journal, Replay};
use crate::error::StartError;

/// How often an attached handle looks at the run.
const POLL: Duration = Duration::from_millis(250);

/// A handle on a run that has ended, or that somebody else owns. The `plan` serves if that owner never stores it.
pub(super) fn attach(launch: Launch, journal: Journal, id: RunId, plan: Option<Plan>) -> Run {
    let caller = Caller::root(id, SessionId::random(), Name::default(), launch.options.data.clone());
    let (handle, (mut tell, report)) = (RunHandle::new(&caller), oneshot::channel());
    let (span, own) = (tracing::Span::current(), caller.clone());
    tokio::spawn(async move {
        let report = tokio::select! {
            report = follow(launch, &journal, &caller, plan).instrument(span) => report,
            () = tell.closed() => {
                // The `Run` was dropped, perhaps before a cancel that came just ahead of that was passed on.
                if caller.stop_cause() == Some(Stop::Cancelled) {
                    let _ = journal.cancel(id).await;
                }
                return;
            }
        };
        let _ = tell.send(report.unwrap_or_else(|error| {
            let mut report = lost(&caller, format!("cannot follow the run: {error}"));
            report.resumable = true;
            report
        }));
    });
    Run::new(handle, own, report)
}

/// Waits for the run's report. If it loses its owner, this becomes the next.
async fn follow(launch: Launch, journal: &Journal, caller: &Caller, plan: Option<Plan>) -> Result<Report, StartError> {
    let id = caller.run();
    let mut replay = Replay::new(id, launch.options.data.clone());
    let mut run = loop {
        if caller.is_stopping() && !caller.is_set_aside() {
            journal.cancel(id).await?;
        }
        // A run that its owner has left waiting is not to be resumed for nothing.
        let waits = journal.0.keeps_inbox()
            && !journal.runs(Query::default().run(id).state(RunState::Waiting)).await?.is_empty();
        let claimed = if waits { Err(Claim::Finished) } else { journal.claim(id, false).await? };
        replay.catch_up(journal, &launch.options.events).await?;
        match claimed {
            Ok(claimed) => match launch.runtime.0.live.has_room() {
                Ok(()) => break TakenOver(take_up(launch, journal, claimed, plan, replay).await?, caller),
                Err(StartError::Overloaded { .. }) => claimed.guard.release().await,
                Err(error) => return Err(error),
            },
            // A handle that is suspended leaves the run to its owner, with the report so far.
            Err(Claim::Owned) if !caller.is_set_aside() => {}
            Err(_) => {
                return Ok(journal.state(id).await?.0.ok_or(StartError::NoSuchRun(id))?.report(launch.options.data));
            }
        }
        sleep(POLL).await;
    };
    loop {
        if let Ok(report) = timeout(POLL, &mut run.0).await {
            return Ok(report);
        }
        run.pass_on_stop();
    }
}

/// A run that an attached handle has taken over, and the caller on which that handle marks its stops.
struct TakenOver<'a>(Run, &'a Caller);

impl TakenOver<'_> {
    fn pass_on_stop(&self) {
        self.1.stop_cause().into_iter().for_each(|cause| self.0.stop(cause));
    }
}

impl Drop for TakenOver<'_> {
    /// To drop the `Run` cancels it, so a suspend that came just before must reach it first.
    fn drop(&mut self) {
        self.pass_on_stop();
    }
}
