//! The start of a map: check its options, claim it, compare its input with what it had, and start its driver.

use std::collections::VecDeque;
use std::sync::Arc;

use depute_actors::budget::{Account, Backer};
use depute_actors::state::{Clock, check_nesting};
use depute_messages::inbox::{Decision, ItemKind, Mail};
use depute_messages::output::Status;
use depute_messages::store::Claim;
use depute_messages::{Caller, Name, RunId, SessionId};
use futures_util::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, mpsc, oneshot, watch};

use super::budget::MapBudget;
use super::driver::{Driver, Shortage};
use super::feed::{Fed, Past};
use super::handle::{Order, Shared};
use super::item::{Items, refuse_unused};
use super::reduce::Reduce;
use super::{Map, MapBuilder, MapHandle};
use crate::api::launch::{Launch, take_labels};
use crate::durable::map::{self, Line, MapSpec, MapState};
use crate::durable::{Claimed, Journal, StoredAccount, Writer, inbox};
use crate::error::StartError;

pub(super) async fn start(builder: MapBuilder) -> Result<Map, StartError> {
    let MapBuilder { run, items, total, concurrency, retries_failed, reduce, fault } = builder;
    let mut launch = run.launch;
    fault.map_or_else(|| refuse_unused(&launch.options), Err)?;
    launch.check_without_work()?;
    check_nesting("the note", &launch.options.note)?;
    let (runtime, journal) = (launch.runtime.clone(), launch.runtime.0.journal.clone());
    let window = concurrency.unwrap_or(runtime.0.services.permits.total.saturating_mul(2)).min(Semaphore::MAX_PERMITS);
    if window == 0 {
        return Err(StartError::BadSetting("the map's concurrency is 0, so no item could ever run".to_owned()));
    }
    if journal.is_none() && launch.options.stored_account.is_some() {
        return Err(StartError::NoJournal);
    }
    let (id, place) = (launch.options.id.unwrap_or_else(RunId::random), runtime.0.live.reserve()?);
    let (owned, earlier) = match &journal {
        Some(journal) => {
            let Claimed { guard, lease, stored, state } = claim(journal, id).await?;
            (Some((journal.clone(), guard, lease, stored)), state)
        }
        None => (None, None),
    };

    let prepared = async {
        let spec = spec(&mut launch, earlier.as_ref().map(|state| &state.spec))?;
        let mut given_up = None;
        if let (Some(journal), Some(state)) = (&journal, earlier.as_ref().filter(|it| it.spec.limits == spec.limits)) {
            given_up = denied_pause(journal, id, state).await?;
        }
        if let (Some(journal), Some(account)) = (&journal, &spec.account) {
            journal.balance(account).await?;
        }
        Ok::<_, StartError>((spec, given_up))
    };
    let prepared = prepared.await;
    let stored = owned.as_ref().map(|(journal, .., stored)| (journal.0.clone(), id, *stored));
    let past = Arc::new(
        stored.zip(earlier.as_ref()).map(|(it, state)| Past::new(it, state, retries_failed)).unwrap_or_default(),
    );
    let (mut feed, mut fed) = (past.clone().feed(items), VecDeque::new());
    let verified = async {
        let prepared = prepared?;
        if earlier.as_ref().is_some_and(|state| matches!(state.closed, Some((Status::Cancelled, _)))) {
            return Err(StartError::BadSetting(format!(
                "the map {id} was cancelled; to start it anew, give it another id"
            )));
        }
        // The items that are to run again are kept until all the input is known to be the same.
        while let Some(Fed::Item(attempt)) = feed.try_next().await? {
            fed.push_back(attempt);
        }
        Ok(prepared)
    };
    let ((spec, given_up), owned) = match (verified.await, owned) {
        (Ok(prepared), owned) => (prepared, owned),
        (Err(error), owned) => {
            if let Some((journal, guard, lease, stored)) = owned {
                map::give_back(&journal, Claimed { guard, lease, stored, state: earlier }).await;
            }
            return Err(error);
        }
    };

    let is_resumed = earlier.is_some();
    let state = earlier.unwrap_or_else(|| MapState::new(spec.clone()));
    let (spent, clock) = (state.usage(id), Clock::after(state.clock));
    let resumed = state.open.iter().filter(|(_, open)| !open.records.is_empty()).map(|(&index, _)| index).collect();
    let earlier_pause = state.pause.as_ref().map(|item| item.id);
    let host = Caller::root(id, spec.root, Name::default(), launch.options.data.clone());
    let (_, delivery, report) = runtime.0.live.admit(&host, Some(place))?;

    let writer = owned.as_ref().map(|(journal, _, lease, _)| Writer::new(journal.0.clone(), *lease, spec.root, clock));
    let stored_account = spec
        .account
        .clone()
        .zip(writer.clone())
        .map(|(name, it)| StoredAccount::new(name, it, is_resumed.then_some(spent)));
    let own = Account::of_map(&spec.limits, &spent, writer.is_some());
    let account = stored_account.clone().map(|it| Box::new(it) as Box<dyn Backer>);
    let budget = MapBudget::new(own.clone(), account.or(launch.options.account.take().map(|it| Box::new(it) as _)));
    let shared = Arc::new(Shared {
        host: host.without_data(),
        state: Arc::new(Mutex::new(state)),
        writer: writer.as_ref().map(Arc::downgrade).unwrap_or_default(),
        budget: own,
        order: watch::Sender::new(Order::Work),
    });
    let deadline = spec.limits.timeout.map(|limit| u64::try_from(limit.as_millis()).unwrap_or(u64::MAX));
    launch.options.budget = spec.limits;
    shared.record(Line::Map(Box::new(spec)));
    shared.record(Line::Total(total));

    let mut pause_on = runtime.0.settings.pause_on.clone();
    if let (Some(writer), Some((journal, guard, _, stored))) = (&writer, owned) {
        pause_on.extend(journal.0.keeps_inbox().then_some(ItemKind::Budget));
        writer.label(take_labels(&mut launch.options, &journal));
        writer.summarise({
            let state = shared.state.lock();
            state.summary(&state.report(&host)).to_json()
        });
        let stopping = shared.clone();
        writer.clone().start(guard, stored, stored_account, move |cause| stopping.stop(cause));
    }
    pause_on.retain(|&kind| Some(kind) != given_up);

    let ((results, unread), (is_reading, reader)) = (mpsc::unbounded_channel(), oneshot::channel());
    let items = Items { runtime, options: launch.options, shared: shared.clone(), writer, budget, pause_on };
    let driver = Driver {
        items: Arc::new(items),
        host,
        clock,
        deadline,
        window: Arc::new(Semaphore::new(window)),
        results,
        again: Some(past.results()),
        resumed,
        feed: Some(futures_util::stream::iter(fed.into_iter().map(Fed::Item).map(Ok)).chain(feed).boxed()),
        reduce: reduce.map(Reduce::new),
        retries_failed,
        shortage: given_up.map(Shortage::given_up),
        working: Default::default(),
        waiting: Default::default(),
        failure: None,
        forecast: Default::default(),
        undelivered: Vec::new(),
    };
    tokio::spawn(async move { delivery.deliver(driver.run(earlier_pause, reader).await) });
    Ok(Map { handle: MapHandle(shared), results: unread, is_reading: Some(is_reading), report })
}

async fn claim(journal: &Journal, id: RunId) -> Result<Claimed<MapState>, StartError> {
    let mut claimed = map::claim(journal, id, true).await?;
    if let Err(Claim::Finished) = claimed {
        if !journal.is_map(id).await? {
            return Err(StartError::BadSetting(format!("run {id} is no map; give the map another id")));
        }
        journal.0.reopen(id).await?;
        claimed = map::claim(journal, id, false).await?;
    }
    claimed.map_err(|_| StartError::InProgress(id))
}

/// What the host asks of the map now. What it leaves unset stays as it was.
fn spec(launch: &mut Launch, earlier: Option<&MapSpec>) -> Result<MapSpec, StartError> {
    let options = &mut launch.options;
    let (limits, account, note) = (options.budget, options.stored_account.take(), options.note.take());
    let Some(earlier) = earlier.cloned() else {
        return Ok(MapSpec { root: SessionId::random(), limits, account, note });
    };
    if (account.is_some() || options.account.is_some()) && account != earlier.account {
        return Err(StartError::BadSetting(
            "a map keeps the stored account that it began with, and can add none".to_owned(),
        ));
    }
    Ok(MapSpec {
        limits: limits.or(earlier.limits),
        note: if note.is_null() { earlier.note.clone() } else { note },
        ..earlier
    })
}

/// The kind of the item that the map paused for, if that was denied.
async fn denied_pause(journal: &Journal, id: RunId, state: &MapState) -> Result<Option<ItemKind>, StartError> {
    let Some(pause) = &state.pause else { return Ok(None) };
    if pause.has_expired() {
        inbox::expire(&*journal.0, pause).await?;
    }
    let is_denial = |mail: &Mail| matches!(mail, Mail::Answer(it, _) if it.item == pause.id && matches!(it.decision, Decision::Deny(_)));
    Ok(inbox::mail(&*journal.0, id).await?.iter().any(is_denial).then_some(pause.kind))
}
