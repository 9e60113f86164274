//! One item of a map, as a run in which the host makes one delegation.

use std::sync::Arc;

use depute_actors::state::Work;
use depute_messages::inbox::{Item, ItemKind};
use depute_messages::output::{Output, Status};
use depute_messages::{Blob, Budget, Delegation, HostData, Refusal, Report, SessionId, Stop};

use super::budget::MapBudget;
use super::handle::{Order, Shared};
use crate::api::Runtime;
use crate::api::launch::{self, Launch, OfMap, Options, Origin};
use crate::durable::map::{Ended, ItemStore, Line, MapResult, REDUCE, fold};
use crate::durable::{Journal, Writer};
use crate::error::StartError;

/// What the runs of a map's items are made from.
pub(super) struct Items {
    pub(super) runtime: Runtime,
    pub(super) options: Options,
    pub(super) shared: Arc<Shared>,
    pub(super) writer: Option<Arc<Writer>>,
    pub(super) budget: MapBudget,
    pub(super) pause_on: Vec<ItemKind>,
}

#[allow(clippy::large_enum_variant, reason = "nearly each is new")]
pub(super) enum Start {
    /// With the texts that its task names.
    New(Delegation, Vec<Blob>),
    Invalid(String),
    /// From its records.
    Resume,
}

pub(super) enum Outcome {
    /// With whether it was the map's budget or the account that ended it.
    Ended(Box<MapResult>, bool),
    /// It is still open, and waits for these, if any.
    SetAside(Vec<Item>),
}

/// Refuses the options that neither a map nor its items would use. It names every field, so that a new option does
/// not compile until it has its place here.
pub(super) fn refuse_unused(options: &Options) -> Result<(), StartError> {
    #[rustfmt::skip]
    let Options {
        history, texts, posture, settlements,
        // The map's own. Of its budget, only the limit on turns is each item's.
        id: _, name: _, labels: _, note: _, account: _, stored_account: _, budget: _,
        // `Items::report` passes these on. A schema has become a shape by then.
        capabilities: _, data: _, models: _, cache_scope: _, schema: _, shape: _, events: _, faults: _,
        // Any start but a resume refuses the first, and users cannot set the rest.
        raise: _, observer: _, place: _, of_map: _,
    } = options;
    if history.is_empty() && texts.is_empty() && posture.is_none() && settlements.is_empty() {
        return Ok(());
    }
    let why = "a map takes no history, posture, settlement or text that is set aside; attach files to its items";
    Err(StartError::BadSetting(why.to_owned()))
}

impl Items {
    /// Runs the open item `index` until it ends or is set aside. Its result is stored before it is returned.
    pub(super) async fn run(&self, index: u64, start: Start) -> Result<Outcome, StartError> {
        let (run, state) = (self.shared.host.run(), &self.shared.state);
        let mut posture = String::new();
        let report = match start {
            Start::Invalid(why) => return self.end(index, self.failure(&posture, why), None).await,
            Start::New(mut delegation, texts) => {
                posture.clone_from(&delegation.posture);
                let attached = std::mem::take(&mut delegation.task.attachments);
                let texts = attached.iter().map(|attachment| attachment.blob()).chain(texts).collect();
                self.report(index, Origin::New(None, Work::Host(vec![self.limited(delegation)])), texts).await
            }
            Start::Resume => {
                let folded = fold(run, &state.lock().open[&index].records)?;
                match folded.filter(|folded| folded.sessions[0].ended.is_some()) {
                    Some(ended) => Ok(ended.report(HostData::default())),
                    None => self.report(index, Origin::Resume(run), Vec::new()).await,
                }
            }
        };
        let report = match report {
            Ok(report) if report.resumable => return Ok(Outcome::SetAside(report.waiting)),
            Err(StartError::Refused(refusal)) => {
                return self.end(index, self.failure(&posture, refusal.to_string()), None).await;
            }
            report => report?,
        };
        let output = match report.delegated.first() {
            Some(Err(refusal)) if *refusal != Refusal::Stopping => self.failure(&posture, refusal.to_string()),
            _ => report.output.clone(),
        };
        self.end(index, output, Some(report)).await
    }

    /// An item has the limits that a run of its posture would have.
    fn limited(&self, delegation: Delegation) -> Delegation {
        let resolver = self.runtime.0.resolver.read().clone();
        let posture = resolver.catalog.postures.get(&*delegation.posture).map(|route| &route.posture);
        let budget = self.runtime.0.settings.run_limits(delegation.budget, posture);
        delegation.budget(budget)
    }

    fn failure(&self, posture: &str, why: String) -> Output {
        let mut output = Output::of(SessionId::random(), posture.into(), Default::default(), 1, Status::Error);
        output.error = why;
        output
    }

    async fn report(&self, index: u64, origin: Origin, texts: Vec<Blob>) -> Result<Report, StartError> {
        let Options { capabilities, data, models, cache_scope, shape, events, faults, budget, .. } = &self.options;
        let store = self.writer.clone().map(|writer| ItemStore::new(writer, self.shared.state.clone(), index));
        let mut turns = Budget::new();
        turns.turns = budget.turns;
        let options = Options {
            id: Some(self.shared.host.run()),
            texts,
            budget: turns,
            capabilities: capabilities.clone(),
            data: data.clone(),
            models: models.clone(),
            cache_scope: cache_scope.clone(),
            shape: shape.clone().filter(|_| index != REDUCE),
            events: events.branch(),
            faults: faults.clone(),
            of_map: Some(OfMap {
                journal: store.map(Journal::new),
                budget: Some(self.budget.backing()),
                pause_on: self.pause_on.clone(),
            }),
            ..Options::default()
        };
        let mut run = launch::start(Launch { runtime: self.runtime.clone(), origin, options }).await?;
        let mut orders = self.shared.order.subscribe();
        loop {
            match *orders.borrow_and_update() {
                Order::Work => {}
                Order::Drain(limit) => run.drain(limit),
                // The map's time is up, and it may be given more.
                Order::Stop(Stop::Deadline) if self.writer.is_some() => run.suspend(),
                Order::Stop(cause) => run.stop(cause),
            }
            tokio::select! {
                report = &mut run => return Ok(report),
                _ = orders.changed() => {}
            }
        }
    }

    async fn end(&self, index: u64, output: Output, report: Option<Report>) -> Result<Outcome, StartError> {
        let ran_out = |report: &Report| {
            report.account_ran_out || matches!(report.delegated[..], [Err(Refusal::NoDelegationsLeft)])
        };
        let is_unfunded = report.as_ref().is_some_and(ran_out);
        let (usage, writes, problems, first_problems) =
            report.map(|it| (it.usage, it.writes, it.problems, it.first_problems)).unwrap_or_default();
        let (attempt, key) = {
            let open = &self.shared.state.lock().open[&index];
            (open.attempt, open.key.clone())
        };
        let result = MapResult { index, key, output, usage, writes };
        self.shared.record(Line::Ended(Box::new(Ended { attempt, result: result.clone(), problems, first_problems })));
        if let Some(writer) = &self.writer
            && writer.receipt().await.is_err()
        {
            return Ok(Outcome::SetAside(Vec::new()));
        }
        Ok(Outcome::Ended(Box::new(result), is_unfunded))
    }
}
