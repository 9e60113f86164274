//! The options of one run, and its start.

use std::fmt;
use std::sync::Arc;

use depute_actors::budget::{Account, Payer, Treasury};
use depute_actors::fault::{Checkpoint, Fault, Injector};
use depute_actors::session::Shape;
use depute_actors::{Bus, Events, RunShared};
use depute_messages::model::{Model, NamedModel};
use depute_messages::{Budget, Caller, CapabilitySet, HostData, Name, Refusal, Report, RunId};
use futures_util::future::BoxFuture;

use crate::catalog::Catalog;
use crate::models::{Choices, Models};
use crate::node::{self, Exit, RunContext, Start, Work};
use crate::seat::Seat;
use crate::{Run, Runtime, StartError};

/// A run that has not started. Await it for its [`Report`], or [`start`](Self::start) it for a handle.
#[must_use = "a run does nothing until it is awaited or started"]
pub struct RunBuilder {
    pub(crate) runtime: Runtime,
    posture: Option<String>,
    work: Work,
    budget: Budget,
    capabilities: Option<CapabilitySet>,
    data: HostData,
    models: Choices,
    account: Option<Account>,
    cache_scope: Option<Name>,
    faults: Option<Injector>,
    pub(crate) shape: Option<Arc<Shape>>,
}

impl RunBuilder {
    pub(crate) fn new(runtime: Runtime, posture: Option<String>, work: Work) -> Self {
        Self {
            runtime,
            posture,
            work,
            budget: Budget::new(),
            capabilities: None,
            data: HostData::default(),
            models: Choices::default(),
            account: None,
            cache_scope: None,
            faults: None,
            shape: None,
        }
    }

    /// Limits the whole tree. What it leaves unset comes from the root's posture, and then from the runtime.
    pub fn budget(self, budget: Budget) -> Self {
        Self { budget, ..self }
    }

    /// Names the tools and routes that the run holds (default: all that is registered).
    pub fn capabilities(self, capabilities: impl Into<CapabilitySet>) -> Self {
        Self { capabilities: Some(capabilities.into()), ..self }
    }

    /// Attaches a value that tools, hooks and middleware read with [`Caller::data`], one of each type.
    ///
    /// A run that carries data shares cached results with no other, unless it names a [scope](Self::cache_scope).
    pub fn data<T: Send + Sync + 'static>(mut self, value: T) -> Self {
        self.data.insert(value);
        self
    }

    /// Replaces the runtime's default model, and so its key, for this run. Roles keep their models.
    pub fn model(mut self, model: impl Model) -> Self {
        self.models.default = Some(NamedModel::new(model, None));
        self
    }

    /// Replaces the model of one role for this run.
    pub fn role(mut self, role: impl Into<Name>, model: impl Model) -> Self {
        self.models.roles.insert(role.into(), NamedModel::new(model, None));
        self
    }

    /// Draws on `account`, besides keeping to the run's own budget.
    pub fn account(self, account: &Account) -> Self {
        Self { account: Some(account.clone()), ..self }
    }

    /// Shares cached results with the runs that name the same scope, such as one tenant's, and with no others.
    pub fn cache_scope(self, scope: impl Into<Name>) -> Self {
        Self { cache_scope: Some(scope.into()), ..self }
    }

    /// For tests: asks `injector` at each checkpoint of each session whether a fault strikes.
    pub fn inject_faults(
        self,
        injector: impl Fn(&Caller, Checkpoint) -> Option<Fault> + Send + Sync + 'static,
    ) -> Self {
        Self { faults: Some(Box::new(injector)), ..self }
    }

    /// Starts the run.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn start(self) -> Result<Run, StartError> {
        self.launch(Bus::default())
    }

    /// Starts the run, with a stream of the events of its whole tree from the first on.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn watch(self) -> Result<(Run, Events), StartError> {
        let bus = Bus::default();
        let events = bus.subscribe(self.runtime.0.settings.event_buffer);
        Ok((self.launch(bus)?, events))
    }

    fn launch(self, events: Bus) -> Result<Run, StartError> {
        let runtime = &self.runtime.0;
        let settings = &runtime.settings;
        let seating = runtime.seating.read().clone();
        let mut seat = seating.root(self.posture.as_deref(), self.capabilities)?;
        if let Some(shape) = &self.shape {
            seat = seating.shaped(&seat, shape);
        }
        if matches!(&self.work, Work::Session(prompt) if prompt.trim().is_empty()) {
            return Err(Refusal::BadArguments("the task is empty; say what the run is to do".to_owned()).into());
        }
        let models = if self.models.is_empty() { runtime.models.clone() } else { self.models.over(&runtime.choices) };
        let models = models.ok_or(StartError::NoModel)?;
        let posture = seat.route.as_ref().map(|route| &route.posture);
        let (default, most) = posture.map(|posture| (posture.default_budget, posture.max_budget)).unwrap_or_default();
        let limits = self.budget.or(default).or(settings.default_budget).within(most);
        let limited = limits.cost.is_some() || self.account.as_ref().is_some_and(|it| it.balance().cost_left.is_some());
        check_prices(&models, &seating.catalog, &seat, &self.work, limited)?;

        let cache = settings.cache.as_ref().map(|cache| cache.scope(self.cache_scope, !self.data.is_empty()));
        let caller = Caller::root(RunId::random(), seat.brief.preamble.posture.clone(), self.data);
        let (root, delivery, report) = runtime.live.admit(caller.clone())?;
        let treasury = Treasury::open(&limits, settings.share, self.account).map_err(|_| StartError::ShuttingDown)?;
        let run = Arc::new(RunContext {
            shared: Arc::new(RunShared { services: runtime.services.clone(), treasury, events }),
            runtime: settings.clone(),
            seating,
            models,
            cache,
            max_turns: self.budget.turns,
            shape: self.shape,
            faults: self.faults,
            records: Default::default(),
        });
        let exit = Exit::Host(delivery);
        let start = Start { caller, seat, run, payer: Payer::ROOT, limits, origin: None, work: self.work, exit };
        node::spawn_root(start).then(|| Run { root, report }).ok_or(StartError::ShuttingDown)
    }
}

/// Refuses a run before any request, if part of it could never be paid for.
fn check_prices(models: &Models, catalog: &Catalog, root: &Seat, work: &Work, limited: bool) -> Result<(), StartError> {
    if !(limited || catalog.limits_cost) || models.are_priced() {
        return Ok(());
    }
    let tops = match work {
        Work::Session(_) => {
            let reachable = root.authority.reachable.iter().filter_map(|name| catalog.postures.get(name));
            reachable.chain(&root.route).map(|route| (route, limited)).collect()
        }
        Work::Host(delegations) => (delegations.iter())
            .filter_map(|it| Some((catalog.postures.get(&*it.posture)?, limited || it.budget.cost.is_some())))
            .collect(),
    };
    models.unpriced(catalog, &root.authority, tops).map_or(Ok(()), |model| Err(StartError::Unpriced(model)))
}

impl IntoFuture for RunBuilder {
    type Output = Result<Report, StartError>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { Ok(self.start()?.await) })
    }
}

impl fmt::Debug for RunBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunBuilder")
            .field("posture", &self.posture)
            .field("budget", &self.budget)
            .finish_non_exhaustive()
    }
}
