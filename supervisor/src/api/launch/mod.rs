//! From a run's options to its root node: check all that can be checked, and only then start.

mod attach;
mod check_models;
mod conversation;
mod durable;
mod labels;
mod plan;

use std::collections::HashMap;
use std::sync::Arc;

use depute_actors::Bus;
use depute_actors::budget::{Account, Backing, BudgetClient, Member, Sharing};
use depute_actors::fault::Injector;
use depute_actors::node::{NodeContext, Pausing, RunShared};
use depute_actors::state::{Clock, FactSink, Observer, Recorder, RunSpec, TreeState, Work};
use depute_actors::telemetry::Trace;
use depute_messages::chat::Message;
use depute_messages::inbox::ItemKind;
use depute_messages::shape::Shape;
use depute_messages::store::Labels;
use depute_messages::{Blob, Budget, Caller, CapabilitySet, HostData, LongWork, Name, RunId, SessionId};
use serde_json::Value;

pub(super) use self::labels::take_labels;
use self::plan::Plan;
use super::live::{Live, Place};
use super::{Run, Runtime};
use crate::catalog::Choices;
use crate::durable::{Journal, Settlement};
use crate::error::StartError;
use crate::pools::job::Job;
use crate::pools::{Terms, recall};
use crate::tree::RunContext;
use crate::tree::node::{self, Body, Exit, Start};

/// All that the host has asked of a run.
pub(crate) struct Launch {
    pub(super) runtime: Runtime,
    pub(super) origin: Origin,
    pub(super) options: Options,
}

/// Each option is documented at the method of `RunBuilder` that sets it.
#[derive(Default)]
pub(super) struct Options {
    pub(super) id: Option<RunId>,
    pub(super) name: Option<String>,
    pub(super) labels: Labels,
    pub(super) schema: Option<Value>,
    pub(super) history: Vec<Message>,
    pub(super) texts: Vec<Blob>,
    pub(super) posture: Option<Name>,
    pub(super) budget: Budget,
    pub(super) raise: Budget,
    pub(super) capabilities: Option<CapabilitySet>,
    pub(super) data: HostData,
    pub(super) models: Choices,
    pub(super) account: Option<Account>,
    pub(super) stored_account: Option<String>,
    pub(super) cache_scope: Option<Name>,
    pub(super) faults: Option<Injector>,
    pub(super) observer: Option<Observer>,
    pub(super) shape: Option<Arc<Shape>>,
    pub(super) note: Value,
    pub(super) settlements: HashMap<String, Settlement>,
    pub(super) events: Bus,
    /// The place that is kept for it while the journal is asked.
    pub(super) place: Option<Place>,
    pub(super) of_map: Option<OfMap>,
}

/// What the run of a map's item has in place of what its runtime and its options would give it.
///
/// It has no limits of its own and keeps no postures, and it is the map that counts as a run of the runtime.
pub(super) struct OfMap {
    pub(super) journal: Option<Journal>,
    pub(super) budget: Option<Backing>,
    pub(super) pause_on: Vec<ItemKind>,
}

impl Launch {
    fn journal(&self) -> Option<&Journal> {
        self.options.of_map.as_ref().map_or(self.runtime.0.journal.as_ref(), |map| map.journal.as_ref())
    }

    fn pause_on(&self) -> &[ItemKind] {
        self.options.of_map.as_ref().map_or(&self.runtime.0.settings.pause_on, |map| &map.pause_on)
    }

    /// The runs among which it counts.
    fn live(&self) -> Arc<Live> {
        match self.options.of_map {
            Some(_) => Live::new(usize::MAX, None, std::time::Duration::ZERO),
            None => self.runtime.0.live.clone(),
        }
    }

    /// Finds each mistake that does not depend on the work, as a map must before it takes an item.
    pub(super) fn check_without_work(&mut self) -> Result<(), StartError> {
        self.check_options()?;
        Plan::new(self, None, Work::Open).map(drop)
    }

    fn check_options(&mut self) -> Result<(), StartError> {
        if let Some(schema) = self.options.schema.take() {
            let bad = |why| StartError::BadSetting(format!("the output schema is not a valid JSON Schema: {why}"));
            self.options.shape = Some(Shape::new(schema, None).map_err(bad)?);
        }
        labels::check(self)?;
        check_pausing(self)
    }
}

/// Where a run comes from.
pub(crate) enum Origin {
    /// The posture of the root, which the host may go without, and what it does.
    New(Option<Name>, Work),
    /// The journal, under this id.
    Resume(RunId),
    /// The conversation of a run that has ended, and one more message.
    Continue(RunId, String),
}

/// What a run has besides its plan and its state.
#[derive(Default)]
struct Resources {
    account: Option<Backing>,
    job: Option<(Job, Vec<(SessionId, Name)>)>,
    is_resumed: bool,
    /// What the owner of a job has set.
    long_work: LongWork,
    pausing: Pausing,
}

pub(super) async fn start(mut launch: Launch) -> Result<Run, StartError> {
    conversation::prepare(&mut launch)?;
    launch.check_options()?;
    if let Some(journal) = launch.journal().cloned() {
        return Box::pin(durable::start(launch, journal)).await;
    }
    let (Origin::New(posture, work), None) = (&mut launch.origin, &launch.options.stored_account) else {
        return Err(StartError::NoJournal);
    };
    let (posture, work) = (posture.take(), std::mem::take(work));
    let mut plan = Plan::new(&launch, posture.as_deref(), work)?;
    let spec = RunSpec { schema: launch.options.shape.as_ref().map(|it| (**it.schema()).clone()), ..plan.take_spec() };
    let state = TreeState::new(launch.options.id.unwrap_or_else(RunId::random), SessionId::random(), 0, spec);
    let recorder = Recorder::new(state, Clock::after(0), None, None);
    begin(launch, plan, recorder, Resources::default())
}

fn check_pausing(launch: &Launch) -> Result<(), StartError> {
    let Launch { origin, options, .. } = launch;
    let why = match launch.journal() {
        _ if options.raise != Budget::new() && !matches!(origin, Origin::Resume(_)) => {
            "only a run from `resume` can be given a `raise`"
        }
        _ if launch.pause_on().is_empty() => return Ok(()),
        None => "a run can pause only in a journal, and the runtime has none",
        Some(journal) if !journal.0.keeps_inbox() => {
            "a run can pause only in a store that keeps an inbox, and this one has no `update_inbox` or no tables for it"
        }
        Some(_) => return Ok(()),
    };
    Err(StartError::BadSetting(why.to_owned()))
}

/// Starts `job` with what both its `terms` and `launch` allow, or says why not.
/// There is no run if the queue gave this runtime the same job twice.
pub(super) fn start_job(mut launch: Launch, job: Job, mut terms: Terms) -> Result<Option<Run>, String> {
    let mut plan = Plan::of_job(&mut launch, &mut terms)?;
    let spec = RunSpec { handles: terms.texts.into_iter().map(Blob::new).collect(), ..plan.take_spec() };
    let mut state = TreeState::new(job.id.run, job.id.session, plan.resolved.authority.depth, spec);
    let is_resumed = !terms.records.is_empty();
    if is_resumed {
        recall::replay(&mut state, &terms.records).map_err(|error| error.to_string())?;
    }
    let clock = Clock::after(state.clock);
    let recorder = Recorder::new(state, clock, Some(job.link.clone() as Arc<dyn FactSink>), None);
    let resources = Resources {
        account: Some(job.account()),
        job: Some((job, terms.lineage)),
        is_resumed,
        pausing: Pausing {
            has_inbox: !terms.pause_on.is_empty(),
            kinds: terms.pause_on,
            is_job: true,
            ..Pausing::default()
        },
        long_work: terms.long_work,
    };
    match begin(launch, plan, recorder, resources) {
        Err(StartError::InProgress(_)) => Ok(None),
        begun => begun.map(Some).map_err(|error| error.to_string()),
    }
}

/// Starts the root node of the run whose state `recorder` has.
fn begin(launch: Launch, plan: Plan, recorder: Recorder, resources: Resources) -> Result<Run, StartError> {
    let (runtime, Resources { account, job, is_resumed, long_work, pausing }) = (&launch.runtime.0, resources);
    let (settings, live, is_item) = (runtime.settings.clone(), launch.live(), launch.options.of_map.is_some());
    let cache =
        settings.cache.as_ref().map(|cache| cache.scope(launch.options.cache_scope, !launch.options.data.is_empty()));
    let (job, lineage) = job.unzip();
    let (caller, body, spent) = {
        let mut state = recorder.lock();
        let id = state.sessions[0].id;
        launch.options.texts.into_iter().for_each(|blob| state.keep(id, blob));
        let root = &state.sessions[0];
        let mut lineage = lineage.into_iter().flatten();
        let (top, posture) = lineage.next().unwrap_or_else(|| (root.id, root.posture.clone()));
        let body = match state.spec.work {
            Work::Session(_) => Body::Session,
            Work::Host(_) => Body::Batch,
            Work::Open => Body::Open,
        };
        (Caller::root(state.run, top, posture, launch.options.data).descendant(lineage), body, root.total())
    };
    let (handle, delivery, report) = live.admit(&caller, launch.options.place)?;

    let account = launch.options.of_map.and_then(|map| map.budget).or(account).or_else(|| {
        launch
            .options
            .account
            .map(|account| (account.balance(), account))
            .map(|(balance, it)| Backing(Box::new(it), balance))
    });
    // What a job has in flight is at risk in its owner's ledger.
    let sharing = Sharing::new(runtime.services.permits.total, recorder.sink.is_some() && job.is_none());
    let budget = BudgetClient::open(&plan.limits, settings.share, &spent, account, sharing)
        .map_err(|_| StartError::ShuttingDown)?;
    let shared = RunShared {
        services: runtime.services.clone(),
        budget,
        events: launch.options.events,
        recorder: Arc::new(recorder),
        is_draining: false.into(),
        pausing,
    };
    let trace = Trace::root(&caller, is_resumed, settings.trace_content);
    let run = Arc::new(RunContext {
        shared: Arc::new(shared),
        long_work: long_work.or(settings.long_work),
        settings,
        resolver: plan.resolver,
        models: plan.models,
        cache,
        max_turns: plan.max_turns,
        shape: launch.options.shape,
        faults: launch.options.faults,
        withheld: plan.withheld,
        keeps_postures: !is_item,
        owner: job.map(|job| Box::new(job) as _),
        nodes: Default::default(),
        hosts_children: Default::default(),
    });
    plan.resolved.route.iter().try_for_each(|route| run.record_posture(caller.session(), route))?;
    handle.set_run(run.clone(), plan.resolved.clone(), plan.limits);
    let context = NodeContext::new(caller.clone(), 0, run.shared.clone(), Member::root(), trace, None);
    let start = Start { context, resolved: plan.resolved, run, body, is_resumed, is_named: false };
    node::spawn_root(start, Exit::Host(Box::new(|report| delivery.deliver(report))))
        .map_err(|_| StartError::ShuttingDown)?;
    Ok(Run::new(handle, caller, report))
}
