//! The start of a run that has a journal: a new one, a resumed one, a continued one, or one that
//! only attaches to a run that exists.

use std::sync::Arc;
use std::time::Duration;

use depute_actors::Bus;
use depute_actors::budget::{Backing, StoredAccount};
use depute_actors::history::Entry;
use depute_actors::journal::{Charter, Fact, Record, Scribe, Work, Writer};
use depute_actors::session::Shape;
use depute_messages::chat::{Message, ToolResult};
use depute_messages::output::{Output, Status};
use depute_messages::store::{Claim, StoreError};
use depute_messages::{Caller, CapabilitySet, Name, Refusal, Report, RunId, SessionId, Usage, WriteOutcome};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tracing::Instrument;

use super::{Means, Plan};
use crate::journal::{Claimed, Replay, Summary, headline};
use crate::run_builder::Origin;
use crate::{Journal, Run, RunBuilder, RunHandle, StartError};

/// How often an attached handle looks at the run.
const POLL: Duration = Duration::from_millis(250);

/// What became of a write that was interrupted, as the host has found out.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Settlement {
    /// It happened, and the model is to read this as its result.
    Happened(String),
    /// It did not happen, so it is to run.
    Run,
}

impl RunBuilder {
    pub(super) async fn launch_durably(mut self, journal: Journal, events: Bus) -> Result<Run, StartError> {
        let plan = self.plan_afresh(&journal).await?;
        let id = if let Origin::Resume(id) = self.origin { id } else { self.id.unwrap_or_else(RunId::random) };
        if let Err(error) = self.runtime.0.live.has_room() {
            // To attach takes no place.
            return match self.id.is_some() && journal.replay(id).await?.0.is_some() {
                true => Ok(self.attach(journal, id, events)),
                false => Err(error),
            };
        }
        match journal.claim(id, plan.is_some()).await? {
            Ok(claimed) => self.take_up(&journal, claimed, plan, events).await,
            Err(Claim::Missing) => Err(StartError::NoSuchRun(id)),
            Err(Claim::Owned) if plan.is_none() => Err(StartError::InProgress(id)),
            Err(_) => Ok(self.attach(journal, id, events)),
        }
    }

    /// The plan of the run if it turns out to be new. A resume has none.
    async fn plan_afresh(&mut self, journal: &Journal) -> Result<Option<Plan>, StartError> {
        let plan = match &self.origin {
            Origin::Resume(_) => return Ok(None),
            Origin::New(posture, work) => {
                let seating = self.runtime.0.seating.read().clone();
                self.plan(seating, posture.as_deref(), self.capabilities.clone(), work.clone())?
            }
            &Origin::Continue(earlier, ref message) => {
                let replay = journal.replay(earlier).await?.0.ok_or(StartError::NoSuchRun(earlier))?;
                if replay.root().ended.is_none() {
                    return Err(StartError::Unfinished(earlier));
                }
                if replay.charter.posture.is_none() {
                    return Err(Refusal::BadArguments(format!("run {earlier} has no root session to talk to")).into());
                }
                let mut opening = replay.root().log.clone().into_conversation();
                opening.push(Message::User(message.clone()));
                if self.account.is_none() && self.stored_account.is_none() {
                    self.stored_account.clone_from(&replay.charter.account);
                }
                if self.note.is_null() {
                    self.note = replay.charter.note.clone();
                }
                self.plan_after(&replay, Work::Session(opening))?
            }
        };
        if let Some(account) = &self.stored_account {
            journal.balance(account).await?;
        }
        Ok(Some(plan))
    }

    /// A plan with the postures that `replay` used, and the authority that it had and the host still gives.
    fn plan_after(&self, replay: &Replay, work: Work) -> Result<Plan, StartError> {
        let charter = &replay.charter;
        let seating = self.runtime.0.seating.read().clone();
        let seating = seating.keeping(&replay.postures, charter.depth_cap);
        let seating =
            seating.map_err(|error| Refusal::BadArguments(format!("a posture of the run no longer fits: {error}")))?;
        let everything = seating.catalog.everything();
        let now = self.capabilities.as_ref().map(|now| seating.catalog.expand(now));
        let is_given = |name: &&Name| everything.contains(name) && now.as_ref().is_none_or(|now| now.contains(name));
        let held: CapabilitySet = charter.held.iter().filter(is_given).cloned().collect();
        self.plan(seating, charter.posture.as_deref(), Some(held), work)
    }

    fn plan_resume(&mut self, replay: &Replay) -> Result<Plan, StartError> {
        let charter = &replay.charter;
        if let (None, Some(schema)) = (&self.shape, &charter.schema) {
            self.shape = Some(Shape::new(schema.clone(), None).map_err(StoreError::Unreadable)?);
        }
        self.stored_account.clone_from(&charter.account);
        let asked = self.budget;
        self.budget = charter.limits.within(asked);
        let plan = self.plan_after(replay, charter.work.clone())?;
        Ok(Plan { limits: self.budget, max_turns: charter.max_turns.into_iter().chain(asked.turns).min(), ..plan })
    }

    async fn take_up(
        mut self,
        journal: &Journal,
        claimed: Claimed,
        plan: Option<Plan>,
        events: Bus,
    ) -> Result<Run, StartError> {
        let Claimed { tenure, lease, stored, mut replay } = claimed;
        let (root, clock) =
            replay.as_ref().map_or_else(|| (SessionId::random(), 0), |it| (it.root().caller.session(), it.clock));
        let writer = Writer::new(journal.0.clone(), lease, root, clock);
        let started = async {
            let plan = match &mut replay {
                Some(replay) => {
                    self.plan_resume(replay).and_then(|plan| self.close_writes(replay, &writer).map(|()| plan))?
                }
                None => self.open(plan.ok_or(StartError::NoSuchRun(lease.run))?, root, &writer),
            };
            let (mut backing, mut account) = (None, None);
            if let Some(name) = self.stored_account.take() {
                let (balance, spent) = (journal.balance(&name).await?, replay.as_ref().map(|it| it.root().total()));
                let stored = account.insert(StoredAccount::new(name, writer.clone(), &spent.unwrap_or_default()));
                backing = Some(Backing::stored(stored.clone(), balance));
            }
            let means = Means { events, account: backing, journal: Some(writer.clone()), replay, job: None };
            Ok((self.begin(lease.run, root, plan, means)?, account))
        };
        match started.await {
            Ok((run, account)) => {
                let handle = run.handle();
                writer.start(tenure, stored, account, move |cause| handle.stop(cause));
                Ok(run)
            }
            // Nothing of the writer's has been stored, so the run is as it was.
            Err(error) => {
                tenure.release().await;
                Err(error)
            }
        }
    }

    fn open(&mut self, plan: Plan, root: SessionId, writer: &Writer) -> Plan {
        let posture = plan.seat.route.as_ref().map(|route| route.name.clone());
        let task = if let Work::Session(opening) = &plan.work { headline(opening) } else { Name::default() };
        writer
            .summarise(Summary { posture: posture.clone().unwrap_or_default(), task, ..Summary::default() }.to_json());
        let charter = Charter {
            posture,
            work: plan.work.clone(),
            held: plan.seat.authority.held.clone(),
            depth_cap: plan.seating.depth_cap,
            limits: plan.limits,
            max_turns: plan.max_turns,
            schema: self.shape.as_ref().map(|shape| (**shape.schema()).clone()),
            account: self.stored_account.clone(),
            note: self.note.take(),
        };
        writer.record(root, Fact::Opened(Box::new(charter)));
        plan
    }

    /// Gives each interrupted write its result, or lets it run, so that no session finds one half done.
    fn close_writes(&mut self, replay: &mut Replay, writer: &Arc<Writer>) -> Result<(), StartError> {
        let mut settlements = self.settlements.take().unwrap_or_default();
        let mut facts = vec![(replay.root().caller.session(), Fact::Resumed)];
        for (session, key, write) in replay.interrupted() {
            let settlement = (write.outcome == WriteOutcome::Unknown).then(|| settlements.remove(&write.key)).flatten();
            let (outcome, result) = match (settlement, write.outcome) {
                (Some(Settlement::Run), _) => (None, None),
                (Some(Settlement::Happened(result)), _) => (Some(WriteOutcome::Done), Some(ToolResult::ok(result))),
                (None, WriteOutcome::Done) => {
                    (Some(write.outcome), Some(ToolResult::ok("it succeeded, but its result was lost".to_owned())))
                }
                (None, outcome) => {
                    let why = "the call was interrupted; outcome unknown: it may have taken effect, so check before you repeat it";
                    (Some(outcome), Some(ToolResult::error(why)))
                }
            };
            facts.push((session, Fact::Wrote { key, outcome }));
            facts.extend(result.map(|result| (session, Fact::Step(Entry::Returned(key, result)))));
        }
        if let Some(key) = settlements.into_keys().next() {
            return Err(Refusal::BadArguments(format!("the run has no interrupted write `{key}` to settle")).into());
        }
        for (session, fact) in facts {
            writer.record(session, fact.clone());
            replay.apply(Record::new(replay.clock, session, fact))?;
        }
        Ok(())
    }

    /// A handle on a run that has ended, or that somebody else owns.
    fn attach(self, journal: Journal, id: RunId, events: Bus) -> Run {
        let caller = Caller::root(id, SessionId::random(), Name::default(), self.data.clone());
        let (handle, (mut tell, report)) = (RunHandle::new(caller.clone()), oneshot::channel());
        let span = tracing::Span::current();
        tokio::spawn(async move {
            let report = tokio::select! {
                report = self.follow(&journal, &caller, events).instrument(span) => report,
                () = tell.closed() => return,
            };
            let _ = tell.send(report.unwrap_or_else(|error| {
                let mut output = Output::empty(&caller, Default::default(), Status::Error);
                output.error = format!("cannot follow the run: {error}");
                let mut report = Report::new(&caller, output, Usage::default());
                report.resumable = true;
                report
            }));
        });
        Run::new(handle, report)
    }

    /// Waits for the run's report. If it loses its owner, this becomes the next.
    async fn follow(self, journal: &Journal, caller: &Caller, events: Bus) -> Result<Report, StartError> {
        let id = caller.run();
        let mut run = loop {
            if caller.is_stopping() && !caller.is_set_aside() {
                journal.cancel(id).await?;
            }
            match journal.claim(id, false).await? {
                Ok(claimed) => match self.runtime.0.live.has_room() {
                    Ok(()) => break self.take_up(journal, claimed, None, events).await?,
                    Err(StartError::Overloaded { .. }) => claimed.tenure.release().await,
                    Err(error) => return Err(error),
                },
                // A handle that is suspended leaves the run to its owner, with the report so far.
                Err(Claim::Owned) if !caller.is_set_aside() => {}
                Err(_) => return Ok(journal.replay(id).await?.0.ok_or(StartError::NoSuchRun(id))?.report(self.data)),
            }
            sleep(POLL).await;
        };
        loop {
            match (timeout(POLL, &mut run).await, caller.stop_cause()) {
                (Ok(report), _) => return Ok(report),
                (Err(_), Some(cause)) => run.handle().stop(cause),
                (Err(_), None) => {}
            }
        }
    }
}
