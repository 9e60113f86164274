//! A runtime, which is built at its first use, and what can be started on it.

use std::sync::Arc;

use depute::{RunBuilder, Veto};
use pyo3::prelude::*;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{OnceCell, watch};

use crate::account::Account;
use crate::call::{Arguments, Function, Scope};
use crate::failure::Result;
use crate::journal::{self, Journal, Location};
use crate::launch::Options;
use crate::map::{Map, MapSpec};
use crate::port::{Operation, Port};
use crate::run::Run;
use crate::setup::{Built, Setup};
use crate::threads::Held;
use crate::wire::{self, DelegationSpec, RunName, Seconds, TaskSpec, set};

#[pyclass(frozen, module = "depute._core")]
pub(crate) struct Runtime(Held<Arc<Shared>>);

struct Shared {
    setup: Setup,
    journal: Option<Arc<Location>>,
    built: OnceCell<Built>,
    /// The scopes of the workers that were told to take no more jobs.
    drained: watch::Sender<Vec<u64>>,
}

impl Shared {
    async fn runtime(&self) -> Result<&depute::Runtime> {
        Ok(&self.built.get_or_try_init(|| Box::pin(self.setup.build(self.journal.as_deref()))).await?.runtime)
    }

    /// Asks Python's `function` for the scope of a run that Python did not start. With none, the run is turned down.
    async fn adopt(
        self: Arc<Self>,
        asked: Scope,
        function: Function,
        json: Value,
        run: RunBuilder,
    ) -> std::result::Result<RunBuilder, Veto> {
        let number =
            asked.call(function, Arguments { json, ..Arguments::default() }).result().await.map_err(|it| it.message)?;
        Ok(self.setup.in_scope(run, asked.beside(number)))
    }
}

#[derive(Deserialize)]
struct Start {
    scope: u64,
    origin: Origin,
    options: Options,
    has_events: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Origin {
    Run(String, TaskSpec),
    Delegate(DelegationSpec),
    Continue(RunName, TaskSpec),
    Resume(RunName),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Ask {
    Open,
    Close { grace: Seconds },
    TakeOver { scope: u64, function: Function },
    Work { scope: u64, function: Function, pool: String, max_jobs: Option<usize> },
}

#[pymethods]
impl Runtime {
    #[new]
    fn new(json: &[u8], journal: Option<&Journal>) -> PyResult<Self> {
        let (setup, journal) = (wire::read::<Setup>(json)?, journal.map(|journal| Arc::clone(&journal.0)));
        tracing::subscriber::with_default(tracing::subscriber::NoSubscriber::new(), || setup.check(journal.is_some()))?;
        Ok(Self(Arc::new(Shared { setup, journal, built: OnceCell::new(), drained: watch::Sender::default() }).into()))
    }

    fn start(&self, account: Option<&Account>, port: &Port, number: u64, json: &[u8]) -> PyResult<Operation> {
        let Start { scope, origin, options, has_events } = wire::read(json)?;
        let (shared, scope, account) = (self.0.clone(), Scope::new(&port.queue, scope), account.map(|it| it.0.clone()));
        port.start(number, async move {
            let runtime = shared.runtime().await?;
            let mut run = options.apply(match origin {
                Origin::Run(posture, task) => runtime.run(posture, task),
                Origin::Delegate(delegation) => runtime.delegate(delegation.into()),
                Origin::Continue(earlier, task) => runtime.continue_run(earlier.id(), task),
                Origin::Resume(run) => runtime.resume(run.id()),
            });
            set!(run: account(&account));
            let events = has_events.then(|| run.events());
            Ok(Run::new(shared.setup.in_scope(run, scope).start().await?, events))
        })
    }

    fn map(&self, account: Option<&Account>, port: &Port, number: u64, json: &[u8]) -> PyResult<Operation> {
        let (scope, options, spec): (u64, Options, MapSpec) = wire::read(json)?;
        let (shared, scope, account) = (self.0.clone(), Scope::new(&port.queue, scope), account.map(|it| it.0.clone()));
        port.start(number, async move {
            let map = spec.builder(shared.runtime().await?, scope.clone())?.with(|mut run| {
                set!(run: account(&account));
                shared.setup.in_scope(options.apply(run), scope)
            });
            Ok(Map::new(map.start().await?))
        })
    }

    fn ask(&self, port: &Port, number: u64, json: &[u8]) -> PyResult<Operation> {
        let (shared, ask, queue) = (self.0.clone(), wire::read(json)?, port.queue.clone());
        port.start(number, async move {
            match ask {
                Ask::Open => _ = shared.runtime().await?,
                Ask::Close { grace } => {
                    let Some(Built { runtime, servers }) = shared.built.get() else { return Ok(()) };
                    runtime.hand_over(grace.0).await;
                    futures_util::future::join_all(servers.iter().map(|servers| servers.close())).await;
                }
                Ask::TakeOver { scope, function } => {
                    let scope = Scope::new(&queue, scope);
                    let prepare = |stored, run| {
                        let adopted = shared.clone().adopt(scope.clone(), function, journal::stored_json(&stored), run);
                        async { adopted.await.ok() }
                    };
                    shared.runtime().await?.take_over(prepare).await?;
                }
                Ask::Work { scope: name, function, pool, max_jobs } => {
                    let (scope, mut drained, own) =
                        (Scope::new(&queue, name), shared.drained.subscribe(), shared.clone());
                    let mut worker = shared.runtime().await?.worker(pool);
                    worker = worker.prepare(move |note, run| own.clone().adopt(scope.clone(), function, note, run));
                    set!(worker: max_jobs(max_jobs));
                    worker
                        .run_until(async move { drop(drained.wait_for(|scopes| scopes.contains(&name)).await) })
                        .await?;
                }
            }
            Ok(())
        })
    }

    fn replay(&self, port: &Port, number: u64, json: &[u8]) -> PyResult<Operation> {
        let (scope, recording, budget): (u64, String, Option<wire::Limits>) = wire::read(json)?;
        let (shared, scope) = (self.0.clone(), Scope::new(&port.queue, scope));
        port.start(number, async move {
            let (runtime, recording) = (shared.runtime().await?, recording.parse()?);
            let difference = runtime.replay(&recording).budget(budget.unwrap_or_default().into()).data(scope).await?;
            wire::write(difference.map(|it| (it.to_string(), it)))
        })
    }

    /// Has the worker of `scope` take no more jobs.
    fn drain(&self, scope: u64) {
        self.0.drained.send_modify(|scopes| scopes.push(scope));
    }
}
