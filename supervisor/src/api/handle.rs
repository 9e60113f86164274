//! What the host can do to a run in progress.

use std::fmt;
use std::future::pending;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use depute_actors::node::{SessionNode, TaskGuard};
use depute_actors::state::{Ending, Fact};
use depute_messages::chat::{ToolCall, ToolResult};
use depute_messages::inbox::{InboxError, UserMessage};
use depute_messages::output::{Output, Wire};
use depute_messages::store::StoreError;
use depute_messages::tool::ToolSpec;
use depute_messages::{
    Blob, Budget, CallKey, Caller, Delegation, Refusal, ResultHandle, RunId, SessionId, SessionView, Stop, Task, text,
};
use tokio::runtime::Handle;
use tokio::time::timeout;

use crate::catalog::Resolved;
use crate::tree::RunContext;
use crate::tree::children::{self, Children, Until};
use crate::tree::node::{Body, Node};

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
pub struct RunHandle(Arc<(Caller, OnceLock<Owned>)>);

/// What a handle has of a run that this process owns. It leads to no host data once the run has ended, since a
/// host may put the handle into that data.
struct Owned {
    run: Arc<RunContext>,
    root: Arc<Resolved>,
    limits: Budget,
    /// Where the run's tasks are, since a handle may be used from any thread.
    tokio: Handle,
    /// How many calls the host has made, in all the run's lives.
    calls: AtomicU32,
}

impl RunHandle {
    pub(super) fn new(root: &Caller) -> Self {
        Self(Arc::new((root.without_data(), OnceLock::new())))
    }

    pub(super) fn set_run(&self, run: Arc<RunContext>, root: Arc<Resolved>, limits: Budget) {
        let calls = {
            let state = run.state();
            let named = &state.named(0, CallKey::of_host(0)).all;
            let keys = state.sessions[0].progress().children.last().map(|&(key, _)| key).into_iter();
            let keys = keys.chain(named.keys().copied()).chain(named.values().filter_map(|child| child.successor));
            keys.filter(|key| key.is_hosts()).max().map_or(0, |key| key.index + 1).into()
        };
        self.0.1.get_or_init(|| Owned { run, root, limits, tokio: Handle::current(), calls });
    }

    pub(super) fn caller(&self) -> &Caller {
        &self.0.0
    }

    pub(super) fn is_attached(&self) -> bool {
        self.0.1.get().is_none()
    }

    fn owned(&self) -> Result<&Owned, Refusal> {
        self.0.1.get().ok_or(Refusal::OnlyAttached)
    }

    pub(super) fn root(&self) -> Result<Arc<Node>, Refusal> {
        self.owned()?.run.node(0).ok_or(Refusal::Stopping)
    }

    /// The host's children, for a new call.
    fn children(&self) -> Result<Children<'_>, Refusal> {
        let Owned { run, root, calls, .. } = self.owned()?;
        let by = CallKey::of_host(calls.fetch_add(1, Relaxed));
        Ok(Children { run, resolved: root, caller: self.caller(), parent: 0, in_progress: &run.hosts_children, by })
    }

    pub(super) fn stop(&self, cause: Stop) {
        let (caller, run) = (self.caller(), self.0.1.get().map(|owned| &owned.run));
        // The cancel is recorded now, since the ending may be a grace period away. A worker cannot end its job for good.
        if let Some(run) = run.filter(|run| cause == Stop::Cancelled && !caller.is_stopping() && run.owner.is_none()) {
            run.state().record(caller.session(), Fact::Stopped);
        }
        let is_final = cause == Stop::Suspended && run.is_some_and(|run| !run.has_journal());
        // If the node has not started yet, it will see the mark when it does.
        caller.mark(if is_final { Stop::Cancelled } else { cause });
        let _ = self.root().map(|root| root.address().stop(cause));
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

    /// Starts no more requests or calls, and [suspends](Self::suspend) the run once those in flight have finished, or
    /// after `limit`. A suspend or a cancel in the meantime cuts them at once.
    ///
    /// So nothing that was paid for is lost, and a run whose last request is in flight ends by itself.
    pub fn drain(&self, limit: Duration) {
        let (Ok(Owned { run, tokio, .. }), handle) = (self.owned(), self.clone()) else { return };
        run.shared.is_draining.store(true, SeqCst);
        let run = run.clone();
        tokio.spawn(async move {
            let _ = timeout(limit, run.until_idle()).await;
            handle.suspend();
        });
    }

    /// Ends a run that was [opened](crate::Runtime::open), as a success. Children that still run are cancelled.
    ///
    /// A batch from [`delegate_all`](crate::Runtime::delegate_all) ends by itself, so to close one is to cancel it.
    pub fn close(&self) {
        match self.root().ok().filter(|root| !root.context.is_stopping_or_late()) {
            Some(root) if root.body == Body::Open => root.ended(Ending::Answer(String::new())),
            Some(root) if root.body == Body::Batch => self.cancel(),
            _ => {}
        }
    }

    /// The run's limits, with the defaults of its posture and its runtime filled in.
    pub fn budget(&self) -> Budget {
        self.owned().map(|owned| owned.limits).unwrap_or_default()
    }

    /// Every session that has started, parents first. It is empty once the run has its report.
    pub fn snapshot(&self) -> Vec<SessionView> {
        self.owned().map(|owned| owned.run.snapshot()).unwrap_or_default()
    }

    /// Cancels one session at any depth, with its descendants, and returns whether it had yet to end.
    /// Its parent reads its `Output` and goes on.
    pub fn cancel_session(&self, session: SessionId) -> bool {
        self.owned().is_ok_and(|owned| owned.run.cancel_session(session, self.caller().is_stopping()))
    }

    /// Sends a message to the root, or [to](UserMessage::to) any session, which reads it at its next turn.
    ///
    /// It is durable with the next commit. If the session ends without having read it, the report lists it as `undelivered`.
    pub fn send(&self, message: impl Into<UserMessage>) -> Result<(), InboxError> {
        let why = "this process does not have the run; if that has not ended, send it through the journal";
        let root = self.root().ok().filter(|root| !root.context.caller.is_stopping());
        root.ok_or_else(|| InboxError::Undelivered(why.to_owned()))?.send(message.into())
    }

    /// Gives the root the handle of `text`. A child gets it when its task or its context names it.
    pub fn set_aside(&self, text: impl Into<String>) -> Result<ResultHandle, Refusal> {
        let (root, blob) = (self.root()?, Blob::new(text.into()));
        let handle = blob.handle;
        root.run.state().keep(self.caller().session(), blob);
        Ok(handle)
    }

    /// The text of `handle`, if a session that has not been freed holds it. The root's handles, which include those
    /// that its answer passes on, can still be read once the run has ended.
    pub async fn read_result(&self, handle: ResultHandle) -> Result<Option<String>, StoreError> {
        let Some((run, held)) = self.owned().ok().and_then(|it| Some((&it.run, it.run.state().held(handle)?))) else {
            return Ok(None);
        };
        Ok(Some(run.shared.recorder.text(handle, held).await?.to_string()))
    }

    /// The tools by which a model in the root's place would reach postures, for a model that the host runs itself.
    pub fn tools(&self) -> Vec<ToolSpec> {
        self.owned().map(|owned| owned.run.resolver.reaching(&owned.root.authority)).unwrap_or_default()
    }

    /// Calls one of the [`tools`](Self::tools) as a model would, through the same hooks, parser and
    /// gateway, and gives what that model would read. Dropping the future cancels the child.
    pub async fn call_tool(&self, call: &ToolCall) -> ToolResult {
        let tools = self.tools();
        let (Ok(children), true) = (self.children(), tools.iter().any(|tool| *tool.name == call.name)) else {
            let (name, offered) = (text::cut(&call.name, 128), text::list(tools.iter().map(|tool| &tool.name)));
            return ToolResult::error(format_args!(
                "there is no tool `{name}`; the tools that you may call: {offered}"
            ));
        };
        let result = match self.root().ok().as_ref().and_then(TaskGuard::new) {
            Some(root) => root.call(children.by, call).await,
            None => None,
        };
        let mut result = result.unwrap_or_else(|| {
            ToolResult::delegation(Wire::refused("", 1, Refusal::Stopping.to_string()).to_json(), true)
        });
        result.call_id.clone_from(&call.id);
        result
    }

    /// Starts a child in the background, through the gateway. Its `Output` comes from a wait.
    pub async fn start_child(&self, delegation: Delegation) -> Result<SessionId, Refusal> {
        children::start(&self.root()?, self.children()?.by, delegation).await
    }

    /// Waits until one of `children` has ended, and takes the `Output`s of all that have. No ids
    /// mean all the host's children. Each `Output` is given once, so the list is empty when none is left.
    ///
    /// It is safe to cancel, as with a timeout. Once the run is suspended, it takes nothing and fails with
    /// [`Refusal::Stopping`].
    pub async fn wait_any(&self, children: &[SessionId]) -> Result<Vec<Output>, Refusal> {
        self.children()?.wait(children, Until::Any, pending()).await
    }

    /// As [`wait_any`](Self::wait_any), but until all of them have ended.
    pub async fn wait_all(&self, children: &[SessionId]) -> Result<Vec<Output>, Refusal> {
        self.children()?.wait(children, Until::All, pending()).await
    }

    /// Cancels one of the host's children, or its latest continuation, and gives its `Output` once it has stopped.
    pub async fn cancel_child(&self, child: SessionId) -> Result<Output, Refusal> {
        self.children()?.cancel(child).await
    }

    /// Frees the transcripts of one of the host's children that has ended, and of its continuations, so that it can
    /// no longer be continued. A run that stays open keeps them until then. The report and the journal lose nothing.
    pub fn release_child(&self, child: SessionId) -> Result<(), Refusal> {
        self.children()?.release(child)
    }

    /// Takes up one of the host's children that has ended, with its history, on a fresh `budget`.
    /// It counts as a delegation, and dropping the future cancels it.
    pub async fn continue_child(
        &self,
        child: SessionId,
        task: impl Into<Task>,
        budget: Budget,
    ) -> Result<Output, Refusal> {
        children::continue_child(&self.root()?, self.children()?.by, child, task.into(), budget).await
    }
}

impl fmt::Debug for RunHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunHandle").field("id", &self.id()).finish_non_exhaustive()
    }
}
