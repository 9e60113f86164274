//! The start of a run that has a journal: claim it, and then open it or take it up.

use std::sync::Arc;

use depute_actors::budget::Backing;
use depute_actors::node::Pausing;
use depute_actors::state::{Clock, Fact, FactSink, Record, Recorder, RunSpec, TreeState, Work, check_nesting};
use depute_messages::store::{Claim, Lease, Query};
use depute_messages::{Attachment, Blob, Budget, Refusal, RunId, SessionId};

use super::attach::attach;
use super::{Launch, Origin, Plan, Resources, begin, take_labels};
use crate::api::Run;
use crate::durable::{
    Claimed, History, Journal, Replay, StoredAccount, Summary, Writer, inbox, keep_inbox, resume_facts,
};
use crate::error::StartError;
use crate::tree::{check_context, check_posture};

pub(super) async fn start(mut launch: Launch, journal: Journal) -> Result<Run, StartError> {
    let plan = plan_afresh(&mut launch, &journal).await?;
    let id = if let Origin::Resume(id) = launch.origin { id } else { launch.options.id.unwrap_or_else(RunId::random) };
    if let Err(error) = launch.live().has_room() {
        // Attaching does not count toward `max_runs`.
        let exists = launch.options.id.is_some() && journal.state(id).await?.0.is_some();
        return if exists { Ok(attach(launch, journal, id, plan)) } else { Err(error) };
    }
    // A run that is refused after its claim leaves an empty entry in the store, which no retry reuses unless the id is the host's.
    if plan.is_some() && launch.options.id.is_none() {
        launch.options.place = Some(launch.live().reserve()?);
    }
    match journal.claim(id, plan.is_some()).await? {
        Ok(claimed) => {
            let replay = Replay::new(id, launch.options.data.clone());
            take_up(launch, &journal, claimed, plan, replay).await
        }
        Err(Claim::Missing) => Err(StartError::NoSuchRun(id)),
        Err(Claim::Owned) if plan.is_none() => Err(StartError::InProgress(id)),
        Err(_) => Ok(attach(launch, journal, id, plan)),
    }
}

/// The plan of the run if it turns out to be new. A resume has none.
async fn plan_afresh(launch: &mut Launch, journal: &Journal) -> Result<Option<Plan>, StartError> {
    let plan = match &launch.origin {
        Origin::Resume(_) => return Ok(None),
        Origin::New(posture, work) => Plan::new(launch, posture.as_deref(), work.clone())?,
        &Origin::Continue(earlier, ref message) => {
            let (message, state) =
                (message.clone(), journal.state(earlier).await?.0.ok_or(StartError::NoSuchRun(earlier))?);
            let mut plan = Plan::continuation(launch, &state, message)?;
            // It has the earlier run's history, so whoever deletes by a label must find it too.
            for (key, value) in
                journal.runs(Query::default().run(earlier)).await?.into_iter().flat_map(|run| run.labels)
            {
                launch.options.labels.entry(key).or_insert(value);
            }
            if let Work::Session(opening) = &plan.work {
                plan.history = History::of(&state, opening).filter(|_| journal.0.keeps_blobs());
            }
            let in_records = state.sessions[0].progress().handles.iter().filter_map(|(_, text)| text);
            launch.options.texts.extend(in_records.map(Blob::new));
            plan
        }
    };
    check_storable(launch, &plan)?;
    if let Some(account) = &launch.options.stored_account {
        journal.balance(account).await?;
    }
    Ok(Some(plan))
}

fn check_storable(launch: &Launch, plan: &Plan) -> Result<(), Refusal> {
    check_nesting("the note", &launch.options.note)?;
    launch.options.shape.iter().try_for_each(|shape| check_nesting("the schema of the answer", shape.schema()))?;
    if let Work::Host(delegations) = &plan.work {
        delegations.iter().try_for_each(check_context)?;
    }
    plan.resolved.route.iter().try_for_each(|route| check_posture(&route.posture))
}

/// Starts the run, and returns once the store has that.
pub(super) async fn take_up(
    mut launch: Launch,
    journal: &Journal,
    claimed: Claimed,
    plan: Option<Plan>,
    mut replay: Replay,
) -> Result<Run, StartError> {
    let Claimed { guard, lease, stored, state } = claimed;
    let (root, before) = state.as_ref().map_or_else(|| (SessionId::random(), 0), |it| (it.sessions[0].id, it.clock));
    let (clock, is_resumed) = (Clock::after(before), state.is_some());
    let writer = Writer::new(journal.0.clone(), lease, root, clock);
    let started = async {
        let (plan, facts, state) = match state {
            Some(mut state) => {
                if matches!(launch.origin, Origin::New(..) | Origin::Continue(..)) {
                    replay.catch_up(journal, &launch.options.events).await?;
                }
                let news = take_in_news(&launch, journal, &writer, &mut state).await?;
                writer.append(news);
                (
                    Plan::resumed(&mut launch, &state)?,
                    resume_facts(&state, std::mem::take(&mut launch.options.settlements))?,
                    state,
                )
            }
            None => {
                let mut plan = plan.ok_or(StartError::NoSuchRun(lease.run))?;
                let state = open(&mut launch, &mut plan, lease, root, &writer);
                (plan, Vec::new(), state)
            }
        };
        writer.label(take_labels(&mut launch.options, journal));
        let (mut backing, mut account) = (None, None);
        if let Some(name) = launch.options.stored_account.take() {
            let (balance, spent) = (journal.balance(&name).await?, is_resumed.then(|| state.sessions[0].total()));
            backing = Some(Backing(
                Box::new(account.insert(StoredAccount::new(name, writer.clone(), spent)).clone()),
                balance,
            ));
        }
        let (settings, has_inbox) = (&launch.runtime.0.settings, journal.0.keeps_inbox());
        let pausing = Pausing {
            kinds: launch.pause_on().to_vec(),
            expiry: settings.item_expiry,
            has_inbox,
            ..Pausing::default()
        };
        let recorder =
            Recorder::new(state, clock, Some(writer.clone() as Arc<dyn FactSink>), launch.options.observer.take());
        facts.into_iter().try_for_each(|(session, fact)| recorder.lock().try_record(session, fact).map(drop))?;
        Ok((
            begin(launch, plan, recorder, Resources { account: backing, is_resumed, pausing, ..Resources::default() })?,
            account,
        ))
    };
    match started.await {
        Ok((run, account)) => {
            let (handle, receipt) = (run.handle(), writer.receipt());
            writer.clone().start(guard, stored, account, move |cause| handle.stop(cause));
            if let Some(root) = run.root().ok().filter(|_| journal.0.keeps_inbox()) {
                keep_inbox(&root, writer.clone(), is_resumed);
            }
            let (Err(_), Some(error)) = (receipt.await, writer.failure()) else { return Ok(run) };
            run.await;
            Err(error.clone().into())
        }
        // Nothing of the writer's has been stored, so the run is as it was.
        Err(error) => {
            guard.release().await;
            Err(error)
        }
    }
}

/// Applies what has come for a run while it had no owner: answers, expiries, messages and new limits. Returns the records.
async fn take_in_news(
    launch: &Launch,
    journal: &Journal,
    writer: &Writer,
    state: &mut TreeState,
) -> Result<Vec<String>, StartError> {
    for item in state.inbox.open().filter(|item| item.has_expired()).collect::<Vec<_>>() {
        inbox::expire(&*journal.0, item).await?;
    }
    let mut records = Vec::new();
    let mut record = |state: &mut TreeState, (session, fact)| {
        let record = Record::new(state.clock, session, fact);
        records.push(record.to_json());
        state.apply(record).map(drop)
    };
    for mut mail in inbox::mail(&*journal.0, state.run).await? {
        let attachments = mail.take_attachments();
        let Some((session, fact)) = state.fact_for(mail) else { continue };
        for blob in attachments.iter().filter(|_| matches!(fact, Fact::Sent(_))).map(Attachment::blob) {
            let text = (!writer.put(&blob)).then_some(blob.text);
            record(state, (session, Fact::Kept { handle: blob.handle, text }))?;
        }
        record(state, (session, fact))?;
    }
    let most = state.spec.posture.as_ref().and_then(|root| state.postures.get(root)).map(|root| root.max_budget);
    let mut limits = launch.options.raise.or(state.spec.limits);
    if launch.options.raise.or(limits.within(most.unwrap_or_default())) != limits.within(most.unwrap_or_default()) {
        return Err(StartError::BadSetting("a run cannot be given more than the `max_budget` of its root".to_owned()));
    }
    limits.turns = state.spec.limits.turns;
    if launch.options.raise != Budget::new() {
        let root = state.sessions[0].id;
        record(state, (root, Fact::Limits(limits)))?;
    }
    Ok(records)
}

/// Gives the journal a new run's first record, and returns the state that follows from it.
fn open(launch: &mut Launch, plan: &mut Plan, lease: Lease, root: SessionId, writer: &Writer) -> TreeState {
    let mut spec = RunSpec {
        held: plan.resolved.authority.held.clone(),
        depth_cap: plan.resolver.depth_cap,
        max_turns: plan.max_turns,
        schema: launch.options.shape.as_ref().map(|shape| (**shape.schema()).clone()),
        account: launch.options.stored_account.clone(),
        note: launch.options.note.take(),
        ..plan.take_spec()
    };
    let facts = match plan.history.take() {
        Some(history) => history.open(&mut spec, writer),
        None => vec![Fact::Opened(Box::new(spec.clone()))],
    };
    writer.append(facts.into_iter().map(|fact| Record::new(0, root, fact).to_json()).collect());
    let state = TreeState::new(lease.run, root, 0, spec);
    let (posture, task) = (state.spec.posture.clone().unwrap_or_default(), state.sessions[0].task.clone());
    writer.summarise(Summary { posture, task, ..Summary::default() }.to_json());
    state
}
