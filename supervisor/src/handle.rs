//! What the host can do to a run in progress.

use std::fmt;
use std::sync::{Arc, OnceLock};

use depute_actors::history::Ending;
use depute_actors::{Flight, Node};
use depute_messages::chat::{ToolCall, ToolResult};
use depute_messages::output::Output;
use depute_messages::tool::ToolSpec;
use depute_messages::{Activity, Budget, Caller, Delegation, Refusal, RunId, SessionId, SessionView, Stop, Task, text};

use crate::node::{self, Context, Line};
use crate::steering::{self, Until};

/// Watches and steers a run, from any task. Dropping it does nothing.
///
/// The children that the host starts are the root's in budget and authority, but the root's model
/// neither sees nor names them. They are cancelled when the root ends. A handle that only
/// [attached](crate::RunBuilder::id) to a run can do no more than cancel it.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # use depute::*;
/// # let model = testing::ScriptedModel::new(|_| Reply::text("Done."));
/// # let runtime = Runtime::builder().model(model).posture(Posture::new("clerk")).build()?;
/// let run = runtime.open().start().await?;
/// let child = run.start_child(Delegation::new("clerk", "File order 7.")).await?;
/// assert_eq!(run.wait_all(&[child]).await?[0].result, "Done.");
/// run.close();
/// assert_eq!(run.await.usage.delegations, 1);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct RunHandle(Arc<(Caller, OnceLock<Arc<Context>>)>);

impl RunHandle {
    pub(crate) fn new(root: Caller) -> Self {
        Self(Arc::new((root, OnceLock::new())))
    }

    pub(crate) fn root_is(&self, root: &Arc<Context>) {
        self.0.1.get_or_init(|| root.clone());
    }

    pub(crate) fn caller(&self) -> &Caller {
        &self.0.0
    }

    pub(crate) fn root(&self) -> Result<&Arc<Context>, Refusal> {
        self.0.1.get().ok_or(Refusal::OnlyAttached)
    }

    pub(crate) fn stop(&self, cause: Stop) {
        let root = self.0.1.get();
        let is_final = cause == Stop::Suspended && root.is_some_and(|root| root.desk.run.journal.is_none());
        if let (Some(root), Stop::Cancelled) = (root, cause) {
            root.record_cancel();
        }
        // If the node is not known yet, it will see the mark when it starts.
        self.caller().mark(if is_final { Stop::Cancelled } else { cause });
        node::stop(self.caller(), self.0.1.get().map(|root| &root.actor), cause);
    }

    /// The run's id.
    pub fn id(&self) -> RunId {
        self.caller().run()
    }

    /// Cancels the run. Nothing new starts from now on; await the run to know that it has stopped.
    pub fn cancel(&self) {
        self.stop(Stop::Cancelled);
    }

    /// Stops the run as a cancel does, but leaves it in the journal to be resumed. Its report is
    /// `cancelled` and `resumable`. With no journal, this cancels it.
    pub fn suspend(&self) {
        self.stop(Stop::Suspended);
    }

    /// Ends a run that was [opened](crate::Runtime::open), as a success. Children that still run are cancelled.
    pub fn close(&self) {
        if let Some(root) = self.0.1.get().filter(|root| root.is_host() && !root.desk.is_stopping()) {
            root.ended(Ending::Answer(String::new()));
        }
    }

    /// The run's limits, with the defaults of its posture and its runtime filled in.
    pub fn budget(&self) -> Budget {
        self.root().map(|root| root.run.limits).unwrap_or_default()
    }

    /// Every session that has started, parents first. It is empty once the run has its report.
    pub fn snapshot(&self) -> Vec<SessionView> {
        let Ok(root) = self.root() else { return Vec::new() };
        // A session is not looked at under the lock, which its own flights take.
        let line = |line: &Line| match line {
            Line::Live(_, node) => node.upgrade().map(Err),
            Line::Dormant(report) => {
                let mut view = SessionView::from(report);
                view.activity = Activity::Queued;
                Some(Ok(view))
            }
            Line::Ended(report) => Some(Ok(report.into())),
            Line::Host => None,
        };
        let lines: Vec<_> = root.run.records.lock().sessions.iter().filter_map(line).collect();
        lines.into_iter().map(|line| line.unwrap_or_else(|node| node.view())).collect()
    }

    /// Cancels one session at any depth, with its descendants, and returns whether it had yet to end.
    /// Its parent reads its `Output` and goes on.
    pub fn cancel_session(&self, session: SessionId) -> bool {
        self.root().is_ok_and(|root| root.cancel_session(session))
    }

    /// The tools by which a model in the root's place would reach postures, for a model that the host runs itself.
    pub fn tools(&self) -> Vec<ToolSpec> {
        self.root().map(|root| root.run.seating.reaching(&root.seat.authority)).unwrap_or_default()
    }

    /// Calls one of the [`tools`](Self::tools) as a model would, through the same hooks, parser and
    /// gateway, and gives what that model would read. Dropping the future cancels the child.
    pub async fn call_tool(&self, call: &ToolCall) -> ToolResult {
        let tools = self.tools();
        let (Ok(root), true) = (self.root(), tools.iter().any(|tool| *tool.name == call.name)) else {
            let (name, offered) = (text::cut(&call.name, 128), text::list(tools.iter().map(|tool| &tool.name)));
            return ToolResult::error(format_args!(
                "there is no tool `{name}`; the tools that you may call: {offered}"
            ));
        };
        let result = match Flight::new(root) {
            Some(flight) => flight.call(root.next_host_key(), call).await,
            None => None,
        };
        let mut result = result.unwrap_or_else(|| root.read_refusal("", &Refusal::Stopping));
        result.call_id.clone_from(&call.id);
        result
    }

    /// Starts a child in the background, through the gateway. Its `Output` comes from a wait.
    pub async fn start_child(&self, delegation: Delegation) -> Result<SessionId, Refusal> {
        let root = self.root()?;
        steering::start(root, root.next_host_key(), delegation).await
    }

    /// Waits until one of `children` has ended, and takes the `Output`s of all that have. No ids
    /// mean all the host's children. Each `Output` is given once, so the list is empty when none is left.
    ///
    /// It is safe to cancel, as with a timeout. Once the run is suspended, it takes nothing and fails with
    /// [`Refusal::Stopping`].
    pub async fn wait_any(&self, children: &[SessionId]) -> Result<Vec<Output>, Refusal> {
        let root = self.root()?;
        steering::wait(root, root.next_host_key(), children, Until::Any, None).await
    }

    /// As [`wait_any`](Self::wait_any), but until all of them have ended.
    pub async fn wait_all(&self, children: &[SessionId]) -> Result<Vec<Output>, Refusal> {
        let root = self.root()?;
        steering::wait(root, root.next_host_key(), children, Until::All, None).await
    }

    /// Cancels one of the host's children, or its latest continuation, and gives its `Output` once it has stopped.
    pub async fn cancel_child(&self, child: SessionId) -> Result<Output, Refusal> {
        let root = self.root()?;
        steering::cancel(root, root.next_host_key(), child).await
    }

    /// Takes up one of the host's children that has ended, with its history, on a fresh `budget`.
    /// It counts as a delegation, and dropping the future cancels it.
    pub async fn continue_child(
        &self,
        child: SessionId,
        task: impl Into<Task>,
        budget: Budget,
    ) -> Result<Output, Refusal> {
        let root = self.root()?;
        steering::take_up(root, root.next_host_key(), child, task.into(), budget).await
    }
}

impl fmt::Debug for RunHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunHandle").field("id", &self.id()).finish_non_exhaustive()
    }
}
