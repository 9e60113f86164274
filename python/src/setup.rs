//! Builds a runtime from Python's keyword arguments.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use depute::inbox::ItemKind;
use depute::pools::Nats;
use depute::postures::Loader;
use depute::{Budget, ClosingAnswer, Posture, Provider, RestartPolicy, Runtime, RuntimeBuilder, mcp};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::call::{Arguments, Function, Scope};
use crate::failure::Result;
use crate::hooks::{PythonApprover, PythonHook, PythonMiddleware};
use crate::journal::Location;
use crate::model::ModelSpec;
use crate::posture::PostureSpec;
use crate::tools::{FunctionSpec, ServersSpec, WorkspaceSpec};
use crate::wire::{Limits, Seconds, set};

#[derive(Deserialize)]
pub(crate) struct Setup {
    pub(crate) model: Option<ModelSpec>,
    pub(crate) roles: BTreeMap<String, ModelSpec>,
    functions: Vec<FunctionSpec>,
    workspaces: Vec<WorkspaceSpec>,
    servers: Vec<ServersSpec>,
    postures: Vec<PostureSpec>,
    folders: Vec<PathBuf>,
    schemas: BTreeMap<String, Value>,
    hooks: Vec<PythonHook>,
    middleware: Vec<Function>,
    approver: Option<Function>,
    on_finish: Option<Function>,
    allow: Vec<String>,
    deny: Vec<String>,
    instructions: Option<String>,
    pause_on: Vec<ItemKind>,
    item_expiry: Option<Seconds>,
    nats: Option<String>,
    default_budget: Option<Limits>,
    max_depth: Option<u32>,
    max_concurrency: Option<usize>,
    max_runs: Option<usize>,
    max_output_tokens: Option<u64>,
    compaction: Option<bool>,
    working_size: Option<u64>,
    closing_answer: ClosingAnswer,
    retries: Option<u32>,
    patience: Seconds,
    grace: Seconds,
    cache: bool,
    strict: bool,
}

pub(crate) struct Built {
    pub(crate) runtime: Runtime,
    pub(crate) servers: Vec<mcp::Servers>,
}

impl Setup {
    /// Finds the mistakes that show with no thread, process or connection, so that a fork may still follow.
    pub(crate) fn check(&self, has_journal: bool) -> Result<()> {
        let mut builder = self.builder()?;
        if self.workspaces.is_empty() && self.servers.is_empty() && self.nats.is_none() {
            set!(builder: journal(has_journal.then(|| depute::journal::Journal::new(depute::testing::MemoryStore::new()))));
            builder.build()?;
        }
        Ok(())
    }

    pub(crate) async fn build(&self, journal: Option<&Location>) -> Result<Built> {
        let (mut builder, mut servers) = (self.builder()?, Vec::new());
        if let Some(journal) = journal {
            builder = builder.journal(journal.open().await?.clone());
        }
        for workspace in &self.workspaces {
            builder = builder.tools(workspace.tools(journal.and_then(Location::file), &self.folders).await?);
        }
        for spec in &self.servers {
            builder = builder.tools(servers.push_mut(spec.connect().await?).tools());
        }
        if let Some(url) = &self.nats {
            builder = builder.pools(Nats::connect(url).await?);
        }
        Ok(Built { runtime: builder.build()?, servers })
    }

    fn builder(&self) -> Result<RuntimeBuilder> {
        let mut builder = self
            .with_postures(Runtime::builder())?
            .tools(self.functions.iter().map(FunctionSpec::tool))
            .allow(&self.allow)
            .deny(&self.deny)
            .pause_on(self.pause_on.iter().copied())
            .closing_answer(self.closing_answer)
            .patience(self.patience.0)
            .restart_policy(RestartPolicy::default().grace(self.grace.0))
            .cache(self.cache)
            .strict(self.strict);
        set!(builder:
            model(self.model.as_ref().map(ModelSpec::model).transpose()?),
            approver(self.approver.map(PythonApprover)),
            instructions(&self.instructions),
            item_expiry(self.item_expiry.map(|it| it.0)),
            default_budget(self.default_budget.map(Budget::from)),
            max_depth(self.max_depth),
            max_concurrency(self.max_concurrency),
            max_runs(self.max_runs),
            max_output_tokens(self.max_output_tokens),
            compaction(self.compaction),
            working_size(self.working_size),
            retries(self.retries),
        );
        for (role, spec) in &self.roles {
            builder = builder.role(role, spec.model()?);
        }
        builder = self.schemas.iter().fold(builder, |it, (name, schema)| it.schema(name, schema.clone()));
        builder = self.hooks.iter().copied().fold(builder, RuntimeBuilder::hook);
        builder = self.middleware.iter().copied().map(PythonMiddleware).fold(builder, RuntimeBuilder::middleware);
        if let Some(function) = self.on_finish {
            builder = builder.on_finish(move |report| async move {
                if let Some(scope) = report.data::<Scope>() {
                    let _ = scope
                        .call(function, Arguments { json: json!(report), ..Arguments::default() })
                        .result::<()>()
                        .await;
                }
            });
        }
        Ok(builder)
    }

    /// A posture file that names a provider's model gets it, unless `roles` has that name.
    fn with_postures(&self, mut builder: RuntimeBuilder) -> Result<RuntimeBuilder> {
        let loaded = Loader::new().built_in_aliases_in_yaml(true).load_dirs(&self.folders);
        loaded.warnings.iter().for_each(|warning| tracing::warn!(target: "depute", "{warning}"));
        let postures = loaded.into_result()?;
        let named = BTreeSet::from_iter(postures.iter().filter_map(Posture::named_model));
        for spec in named.into_iter().filter(|spec| !self.roles.contains_key(*spec)) {
            match Provider::new(spec) {
                Ok(provider) => builder = builder.role(spec, provider),
                Err(error) => tracing::warn!(target: "depute", "the default model serves in place of {spec}: {error}"),
            }
        }
        Ok(builder.postures(postures).postures(self.postures.iter().cloned().map(Posture::from)))
    }
}
