//! The tasks that run a node's requests and calls. The node counts them, and ends only when none is left.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::task::{Context, Waker};

use depute_messages::chat::{ToolCall, ToolResult};
use depute_messages::{CallKey, LongWork};
use tokio::sync::Notify;

use super::NodeContext;
use crate::fault::Checkpoint;
use crate::state::{Ending, Entry, Fact};

/// How many tasks start together, which covers an ordinary turn.
const AT_ONCE: usize = 32;
/// How many more start between yields. tokio runs some 60 tasks in a yield, and a child's life is about 30.
const STRIDE: usize = 2;

/// A node, as its session and its tasks see it.
pub trait SessionNode: Send + Sync + Sized + 'static {
    /// What the node shares with them.
    fn context(&self) -> &NodeContext;

    /// Carries out one call. There is no result if the node stopped first.
    fn call(self: &Arc<Self>, key: CallKey, call: &ToolCall) -> impl Future<Output = Option<ToolResult>> + Send;

    /// Whether a call of `name` leads to the gateway.
    fn is_route(&self, name: &str) -> bool;

    /// The settings of its posture for long work, over those of its run.
    fn long_work(&self) -> LongWork;

    /// How many of the session's children run in the background.
    fn running(&self) -> usize;

    /// Takes in the messages that the store has for the run, ahead of a step that they would come too late for.
    fn collect_messages(&self) -> impl Future<Output = ()> + Send;

    /// A hook has rewritten a request, so the session's result is not to be cached.
    fn forbid_caching(&self);

    /// The session has no next step.
    fn ended(&self, ending: Ending);

    /// The last task has ended, after [`NodeContext::stop_tasks`].
    fn quiet(&self);

    /// The session has reached a point at which a test may inject a fault.
    fn reached(&self, checkpoint: Checkpoint);
}

/// The requests and calls that a node has in progress.
pub(super) struct Tasks {
    /// It starts at 1, and the node takes that 1 away when it stops, so 0 means stopped and idle.
    pub(super) count: AtomicUsize,
    /// The number of the last step that was launched.
    pub(super) launched: AtomicU64,
    pub(super) stopped: Notify,
    /// Wakes the calls that wait for an earlier one, when a call returns or raises an item.
    pub(super) moved: Notify,
    /// Whether a call has raised an item.
    pub(super) has_asked: AtomicBool,
}

impl Default for Tasks {
    fn default() -> Self {
        Self {
            count: 1.into(),
            launched: 0.into(),
            stopped: Notify::new(),
            moved: Notify::new(),
            has_asked: false.into(),
        }
    }
}

impl NodeContext {
    /// Records the result of the call `key`.
    pub(crate) fn returned(&self, key: CallKey, result: ToolResult) {
        self.record_step(Entry::Returned(key, result));
        self.tasks.moved.notify_waiters();
    }

    /// Has the call `key` wait until the call `behind` has its result.
    pub async fn wait_behind(&self, key: CallKey, behind: CallKey) {
        let mut is_recorded = false;
        loop {
            let moved = self.tasks.moved.notified();
            if !self.read(|session| session.progress().log.owes(behind)) {
                return;
            }
            // The earlier call may wait for days, and the run is let go only if its facts show that this one waits too.
            if !is_recorded && self.tasks.has_asked.load(SeqCst) {
                is_recorded = true;
                self.record(Fact::Queued { key, behind });
            }
            moved.await;
        }
    }
}

/// Keeps a node from ending. A task holds one for as long as it works for the node.
pub struct TaskGuard<N: SessionNode>(Arc<N>);

impl<N: SessionNode> TaskGuard<N> {
    /// A new guard, unless the node has stopped and its last task has ended.
    pub fn new(node: &Arc<N>) -> Option<Self> {
        let tasks = &node.context().tasks.count;
        tasks.fetch_update(SeqCst, SeqCst, |count| (count > 0).then(|| count + 1)).ok()?;
        Some(Self(node.clone()))
    }

    /// Runs `work` with a guard, by [`spawn_in_order`].
    ///
    /// Calls thus reach the ledger in call order, so that under a limit it is the first ones that run.
    pub fn launch_in_order<F: Future<Output = ()> + Send + 'static>(node: &Arc<N>, work: impl FnOnce(Self) -> F) {
        Self::new(node).map(work).into_iter().for_each(spawn_in_order);
    }

    /// Launches `work` for each of `items`, in order and [`paced`].
    pub async fn launch_each<T, F>(self, items: impl IntoIterator<Item = T>, work: impl Fn(Self, T) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        paced(items, |item| Self::launch_in_order(&self, |guard| work(guard, item))).await;
    }
}

impl<N: SessionNode> Deref for TaskGuard<N> {
    type Target = Arc<N>;

    fn deref(&self) -> &Arc<N> {
        &self.0
    }
}

impl<N: SessionNode> Drop for TaskGuard<N> {
    fn drop(&mut self) {
        if self.context().tasks.count.fetch_sub(1, SeqCst) == 1 {
            self.quiet();
        }
    }
}

/// Runs `work` up to its first wait, and the rest of it as a task.
pub fn spawn_in_order(work: impl Future<Output = ()> + Send + 'static) {
    let mut work = Box::pin(work);
    // The task's first poll replaces the waker, and sees whatever happened in between.
    if work.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
        tokio::spawn(work);
    }
}

/// Does `action` for each of `items`, a few at a time.
///
/// The first of many children thus get to their end while the last have yet to be started or stopped. Their memory
/// is used while it is still in the processor's cache, and no thread is held for long.
pub async fn paced<T>(items: impl IntoIterator<Item = T>, action: impl Fn(T)) {
    for (done, item) in items.into_iter().enumerate() {
        if done >= AT_ONCE && done % STRIDE == 0 {
            tokio::task::yield_now().await;
        }
        action(item);
    }
}
