//! The options of one run.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use depute_actors::budget::Account;
use depute_actors::fault::{Checkpoint, Fault, Injector};
use depute_actors::journal::Work;
use depute_actors::session::Shape;
use depute_actors::{Bus, Events};
use depute_messages::model::{Model, NamedModel};
use depute_messages::{Budget, Caller, CapabilitySet, HostData, Name, Report, RunId};
use futures_util::future::BoxFuture;
use serde_json::Value;

use crate::models::Choices;
use crate::remote::ForWorkers;
use crate::{Run, Runtime, Settlement, StartError};

/// A run that has not started. Await it for its [`Report`], or [`start`](Self::start) it for a handle.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # use depute::*;
/// # let model = testing::ScriptedModel::new(|_| Reply::text("Hello."));
/// # let runtime = Runtime::builder().model(model).posture(Posture::new("clerk")).build()?;
/// struct Tenant(&'static str);
/// let account = Account::with_tokens(1_000_000);
///
/// let report = runtime.run("clerk", "Greet them.").data(Tenant("acme")).account(&account).await?;
/// assert_eq!(report.data::<Tenant>().unwrap().0, "acme");
/// assert_eq!(account.balance().tokens_spent, report.usage.tokens);
/// # Ok(()) }
/// ```
#[must_use = "a run does nothing until it is awaited or started"]
pub struct RunBuilder {
    pub(crate) runtime: Runtime,
    pub(crate) origin: Origin,
    pub(crate) id: Option<RunId>,
    pub(crate) budget: Budget,
    pub(crate) capabilities: Option<CapabilitySet>,
    pub(crate) data: HostData,
    pub(crate) models: Choices,
    pub(crate) account: Option<Account>,
    pub(crate) stored_account: Option<String>,
    pub(crate) cache_scope: Option<Name>,
    pub(crate) faults: Option<Injector>,
    pub(crate) shape: Option<Arc<Shape>>,
    pub(crate) note: Value,
    pub(crate) settlements: Option<HashMap<String, Settlement>>,
    pub(crate) events: Bus,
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

impl RunBuilder {
    pub(crate) fn new(runtime: Runtime, origin: Origin) -> Self {
        Self {
            runtime,
            origin,
            id: None,
            budget: Budget::new(),
            capabilities: None,
            data: HostData::default(),
            models: Choices::default(),
            account: None,
            stored_account: None,
            cache_scope: None,
            faults: None,
            shape: None,
            note: Value::Null,
            settlements: None,
            events: Bus::default(),
        }
    }

    /// Gives the run its id. If the journal has a run of that id, nothing new starts: the handle is
    /// attached to that run, and gives its report. One that has lost its owner is resumed.
    ///
    /// So whoever can name an id can read its run: put the tenant into [`RunId::from_key`].
    pub fn id(self, id: RunId) -> Self {
        Self { id: Some(id), ..self }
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

    /// Sends `note` with each child that runs in a pool, for the worker to [prepare](crate::Worker::prepare)
    /// it with: the tenant's name, say, but no key. It counts as host data, and no other host data travels.
    pub fn tell_workers(self, note: Value) -> Self {
        self.data(ForWorkers(note))
    }

    /// Replaces the runtime's default model, and so its key, for this run. Roles keep their models.
    pub fn model(mut self, model: impl Model) -> Self {
        self.models.default = Some(NamedModel::new(model, None));
        self
    }

    /// Replaces the model of one role for this run.
    pub fn role(mut self, role: impl AsRef<str>, model: impl Model) -> Self {
        self.models.roles.insert(role.as_ref().into(), NamedModel::new(model, None));
        self
    }

    /// Draws on `account`, besides keeping to the run's own budget.
    pub fn account(self, account: &Account) -> Self {
        Self { account: Some(account.clone()), stored_account: None, ..self }
    }

    /// Draws on the account of this name in the journal's store, in place of an [`Account`]. Its
    /// ceiling holds across all the processes that share the store.
    pub fn stored_account(self, account: impl Into<String>) -> Self {
        Self { stored_account: Some(account.into()), account: None, ..self }
    }

    /// Stores `note` with the run, for whoever resumes it: the tenant's name, say, but no key.
    pub fn note(self, note: Value) -> Self {
        Self { note, ..self }
    }

    /// For a resume: says what became of the interrupted [`Write`](depute_messages::Write) with this
    /// `key`. Of one that is not settled, the model is told that its outcome is unknown.
    pub fn settle(mut self, key: impl Into<String>, settlement: Settlement) -> Self {
        self.settlements.get_or_insert_default().insert(key.into(), settlement);
        self
    }

    /// Shares cached results with the runs that name the same scope, such as one tenant's, and with no others.
    pub fn cache_scope(self, scope: impl AsRef<str>) -> Self {
        Self { cache_scope: Some(scope.as_ref().into()), ..self }
    }

    /// For tests: asks `injector` at each checkpoint of each session whether a fault strikes.
    pub fn inject_faults(
        self,
        injector: impl Fn(&Caller, Checkpoint) -> Option<Fault> + Send + Sync + 'static,
    ) -> Self {
        Self { faults: Some(Box::new(injector)), ..self }
    }

    /// A stream of the events of the run's whole tree, from the first on. Each stream is read at its own pace.
    pub fn events(&self) -> Events {
        self.events.subscribe(self.runtime.0.settings.event_buffer)
    }

    /// Starts the run. With a journal, it returns once the run is stored.
    pub async fn start(self) -> Result<Run, StartError> {
        self.launch().await
    }

    /// Starts the run, with a stream of the events of its whole tree from the first on.
    pub async fn watch(self) -> Result<(Run, Events), StartError> {
        let events = self.events();
        Ok((self.start().await?, events))
    }
}

impl IntoFuture for RunBuilder {
    type Output = Result<Report, StartError>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { Ok(self.start().await?.await) })
    }
}

impl fmt::Debug for RunBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunBuilder").field("id", &self.id).field("budget", &self.budget).finish_non_exhaustive()
    }
}
