//! The start of a run that has a journal: claim it, and then open it or take it up.

use depute_actors::budget::{Backing, StoredAccount};
use depute_actors::journal::{Charter, Fact, Scribe, Work, Writer, check_nesting};
use depute_messages::store::Claim;
use depute_messages::{Name, Refusal, RunId, SessionId};

use super::{Means, Plan};
use crate::gateway::Entrant;
use crate::journal::{Claimed, Summary, check_context, check_posture, headline};
use crate::run_builder::Origin;
use crate::{Journal, Run, RunBuilder, StartError};

impl RunBuilder {
    pub(super) async fn launch_durably(mut self, journal: Journal) -> Result<Run, StartError> {
        let plan = self.plan_afresh(&journal).await?;
        let id = if let Origin::Resume(id) = self.origin { id } else { self.id.unwrap_or_else(RunId::random) };
        if let Err(error) = self.runtime.0.live.has_room() {
            // To attach takes no place.
            return match self.id.is_some() && journal.replay(id).await?.0.is_some() {
                true => Ok(self.attach(journal, id, plan)),
                false => Err(error),
            };
        }
        match journal.claim(id, plan.is_some()).await? {
            Ok(claimed) => self.take_up(&journal, claimed, plan).await,
            Err(Claim::Missing) => Err(StartError::NoSuchRun(id)),
            Err(Claim::Owned) if plan.is_none() => Err(StartError::InProgress(id)),
            Err(_) => Ok(self.attach(journal, id, plan)),
        }
    }

    /// The plan of the run if it turns out to be new. A resume has none.
    async fn plan_afresh(&mut self, journal: &Journal) -> Result<Option<Plan>, StartError> {
        let plan = match &self.origin {
            Origin::Resume(_) => return Ok(None),
            Origin::New(posture, work) => {
                let seating = self.runtime.0.seating.read().clone();
                self.plan(seating, posture.as_deref(), self.capabilities.clone(), work.clone(), Entrant::New)?
            }
            &Origin::Continue(earlier, ref message) => {
                let replay = journal.replay(earlier).await?.0.ok_or(StartError::NoSuchRun(earlier))?;
                self.plan_continuation(earlier, &replay, message.clone())?
            }
        };
        self.check_storable(&plan)?;
        if let Some(account) = &self.stored_account {
            journal.balance(account).await?;
        }
        Ok(Some(plan))
    }

    fn check_storable(&self, plan: &Plan) -> Result<(), Refusal> {
        check_nesting("the note", &self.note)?;
        self.shape.iter().try_for_each(|shape| check_nesting("the schema of the answer", shape.schema()))?;
        if let Work::Host(delegations) = &plan.work {
            delegations.iter().try_for_each(check_context)?;
        }
        plan.seat.route.iter().try_for_each(|route| check_posture(&route.posture))
    }

    /// Starts the run, and returns once the store has that.
    pub(super) async fn take_up(
        mut self,
        journal: &Journal,
        claimed: Claimed,
        plan: Option<Plan>,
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
                let stored = account.insert(StoredAccount::new(name, writer.clone(), spent));
                backing = Some(Backing::stored(stored.clone(), balance));
            }
            let means = Means { account: backing, journal: Some(writer.clone()), replay, job: None };
            Ok((self.begin(lease.run, root, plan, means)?, account))
        };
        match started.await {
            Ok((run, account)) => {
                let (handle, receipt) = (run.handle(), writer.receipt());
                writer.clone().start(tenure, stored, account, move |cause| handle.stop(cause));
                let (Err(_), Some(error)) = (receipt.await, writer.failure()) else { return Ok(run) };
                run.await;
                Err(error.clone().into())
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
}
