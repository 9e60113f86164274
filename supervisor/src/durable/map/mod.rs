//! A map in a journal. It is one stored run, whose records are [`Line`]s.
//!
//! Each item runs as a small run of its own, in memory only while it is at work. Its records go into the map's lines
//! through an [`ItemStore`], so a resume takes up an item as it would any run. Nothing here holds more than the open
//! items and a byte for each other, and the lines are only ever read a page at a time.

mod item_store;
mod line;
mod state;

use std::pin::pin;
use std::sync::Arc;

use depute_actors::state::{Clock, Fact, Record, RunSpec, TreeState};
use depute_messages::output::Status;
use depute_messages::store::{Claim, InboxQuery, Store, StoreError};
use depute_messages::{Caller, HostData, Name, ResultHandle, RunId};
use futures_util::TryStreamExt;
use tokio::sync::oneshot;

pub(crate) use self::item_store::ItemStore;
pub use self::line::MapResult;
pub(crate) use self::line::{Ended, Line, MapSpec, REDUCE, is_first_line, lines, pages};
pub(crate) use self::state::{MapState, Mark, fold};
use super::journal::shutting_down;
use super::timeline::Timeline;
use super::{Claimed, Journal, RunSummary, StoredAccount, StoredRun, Writer};

/// Takes the map `run`, or says why not.
pub(crate) async fn claim(
    journal: &Journal,
    run: RunId,
    create: bool,
) -> Result<Result<Claimed<MapState>, Claim>, StoreError> {
    journal.claim_with(run, create, async move |journal| MapState::read(&journal.0, run).await).await
}

/// The map as a run with no sessions.
pub(super) async fn read(journal: &Journal, summary: RunSummary) -> Result<Option<StoredRun>, StoreError> {
    let (id, Some(state)) = (summary.id, MapState::read(&journal.0, summary.id).await?.0) else { return Ok(None) };
    let mut report = state.report(&caller(id, &state));
    if journal.0.keeps_inbox() {
        report.waiting = journal.inbox(InboxQuery::default().run(id)).await?;
    }
    let spec = RunSpec { limits: state.spec.limits, note: state.spec.note, ..RunSpec::default() };
    let empty = StoredRun::new(summary, TreeState::new(id, state.spec.root, 0, spec), Timeline::default());
    Ok(Some(StoredRun { report, ..empty }))
}

fn caller(run: RunId, state: &MapState) -> Caller {
    Caller::root(run, state.spec.root, Name::default(), HostData::default())
}

/// Ends the map if it has no owner, and returns whether it had yet to end.
pub(super) async fn cancel(journal: &Journal, run: RunId) -> Result<bool, StoreError> {
    match claim(journal, run, false).await? {
        Ok(claimed) => close(journal, claimed, (Status::Cancelled, "the map was cancelled".to_owned())).await,
        Err(claim) => Ok(claim == Claim::Owned),
    }
}

/// Leaves a map that could not start as it was, which may be finished.
pub(crate) async fn give_back(journal: &Journal, claimed: Claimed<MapState>) {
    match claimed.state.as_ref().and_then(|state| state.closed.clone()) {
        Some(ending) => drop(close(journal, claimed, ending).await),
        None => claimed.guard.release().await,
    }
}

async fn close(
    journal: &Journal,
    claimed: Claimed<MapState>,
    (status, why): (Status, String),
) -> Result<bool, StoreError> {
    let Claimed { guard, lease, stored, state: Some(mut state) } = claimed else { return Ok(false) };
    let writer = Writer::new(journal.0.clone(), lease, state.spec.root, Clock::after(state.clock));
    let closed = Line::Closed { status, why };
    let (last, (tell, released)) = (closed.to_json(), oneshot::channel());
    state.apply(closed);
    let report = state.report(&caller(lease.run, &state));
    writer.finish(Some(last), state.summary(&report), Box::new(|result| _ = tell.send(result)));
    let account = state.spec.account.map(|name| StoredAccount::new(name, writer.clone(), Some(report.usage)));
    writer.start(guard, stored, account, |_| {});
    released.await.unwrap_or_else(|_| Err(shutting_down())).map(|()| true)
}

/// The records of the latest attempt at one item.
pub(super) async fn records_of(store: &Arc<dyn Store>, run: RunId, wanted: u64) -> Result<Vec<Record>, StoreError> {
    let (mut lines, mut found) = (pin!(lines(store.clone(), run, u64::MAX, |_| true)), Vec::new());
    while let Some(line) = lines.try_next().await? {
        match line {
            Line::Taken { index, .. } if index == wanted => found.clear(),
            Line::Facts { index, records } if index == wanted => found.extend(records),
            _ => {}
        }
    }
    found.iter().map(|json| Record::parse(json.get())).collect()
}

/// Whether any item has held `handle`, and if so, its text unless that is in the store.
pub(super) async fn held(
    store: &Arc<dyn Store>,
    run: RunId,
    handle: ResultHandle,
) -> Result<Option<Option<Name>>, StoreError> {
    let name = handle.to_string();
    let mut lines = pin!(lines(store.clone(), run, u64::MAX, move |json| json.contains(&name)));
    while let Some(line) = lines.try_next().await? {
        for record in line.records()? {
            if let Fact::Kept { handle: kept, text } = record.fact
                && kept == handle
            {
                return Ok(Some(text));
            }
        }
    }
    Ok(None)
}
