//! The one gate that every delegation passes, whoever asks for it.
//!
//! The host's middleware runs around [`attempt`], which has the checks and runs again on each `next`.

mod attempt;
mod chain;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use depute_messages::chat::Message;
use depute_messages::output::{Output, Status};
use depute_messages::{Budget, CallKey, Refusal, SessionId, Task};
use parking_lot::Mutex;

use super::children::Children;
use super::node::{Node, Strays};
use crate::catalog::Route;

/// What no middleware can change about a delegation.
pub(crate) struct Order<'a> {
    pub(crate) parent: &'a Arc<Node>,
    pub(crate) route: &'a Arc<Route>,
    pub(crate) overrides: Budget,
    /// The parent's call that asks for it.
    pub(crate) key: CallKey,
    /// Whether the parent can name the child later.
    pub(crate) is_named: bool,
    /// The conversation that the child takes up.
    pub(crate) conversation: &'a [Message],
    /// The session that had that conversation, unless it came from the cache.
    pub(crate) after: Option<SessionId>,
    /// Where the ending of a child goes if the delegation is dropped.
    pub(crate) strays: Option<&'a Strays>,
    /// The children that this call started before the run was resumed. Each is `None` once it has been taken up.
    resumable: Mutex<Vec<Option<usize>>>,
    attempts: AtomicUsize,
}

impl<'a> Order<'a> {
    pub(crate) fn new(parent: &'a Arc<Node>, key: CallKey, route: &'a Arc<Route>, overrides: Budget) -> Self {
        let resumable = parent.context.read(|session| session.attempts(key).map(Some).collect::<Vec<_>>()).into();
        let (is_named, conversation, after, strays, attempts) = Default::default();
        Self { parent, route, overrides, key, is_named, conversation, after, strays, resumable, attempts }
    }

    /// The parent's children, if this is to be one that it can name.
    fn named(&self) -> Option<Children<'a>> {
        self.is_named.then(|| self.parent.children(self.key))
    }

    /// The index of the child that the next attempt started before the resume, if it did.
    fn next_resumable(&self) -> Option<usize> {
        *self.resumable.lock().get(self.attempts.fetch_add(1, Relaxed))?
    }

    fn take_up(&self, index: usize) {
        self.resumable.lock().iter_mut().for_each(|child| _ = child.take_if(|child| *child == index));
    }
}

/// Passes `task` through the middleware and the checks, and waits for the child.
pub(crate) async fn delegate(order: &Order<'_>, task: Task) -> Result<Output, Refusal> {
    let result = match order.parent.run.settings.middleware.is_empty() {
        true => attempt::attempt(order, task, order.strays).await.map(|finished| finished.output),
        false => Box::pin(chain::run(order, task)).await,
    };
    let left: Vec<_> = order.resumable.lock().iter().flatten().copied().collect();
    warned(order.parent, result, &end_abandoned(order.parent, &left))
}

/// Ends the `children` from before a resume that will not be taken up, and returns their writes.
pub(super) fn end_abandoned(parent: &Node, children: &[usize]) -> Vec<usize> {
    if children.is_empty() {
        return Vec::new();
    }
    parent.run.end_unfinished(children, Status::Cancelled, parent.context.caller.is_set_aside());
    let state = parent.run.state();
    children.iter().flat_map(|&child| state.writes_of(child)).collect()
}

/// `result`, which unless it is a success also names these `writes` of other attempts.
fn warned(parent: &Node, result: Result<Output, Refusal>, writes: &[usize]) -> Result<Output, Refusal> {
    let mut output = result.map_err(|refusal| after_writes(parent, refusal, writes))?;
    if !output.status.is_success() && !writes.is_empty() {
        output.error.push_str(&parent.run.state().describe_writes(writes));
    }
    Ok(output)
}

/// Refuses the call `key` ahead of the gateway, which it may have passed before a resume.
pub(super) fn refuse_again(parent: &Node, key: CallKey, refusal: Refusal) -> Refusal {
    let children = parent.context.read(|session| session.attempts(key).collect::<Vec<_>>());
    after_writes(parent, refusal, &end_abandoned(parent, &children))
}

/// `refusal`, which also names these `writes`.
fn after_writes(parent: &Node, refusal: Refusal, writes: &[usize]) -> Refusal {
    let warning = parent.run.state().describe_writes(writes);
    if warning.is_empty() { refusal } else { refusal.after_writes(warning) }
}
