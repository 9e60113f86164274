//! The runtime: what a host keeps for its lifetime and starts runs from.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use depute_actors::node::Services;
use depute_actors::state::Work;
use depute_actors::{Bus, Events};
use depute_messages::chat::Message;
use depute_messages::model::Caveat;
use depute_messages::{Budget, Delegation, Name, RunId, Stop, Task};
use parking_lot::{Mutex, RwLock};

use super::extract::Shapes;
use super::launch::Origin;
use super::live::Live;
use super::{RunBuilder, RuntimeBuilder};
use crate::catalog::{Choices, Models, Resolver};
use crate::durable::Journal;
use crate::pools::Pools;
use crate::tree::Settings;

/// Holds the models, tools and postures, and starts runs. Clones share it, and any task may use one.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// use depute::testing::ScriptedModel;
/// use depute::{Budget, Posture, Reply, Runtime, ToolCall};
///
/// let model = ScriptedModel::new(|request| match (request.posture(), request.turn()) {
///     ("lead", 0) => Reply::calls([ToolCall::delegate("clerk", "Where is order 7?")]),
///     _ => Reply::text("It left on Monday."),
/// });
/// let runtime = Runtime::builder().model(model).postures([Posture::new("lead"), Posture::new("clerk")]).build()?;
///
/// let report = runtime.run("lead", "Find order 7.").budget(Budget::new().tokens(50_000)).await?;
/// assert_eq!(report.output.result, "It left on Monday.");
/// assert_eq!(report.sessions.len(), 2);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Runtime(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    pub(crate) settings: Arc<Settings>,
    pub(crate) services: Arc<Services>,
    pub(crate) resolver: RwLock<Arc<Resolver>>,
    pub(crate) choices: Choices,
    /// `choices`, ready for a run that changes none of them.
    pub(crate) models: Option<Arc<Models>>,
    /// The caveats that have been logged, each with its model's name, so that no run repeats one.
    pub(crate) warned: Mutex<HashSet<(Name, Caveat)>>,
    pub(crate) live: Arc<Live>,
    pub(crate) events: Bus,
    pub(crate) shapes: Shapes,
    pub(crate) journal: Option<Journal>,
    pub(crate) pools: Option<Pools>,
}

/// How busy a runtime is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Load {
    /// Runs in progress, with those whose report is still with the sink.
    pub runs: usize,
    /// Model requests in flight.
    pub requests: usize,
}

impl Runtime {
    /// Starts to describe a runtime.
    pub fn builder() -> RuntimeBuilder {
        RuntimeBuilder::default()
    }

    /// A run in which the posture of this name is the root, and does `task`.
    pub fn run(&self, posture: impl Into<String>, task: impl Into<Task>) -> RunBuilder {
        let task = task.into();
        let opening = vec![Message::User(task.prompt())];
        RunBuilder::new(self.clone(), Origin::New(Some(posture.into().into()), Work::Session(opening)))
            .set_aside_attachments(task.attachments)
    }

    /// A run in which the host itself delegates, through the same gateway as a model.
    ///
    /// The report's `output` is the child's. If the gateway refused, `delegated[0]` has the cause.
    pub fn delegate(&self, delegation: Delegation) -> RunBuilder {
        self.delegate_all([delegation])
    }

    /// A run in which the host makes many delegations at once, under one budget.
    ///
    /// The report's `delegated` has their results in order. Its `output` is a success only if all are.
    pub fn delegate_all(&self, delegations: impl IntoIterator<Item = Delegation>) -> RunBuilder {
        let mut delegations = Vec::from_iter(delegations);
        let attachments =
            Vec::from_iter(delegations.iter_mut().flat_map(|it| std::mem::take(&mut it.task.attachments)));
        RunBuilder::new(self.clone(), Origin::New(None, Work::Host(delegations))).set_aside_attachments(attachments)
    }

    /// A run with no model above it, in which the host starts children as it goes, under one budget.
    ///
    /// It lasts until the host [closes](crate::RunHandle::close) it, or its time is up.
    pub fn open(&self) -> RunBuilder {
        RunBuilder::new(self.clone(), Origin::New(None, Work::Open))
    }

    /// As [`open`](Self::open), but the host has the routes, the depth cap and the budgets of this posture.
    pub fn open_as(&self, posture: impl Into<String>) -> RunBuilder {
        RunBuilder::new(self.clone(), Origin::New(Some(posture.into().into()), Work::Open))
    }

    /// Takes up a run from the journal where it stopped. One that has ended only gives its report.
    ///
    /// Give it its host data, its model and its [`Account`](crate::Account) again, since none of
    /// them is stored. A budget or capabilities can only narrow those that it started with, and
    /// [`raise`](RunBuilder::raise) gives it more. It keeps
    /// its stored account, and to give it another is an error.
    pub fn resume(&self, run: RunId) -> RunBuilder {
        RunBuilder::new(self.clone(), Origin::Resume(run))
    }

    /// A new run, with a budget of its own, whose root has the history of that of `earlier`, and then `message`.
    ///
    /// It has the runtime's postures as they are now, and no more authority than `earlier` had.
    pub fn continue_run(&self, earlier: RunId, message: impl Into<Task>) -> RunBuilder {
        let message = message.into();
        RunBuilder::new(self.clone(), Origin::Continue(earlier, message.prompt()))
            .set_aside_attachments(message.attachments)
    }

    /// The changes to the runtime's tools and postures from now on.
    pub fn events(&self) -> Events {
        self.0.events.subscribe(self.0.settings.event_buffer)
    }

    /// The limits of a run that sets none.
    pub fn default_budget(&self) -> Budget {
        self.0.settings.default_budget
    }

    /// How busy it is now.
    pub fn load(&self) -> Load {
        Load { runs: self.0.live.count(), requests: self.0.services.permits.in_use() }
    }

    /// Refuses new runs, gives those in progress `grace` to end, and cancels the rest.
    ///
    /// It returns once every tree has stopped and the `on_finish` sink is done with every report.
    pub async fn shutdown(&self, grace: Duration) {
        self.0.live.shutdown(grace, Stop::Cancelled).await;
        self.0.events.close();
    }

    /// As [`shutdown`](Self::shutdown), but [suspends](crate::RunHandle::suspend) the rest, for another process to resume.
    pub async fn hand_over(&self, grace: Duration) {
        self.0.live.shutdown(grace, Stop::Suspended).await;
        self.0.events.close();
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runtime").field("load", &self.load()).finish_non_exhaustive()
    }
}
