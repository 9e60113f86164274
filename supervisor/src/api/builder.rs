//! Describes a runtime, and catches its mistakes before any run.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use depute_actors::Bus;
use depute_actors::budget::Share;
use depute_actors::limits::{Outages, Permits};
use depute_actors::node::Services;
use depute_messages::hook::{DynHook, Hook};
use depute_messages::inbox::{Item, ItemKind};
use depute_messages::middleware::Middleware;
use depute_messages::model::{Model, NamedModel, ReasoningEffort};
use depute_messages::posture::Posture;
use depute_messages::remote::Transport;
use depute_messages::shape::Shape;
use depute_messages::tool::{Tool, ToolError};
use depute_messages::{Approver, Budget, ClosingAnswer, Name, Report, Tokens, Wait};
use parking_lot::RwLock;
use serde_json::Value;

use super::Runtime;
use super::live::{Live, Sink};
use super::runtime::Inner;
use crate::catalog::{Catalog, Choices, ModelDefaults, Resolver, Route};
use crate::durable::Journal;
use crate::error::BuildError;
use crate::pools::Pools;
use crate::tree::cache::Cache;
use crate::tree::{RestartPolicy, Settings};

/// Describes a [`Runtime`].
#[derive(Default)]
#[must_use]
pub struct RuntimeBuilder {
    settings: Settings,
    models: Choices,
    model_defaults: ModelDefaults,
    tools: Vec<Tool>,
    postures: Vec<Posture>,
    schemas: Vec<(Name, Value)>,
    allowed: Vec<Name>,
    denied: Vec<Name>,
    instructions: Vec<String>,
    hooks: Vec<Box<dyn DynHook>>,
    sink: Option<Sink>,
    journal: Option<Journal>,
    transport: Option<Arc<dyn Transport>>,
    worker_timeout: Option<Duration>,
    cache: Option<bool>,
    cache_size: Option<usize>,
    cache_ttl: Option<Duration>,
    max_concurrency: Option<usize>,
    max_runs: Option<usize>,
    retries: Option<u32>,
    patience: Duration,
    strict: bool,
}

impl RuntimeBuilder {
    /// Sets the model that serves every posture that asks for no role that has one.
    pub fn model(mut self, model: impl Model) -> Self {
        self.models.default = Some(NamedModel::new(model, None));
        self
    }

    /// Sets the model for postures with this `model_role`, or whose file names this `provider:model`.
    pub fn role(mut self, role: impl AsRef<str>, model: impl Model) -> Self {
        self.models.roles.insert(role.as_ref().into(), NamedModel::new(model, None));
        self
    }

    /// As [`role`](Self::role), with a model to ask when the first is rate-limited, refuses a request
    /// or stays unreachable. Each request starts with the first again.
    pub fn role_with_fallback(mut self, role: impl AsRef<str>, model: impl Model, fallback: impl Model) -> Self {
        self.models.roles.insert(role.as_ref().into(), NamedModel::new(model, Some(NamedModel::new(fallback, None))));
        self
    }

    /// Sets the [output limit](Posture::max_output_tokens) of each posture that sets none.
    pub fn max_output_tokens(mut self, tokens: impl Into<Tokens>) -> Self {
        self.model_defaults.max_output_tokens = Some(tokens.into().get());
        self
    }

    /// Sets the [reasoning effort](Posture::reasoning_effort) of each posture that sets none.
    pub fn reasoning_effort(mut self, effort: ReasoningEffort) -> Self {
        self.model_defaults.reasoning_effort = Some(effort);
        self
    }

    /// Turns [compaction](Posture::compaction) on or off for each posture that does not say.
    ///
    /// Summaries are written by the model of the [role](Self::role) `compaction`, and else by the session's own.
    pub fn compaction(mut self, compaction: bool) -> Self {
        self.settings.long_work.compaction = Some(compaction);
        self
    }

    /// Sets the [working size](Posture::working_size) of each posture that sets none.
    pub fn working_size(mut self, tokens: impl Into<Tokens>) -> Self {
        self.settings.long_work.working_size = Some(tokens.into());
        self
    }

    /// Sets the [closing answer](Posture::closing_answer) of each posture that sets none.
    pub fn closing_answer(mut self, closing_answer: ClosingAnswer) -> Self {
        self.settings.long_work.closing_answer = Some(closing_answer);
        self
    }

    /// Registers a JSON Schema, for posture files to name as their `output_schema`.
    pub fn schema(mut self, name: impl AsRef<str>, schema: Value) -> Self {
        self.schemas.push((name.as_ref().into(), schema));
        self
    }

    /// Registers a tool.
    pub fn tool(self, tool: Tool) -> Self {
        self.tools([tool])
    }

    /// Registers tools.
    pub fn tools(mut self, tools: impl IntoIterator<Item = Tool>) -> Self {
        self.tools.extend(tools);
        self
    }

    /// Registers a posture, to be a root or to be reached through the `delegate` tool.
    pub fn posture(self, posture: Posture) -> Self {
        self.postures([posture])
    }

    /// Registers postures.
    pub fn postures(mut self, postures: impl IntoIterator<Item = Posture>) -> Self {
        self.postures.extend(postures);
        self
    }

    /// Adds middleware around every delegation. The first one added is outermost.
    pub fn middleware(mut self, middleware: impl Middleware) -> Self {
        self.settings.middleware.push(Box::new(middleware));
        self
    }

    /// Adds a hook on every request, call and result.
    pub fn hook(mut self, hook: impl Hook) -> Self {
        self.hooks.push(Box::new(hook));
        self
    }

    /// Sets who approves each call of a tool that is not read-only. With nobody set, a session may
    /// make any call that it has the authority for.
    pub fn approver(mut self, approver: impl Approver) -> Self {
        self.settings.approver = Some(Box::new(approver));
        self
    }

    /// Lets the calls that `rules` cover run without approval. A rule is a tool or a pattern, or has a scope, as
    /// `run_command(cargo test:*)` and `write_file(docs/**)` have. It gives no session a tool that it lacks.
    pub fn allow(mut self, rules: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.allowed.extend(rules.into_iter().map(|rule| rule.as_ref().trim().into()));
        self
    }

    /// Denies every session the calls that `rules` cover, whatever [allows](Self::allow) them.
    ///
    /// `read_file(.env)` also hides that file from the other file tools and from sandboxed commands.
    pub fn deny(mut self, rules: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.denied.extend(rules.into_iter().map(|rule| rule.as_ref().trim().into()));
        self
    }

    /// Adds `text`, such as a project's `AGENTS.md`, to the system prompt of every session, in pools too.
    pub fn instructions(mut self, text: impl AsRef<str>) -> Self {
        self.instructions.extend(Some(text.as_ref().trim().to_owned()).filter(|text| !text.is_empty()));
        self
    }

    /// Has runs wait in the journal's inbox for these kinds of item, where they would else go on without (default: none).
    ///
    /// | Kind | What waits |
    /// |---|---|
    /// | `Approval` | Each call that is not read-only, unless there is an [approver](Self::approver), which can defer it |
    /// | `Question` | `ask_user`, which this registers unless there is a tool of that name |
    /// | `Budget` | A step that the run's own limits or its account cannot pay for |
    /// | `Outage` | A request whose retries and [patience](Self::patience) have run out |
    pub fn pause_on(mut self, kinds: impl IntoIterator<Item = ItemKind>) -> Self {
        self.settings.pause_on = kinds.into_iter().collect();
        self
    }

    /// Sets after how long an item that nobody has answered counts as denied (default: never).
    pub fn item_expiry(mut self, time: Duration) -> Self {
        self.settings.item_expiry = Some(time);
        self
    }

    /// Sets what is called once a new item is in the inbox, so that a service can notify somebody. The run does not wait
    /// for it, and after a crash it is not called again.
    pub fn on_inbox_item<F>(mut self, callback: impl Fn(Item) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.settings.on_inbox_item = Some(Box::new(move |item| Box::pin(callback(item))));
        self
    }

    /// Sets the sink that gets exactly one report for each run that started, however it ended.
    ///
    /// The run's handle gets the report once the sink is done, or after the grace period if it is
    /// slower. The run counts against [`max_runs`](Self::max_runs) until the sink is done.
    pub fn on_finish<F>(self, sink: impl Fn(Report) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        Self { sink: Some(Box::new(move |report| Box::pin(sink(report)))), ..self }
    }

    /// Records every run in `journal`, so that it can be resumed after a crash, by any process.
    pub fn journal(self, journal: Journal) -> Self {
        Self { journal: Some(journal), ..self }
    }

    /// Connects it to the pools in which postures with a [`pool`](Posture::pool) run, and for
    /// which it can [work](Runtime::worker). `pools` is a `depute::pools::Nats`.
    pub fn pools(self, pools: impl Transport) -> Self {
        Self { transport: Some(Arc::new(pools)), ..self }
    }

    /// Sets how long a child in a pool may go unheard, or its pool without workers, before it ends
    /// as an error (default: 15 seconds; from a second to an hour). Its worker stops after two thirds of that.
    pub fn worker_lease(self, worker_lease: Duration) -> Self {
        Self { worker_timeout: Some(worker_lease), ..self }
    }

    /// Changes the limits of a run that sets none (default: 2,000,000 tokens, 100 delegations, an
    /// hour, and 50 turns a session).
    pub fn default_budget(mut self, budget: Budget) -> Self {
        self.settings.default_budget = budget.or(self.settings.default_budget);
        self
    }

    /// Caps the depth of every tree, where the root is 0 (default: 3).
    pub fn max_depth(mut self, depth: u32) -> Self {
        self.settings.max_depth = depth;
        self
    }

    /// Sets the percentage of tokens and cost that a parent keeps back from its children (default: 10).
    pub fn parent_share(mut self, percent: u8) -> Self {
        self.settings.share = Share(percent);
        self
    }

    /// Sets how much of a child's result its parent reads (default: 16 KiB). The report has all of it, and with
    /// [compaction](Self::compaction) on, the parent gets a handle for the rest.
    pub fn max_result_bytes(mut self, bytes: usize) -> Self {
        self.settings.max_result_bytes = bytes;
        self
    }

    /// Sets how many unread events a subscriber may have before it misses some (default: 16,384).
    pub fn event_buffer(mut self, events: usize) -> Self {
        self.settings.event_buffer = events;
        self
    }

    /// Puts prompts, replies, tools' arguments and results, and the text of errors into spans (default: off).
    pub fn trace_content(mut self, trace_content: bool) -> Self {
        self.settings.trace_content = trace_content;
        self
    }

    /// Sets how crashed sessions and started writes are treated.
    pub fn restart_policy(mut self, policy: RestartPolicy) -> Self {
        self.settings.restart = policy;
        self
    }

    /// Turns the cache of children's results on or off (default: on).
    pub fn cache(self, cache: bool) -> Self {
        Self { cache: Some(cache), ..self }
    }

    /// Sets how many results the cache keeps (default: 256). With 0 it never evicts.
    pub fn cache_size(self, cache_size: usize) -> Self {
        Self { cache_size: Some(cache_size), ..self }
    }

    /// Sets how long after its first read a result that used tools is served (default: 5 minutes).
    pub fn cache_ttl(self, cache_ttl: Duration) -> Self {
        Self { cache_ttl: Some(cache_ttl), ..self }
    }

    /// Limits the model requests in flight, across all runs, which take turns (default: 256).
    pub fn max_concurrency(self, max_concurrency: usize) -> Self {
        Self { max_concurrency: Some(max_concurrency), ..self }
    }

    /// Limits the runs in progress (default: no limit). One more is refused as overloaded.
    pub fn max_runs(self, max_runs: usize) -> Self {
        Self { max_runs: Some(max_runs), ..self }
    }

    /// Sets how often a request is sent again that the provider refused or never got, and how often one whose reply
    /// was cut off (default: 4 each). Once it is set, no [`patience`](Self::patience) adds tries.
    pub fn retries(self, retries: u32) -> Self {
        Self { retries: Some(retries), ..self }
    }

    /// Sets how long to wait out an outage of a provider that has answered before (default: not at all).
    ///
    /// One request at a time probes the provider, and the rest hold neither budget nor permit. Deadlines still
    /// apply, and a model that has a [fallback](Self::role_with_fallback) is not waited for.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Forbids a tokenizer's estimate as the bound of a hold, and refuses a run with a model that is known to
    /// bill past its holds (default: off).
    pub fn strict(self, strict: bool) -> Self {
        Self { strict, ..self }
    }

    /// Checks the names and settings, and builds the runtime.
    pub fn build(self) -> Result<Runtime, BuildError> {
        if self.max_concurrency == Some(0) {
            return Err(BuildError::BadSetting("max_concurrency is 0, so no request could ever be sent".to_owned()));
        }
        if self.settings.share.0 >= 100 {
            return Err(BuildError::BadSetting("parent_share leaves children nothing; keep it under 100".to_owned()));
        }
        let worker_timeout = self.worker_timeout.unwrap_or(Pools::TIMEOUT);
        if !(Pools::SHORTEST..=Pools::LONGEST).contains(&worker_timeout) {
            return Err(BuildError::BadSetting("worker_lease must be from a second to an hour".to_owned()));
        }
        if self.model_defaults.max_output_tokens == Some(0) {
            return Err(BuildError::BadSetting("max_output_tokens is 0, so no model could ever answer".to_owned()));
        }
        if let Some(fault) = self.settings.long_work.fault() {
            return Err(BuildError::BadSetting(fault.to_owned()));
        }
        let mut catalog = Catalog::default();
        catalog.model_defaults = self.model_defaults;
        let once = |replaced: bool, name: Name| if replaced { Err(BuildError::DuplicateName(name)) } else { Ok(()) };
        let asks = self.settings.pause_on.contains(&ItemKind::Question);
        let ask_user = asks.then(|| Tool::ask_user(async |question, _| Err(ToolError::pending(question))));
        let ask_user = ask_user.filter(|own| self.tools.iter().all(|tool| tool.spec().name != own.spec().name));
        for tool in self.tools.into_iter().chain(ask_user) {
            let name = tool.spec().name.clone();
            once(catalog.add_tool(tool.into_parts())?, name)?;
        }
        for (name, schema) in self.schemas {
            let shape = Shape::new(schema, None).map_err(|why| BuildError::BadSchema { name: name.clone(), why })?;
            once(catalog.schemas.insert(name.clone(), shape).is_some(), name)?;
        }
        for posture in self.postures {
            let route = Route::new(posture.into_fields())?;
            once(catalog.add_posture(route.clone())?, route.name.clone())?;
        }
        catalog.postures.values().try_for_each(|route| catalog.check_names(route))?;
        for posture in
            catalog.postures.values().map(|route| &route.posture).filter(|it| it.pool.is_none() && it.model.is_none())
        {
            if let Some(role) = posture
                .model_role
                .as_ref()
                .filter(|&role| self.models.default.is_some() && !self.models.roles.contains_key(role))
            {
                tracing::warn!(posture = %posture.name, %role, "no model has this role, so the default one serves unless a run gives one");
            }
        }
        self.allowed.iter().chain(&self.denied).try_for_each(|rule| catalog.check_rule(rule))?;
        catalog.rules.deny(&self.denied);
        (catalog.approved, catalog.instructions) =
            (self.allowed.into_iter().collect(), self.instructions.join("\n\n").into());

        let permits = Permits::new(self.max_concurrency.unwrap_or(256), Wait::Permit);
        let ((pauses, quotas, surcharges), outages) = (Default::default(), Outages::new(self.patience));
        let (hooks, strict, retries) = (self.hooks, self.strict, self.retries);
        let withholds_stream = hooks.iter().any(|hook| hook.withholds_stream());
        let services =
            Services { permits, pauses, outages, quotas, surcharges, hooks, withholds_stream, strict, retries };
        let cache = || Cache::new(self.cache_size.unwrap_or(256), self.cache_ttl.unwrap_or(Duration::from_secs(300)));
        let pools = self.transport.map(|transport| Pools { transport, worker_timeout });
        Ok(Runtime(Arc::new(Inner {
            services: Arc::new(services),
            resolver: RwLock::new(Arc::new(Resolver::new(catalog, self.settings.max_depth))),
            models: Choices::default().over(&self.models),
            choices: self.models,
            live: Live::new(self.max_runs.unwrap_or(usize::MAX), self.sink, self.settings.restart.grace),
            events: Bus::default(),
            journal: self.journal,
            shapes: Default::default(),
            warned: Default::default(),
            settings: Arc::new(Settings {
                cache: self.cache.unwrap_or(true).then(cache),
                pools: pools.clone().map(|pools| Box::new(pools) as _),
                ..self.settings
            }),
            pools,
        })))
    }
}

impl fmt::Debug for RuntimeBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RuntimeBuilder")
            .field("tools", &self.tools)
            .field("postures", &self.postures)
            .finish_non_exhaustive()
    }
}
