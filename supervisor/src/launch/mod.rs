//! From a run's options to its root node: check all that can be checked, and only then start.

mod attach;
mod check_models;
mod durable;
mod job;
mod resume;
mod take_over;

use std::sync::Arc;

use depute_actors::RunShared;
use depute_actors::budget::{Backing, Payer, Treasury};
use depute_actors::journal::{Scribe, Work};
use depute_actors::telemetry::Trace;
use depute_messages::chat::Message;
use depute_messages::{Budget, Caller, CapabilitySet, RunId, SessionId};
use parking_lot::Mutex;

pub use self::resume::Settlement;
use crate::gateway::Entrant;
use crate::journal::Replay;
use crate::models::Models;
use crate::node::{self, Exit, RunContext, Start};
use crate::remote::Job;
use crate::run_builder::Origin;
use crate::seat::{Seat, Seating};
use crate::{Run, RunBuilder, StartError};

/// A run that has passed its checks.
struct Plan {
    seating: Arc<Seating>,
    seat: Arc<Seat>,
    models: Arc<Models>,
    limits: Budget,
    max_turns: Option<u32>,
    work: Work,
    withheld: CapabilitySet,
}

/// What a run has besides its plan.
#[derive(Default)]
struct Means {
    account: Option<Backing>,
    journal: Option<Arc<dyn Scribe>>,
    replay: Option<Replay>,
    job: Option<Job>,
}

impl RunBuilder {
    pub(crate) async fn launch(mut self) -> Result<Run, StartError> {
        if let Some(journal) = self.runtime.0.journal.clone() {
            return Box::pin(self.launch_durably(journal)).await;
        }
        let (Origin::New(posture, work), None) = (&mut self.origin, &self.stored_account) else {
            return Err(StartError::NoJournal);
        };
        let (posture, work) = (posture.take(), std::mem::replace(work, Work::Open));
        let seating = self.runtime.0.seating.read().clone();
        let plan = self.plan(seating, posture.as_deref(), self.capabilities.clone(), work, Entrant::New)?;
        let id = self.id.unwrap_or_else(RunId::random);
        self.begin(id, SessionId::random(), plan, Means::default())
    }

    fn plan(
        &self,
        seating: Arc<Seating>,
        posture: Option<&str>,
        held: Option<CapabilitySet>,
        work: Work,
        entrant: Entrant,
    ) -> Result<Plan, StartError> {
        let runtime = &self.runtime.0;
        let mut seat = seating.root(posture, held, entrant)?;
        if let Some(shape) = &self.shape {
            seat = seating.shaped(&seat, shape);
        }
        if matches!(&work, Work::Session(opening) if matches!(opening.last(), Some(Message::User(task)) if task.trim().is_empty()))
        {
            return Err(StartError::EmptyTask);
        }
        let models = self.models()?;
        let limits = runtime.settings.run_limits(self.budget, seat.route.as_ref().map(|route| &route.posture));
        let (max_turns, withheld) = (self.budget.turns, CapabilitySet::new());
        let plan = Plan { seating, seat, models, limits, max_turns, work, withheld };
        self.check_models(&plan, entrant == Entrant::New)?;
        Ok(plan)
    }

    fn models(&self) -> Result<Arc<Models>, StartError> {
        let runtime = &self.runtime.0;
        let models =
            if self.models.is_empty() { runtime.models.clone() } else { self.models.clone().over(&runtime.choices) };
        models.ok_or(StartError::NoModel)
    }

    fn begin(self, id: RunId, root: SessionId, plan: Plan, means: Means) -> Result<Run, StartError> {
        let Plan { seating, seat, models, limits, max_turns, work, withheld } = plan;
        let Means { account, journal, replay, job } = means;
        let runtime = &self.runtime.0;
        let settings = &runtime.settings;
        let cache = settings.cache.as_ref().map(|cache| cache.scope(self.cache_scope, !self.data.is_empty()));
        let posture = matches!(work, Work::Session(_)).then(|| seat.brief.preamble.posture.clone());
        let caller = match job.as_ref().and_then(|job| job.lineage.split_first()) {
            Some(((top, posture), below)) => {
                Caller::root(id, *top, posture.clone(), self.data).descendant(below.to_vec())
            }
            None => Caller::root(id, root, posture.unwrap_or_default(), self.data),
        };
        let (handle, delivery, report) = runtime.live.admit(caller.clone())?;

        let account = account.or_else(|| self.account.map(Backing::local));
        let spent = replay.as_ref().map(|replay| replay.root().total()).unwrap_or_default();
        let treasury =
            Treasury::open(&limits, settings.share, &spent, account).map_err(|_| StartError::ShuttingDown)?;
        let recorded = replay.iter().flat_map(|replay| &replay.postures).map(|posture| posture.name.clone());
        let run = Arc::new(RunContext {
            shared: Arc::new(RunShared { services: runtime.services.clone(), treasury, events: self.events, journal }),
            runtime: settings.clone(),
            seating,
            models,
            cache,
            limits,
            max_turns,
            shape: self.shape,
            faults: self.faults,
            recorded_postures: Mutex::new(recorded.collect()),
            records: Mutex::new(replay.as_ref().map(Replay::records).unwrap_or_default()),
            replay: replay.map(Box::new),
            job: job.map(Box::new),
            withheld,
        });
        if let Some(route) = &seat.route {
            run.record_posture(root, route)?;
        }
        let (past, exit) = (run.replay.as_ref().map(|_| 0), Exit::Host(delivery));
        let trace = Trace::root(&caller, past.is_some(), settings.trace_content);
        let start = Start {
            caller,
            seat,
            run,
            payer: Payer::ROOT,
            limits,
            origin: None,
            work,
            past,
            keepsake: None,
            exit,
            trace,
        };
        node::spawn_root(start).then(|| Run::new(handle, report)).ok_or(StartError::ShuttingDown)
    }
}
