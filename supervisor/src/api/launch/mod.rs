//! From a run's options to its root node: check all that can be checked, and only then start.

mod attach;
mod check_models;
mod conversation;
mod durable;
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
use depute_messages::shape::Shape;
use depute_messages::{Blob, Budget, Caller, CapabilitySet, HostData, LongWork, Name, RunId, SessionId};
use serde_json::Value;

use self::plan::Plan;
use super::live::Place;
use super::{Run, Runtime};
use crate::catalog::Choices;
use crate::durable::Settlement;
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
    check_pausing(&launch)?;
    if let Some(journal) = launch.runtime.0.journal.clone() {
        return Box::pin(durable::start(launch, journal)).await;
    }
    let (Origin::New(posture, work), None) = (&mut launch.origin, &launch.options.stored_account) else {
        return Err(StartError::NoJournal);
    };
    let (posture, work) = (posture.take(), std::mem::take(work));
    let mut plan = Plan::new(&launch, posture.as_deref(), work)?;
    let state =
        TreeState::new(launch.options.id.unwrap_or_else(RunId::random), SessionId::random(), 0, plan.take_spec());
    let recorder = Recorder::new(state, Clock::after(0), None, None);
    begin(launch, plan, recorder, Resources::default())
}

fn check_pausing(Launch { runtime, origin, options }: &Launch) -> Result<(), StartError> {
    let why = match &runtime.0.journal {
        _ if options.raise != Budget::new() && !matches!(origin, Origin::Resume(_)) => {
            "only a run from `resume` can be given a `raise`"
        }
        _ if runtime.0.settings.pause_on.is_empty() => return Ok(()),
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
    let settings = runtime.settings.clone();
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
    let (handle, delivery, report) = runtime.live.admit(&caller, launch.options.place)?;

    let account = account.or_else(|| {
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
