//! The options of one run.

use std::fmt;
use std::sync::Arc;

use depute_actors::Events;
use depute_actors::budget::Account;
use depute_actors::fault::{Checkpoint, Fault};
use depute_actors::state::Observer;
use depute_messages::chat::Message;
use depute_messages::model::{Model, NamedModel};
use depute_messages::{Attachment, Blob, Budget, Caller, CapabilitySet, Report, RunId};
use futures_util::future::BoxFuture;
use serde_json::Value;

use super::launch::{self, Launch, Options, Origin};
use super::{Run, Runtime};
use crate::durable::Settlement;
use crate::error::StartError;
use crate::pools::ForWorkers;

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
    pub(super) launch: Launch,
}

impl RunBuilder {
    pub(super) fn new(runtime: Runtime, origin: Origin) -> Self {
        Self { launch: Launch { runtime, origin, options: Options::default() } }
    }

    fn with(self, change: impl FnOnce(Options) -> Options) -> Self {
        Self { launch: Launch { options: change(self.launch.options), ..self.launch } }
    }

    /// Gives the run its id. If the journal has a run of that id, nothing new starts: the handle is
    /// attached to that run, and gives its report. One that has lost its owner is resumed.
    ///
    /// Its [events](Self::events) start with those that the journal can tell of, and then follow the run.
    ///
    /// So whoever can name an id can read its run: put the tenant into [`RunId::from_key`].
    pub fn id(self, id: RunId) -> Self {
        self.with(|it| Options { id: Some(id), ..it })
    }

    /// Gives the run the [id](Self::id) that follows from `name`, as [`RunId::from_key`] does. The journal lists it by that name.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        let name = name.into();
        self.launch.options.id = Some(RunId::from_key(&name));
        self.launch.options.name = Some(name);
        self
    }

    /// Labels the run in the journal, such as with its tenant, to [find](crate::Journal::find), bill and delete it by.
    ///
    /// A key has 1 to 128 bytes, a value up to 512, and a run up to 64 labels. A run that
    /// [continues](Runtime::continue_run) another starts with that one's labels.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.launch.options.labels.insert(key.into(), value.into());
        self
    }

    /// Has the root, or each child of the host, answer in JSON that matches this JSON Schema, whatever its posture says.
    /// The report has the parsed [`answer`](Report::answer). For a Rust type, see [`extract`](Self::extract).
    pub fn output_schema(self, schema: Value) -> Self {
        self.with(|it| Options { schema: Some(schema), ..it })
    }

    /// For [`Runtime::run`]: gives the root the conversation that came before its task, oldest first.
    ///
    /// It starts with a user's message, has no two answers in a row, and has each call's result next to the call.
    pub fn history(self, messages: impl IntoIterator<Item = Message>) -> Self {
        self.with(|it| Options { history: messages.into_iter().collect(), ..it })
    }

    /// For [`Runtime::continue_run`]: goes on under this posture, which gets no more authority than the earlier run had.
    pub fn posture(self, posture: impl AsRef<str>) -> Self {
        self.with(|it| Options { posture: Some(posture.as_ref().into()), ..it })
    }

    /// Gives the root the handle of `text`, which is [`ResultHandle::of`](depute_messages::ResultHandle::of) it. Name
    /// that in a task, and a model can search the text or pass it on without reading it all.
    pub fn set_aside(mut self, text: impl Into<String>) -> Self {
        self.launch.options.texts.push(Blob::new(text.into()));
        self
    }

    /// Gives the root the handles of `attachments`. It sees one where its [history](Self::history) or its task has that one's
    /// marker. One that is named only by its handle it can pass to a child unseen.
    pub fn set_aside_attachments(mut self, attachments: impl IntoIterator<Item = Attachment>) -> Self {
        self.launch.options.texts.extend(attachments.into_iter().map(|attachment| attachment.blob()));
        self
    }

    /// Limits the whole tree. What it leaves unset comes from the root's posture, and then from the runtime.
    pub fn budget(self, budget: Budget) -> Self {
        self.with(|it| Options { budget, ..it })
    }

    /// For a resume: gives the run these totals in place of its own, up to its root's `max_budget`. What it leaves
    /// unset stays as it was, and so does the limit on turns. The journal keeps the change.
    pub fn raise(self, totals: Budget) -> Self {
        self.with(|it| Options { raise: totals, ..it })
    }

    /// Names the tools and routes that the run holds (default: all that is registered).
    pub fn capabilities(self, capabilities: impl Into<CapabilitySet>) -> Self {
        self.with(|it| Options { capabilities: Some(capabilities.into()), ..it })
    }

    /// Attaches a value that tools, hooks and middleware read with [`Caller::data`], one of each type.
    ///
    /// A run that carries data shares cached results with no other, unless it names a [scope](Self::cache_scope).
    pub fn data<T: Send + Sync + 'static>(mut self, value: T) -> Self {
        self.launch.options.data.insert(value);
        self
    }

    /// Sends `note` with each child that runs in a pool, for the worker to [prepare](crate::Worker::prepare)
    /// it with: the tenant's name, say, but no key. It counts as host data, and no other host data travels.
    pub fn tell_workers(self, note: Value) -> Self {
        self.data(ForWorkers(note))
    }

    /// Replaces the runtime's default model, and so its key, for this run. Roles keep their models.
    pub fn model(mut self, model: impl Model) -> Self {
        self.launch.options.models.default = Some(NamedModel::new(model, None));
        self
    }

    /// Replaces the model of one role for this run.
    pub fn role(mut self, role: impl AsRef<str>, model: impl Model) -> Self {
        self.launch.options.models.roles.insert(role.as_ref().into(), NamedModel::new(model, None));
        self
    }

    /// Draws on `account`, besides keeping to the run's own budget.
    pub fn account(self, account: &Account) -> Self {
        self.with(|it| Options { account: Some(account.clone()), stored_account: None, ..it })
    }

    /// Draws on the account of this name in the journal's store, in place of an [`Account`]. Its
    /// ceiling holds across all the processes that share the store.
    pub fn stored_account(self, account: impl Into<String>) -> Self {
        self.with(|it| Options { stored_account: Some(account.into()), account: None, ..it })
    }

    /// Stores `note` with the run, for whoever resumes it: the tenant's name, say, but no key.
    pub fn note(self, note: Value) -> Self {
        self.with(|it| Options { note, ..it })
    }

    /// For a resume: says what became of the interrupted [`Write`](depute_messages::Write) with this
    /// `key`. Of one that is not settled, the model is told that its outcome is unknown.
    pub fn settle(mut self, key: impl Into<String>, settlement: Settlement) -> Self {
        self.launch.options.settlements.insert(key.into(), settlement);
        self
    }

    /// Shares cached results with the runs that name the same scope, such as one tenant's, and with no others.
    pub fn cache_scope(self, scope: impl AsRef<str>) -> Self {
        self.with(|it| Options { cache_scope: Some(scope.as_ref().into()), ..it })
    }

    /// For tests: asks `injector` at each checkpoint of each session whether a fault strikes.
    pub fn inject_faults(
        self,
        injector: impl Fn(&Caller, Checkpoint) -> Option<Fault> + Send + Sync + 'static,
    ) -> Self {
        self.with(|it| Options { faults: Some(Arc::new(injector)), ..it })
    }

    /// For depute's own tests: shows `observer` the run's state after each fact that is stored.
    #[doc(hidden)]
    pub fn observe_state(self, observer: Observer) -> Self {
        self.with(|it| Options { observer: Some(observer), ..it })
    }

    /// A stream of the events of the run's whole tree, from the first on. Each stream is read at its own pace.
    pub fn events(&self) -> Events {
        self.launch.options.events.subscribe(self.launch.runtime.0.settings.event_buffer)
    }

    /// Starts the run. With a journal, it returns once the run is stored.
    pub async fn start(self) -> Result<Run, StartError> {
        launch::start(self.launch).await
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
        f.debug_struct("RunBuilder")
            .field("id", &self.launch.options.id)
            .field("budget", &self.launch.options.budget)
            .finish_non_exhaustive()
    }
}
