//! Children that a parent can name: to start them in the background, wait for, cancel and continue them.
//!
//! A parent's model and the host do this through the same functions, each with children of its own.
//! Every child still starts at the gateway.

mod collect;
mod continuation;
mod resume;
mod view;

use std::sync::Arc;

use depute_actors::node::TaskGuard;
use depute_actors::state::Fact;
use depute_messages::output::Output;
use depute_messages::{CallKey, Delegation, Refusal, SessionId, Task};
use tracing::Instrument;

pub(crate) use self::collect::Until;
pub(crate) use self::continuation::continue_child;
pub(super) use self::resume::resume;
pub(crate) use self::view::{Children, Expected, InProgress};
use super::check_context;
use super::gateway::{self, Order};
use super::node::Node;
use crate::catalog::Route;

/// A named delegation in progress. It gets a result, whatever becomes of the future that makes it.
struct Pending {
    parent: Arc<Node>,
    key: CallKey,
    result: Result<Output, Refusal>,
}

impl Pending {
    /// `active` is the locked list of what the parent has in progress.
    fn new(parent: &Arc<Node>, key: CallKey, active: &mut view::Active) -> Self {
        active.calls.insert(key, Vec::new());
        Self { parent: parent.clone(), key, result: Err(Refusal::Stopping) }
    }

    async fn follow(mut self, mut order: Order<'_>, task: Task) -> Result<Output, Refusal> {
        order.is_named = true;
        self.result = gateway::delegate(&order, task).await;
        self.result.clone()
    }

    async fn in_background(self, parent: TaskGuard<Node>, route: Arc<Route>, delegation: Delegation) {
        let order = Order::new(&parent, self.key, &route, delegation.budget);
        if let Err(refusal) = self.follow(order, delegation.task).instrument(parent.context.trace.span()).await {
            parent.refused(&route.name, &refusal);
        }
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        let (key, caller) = (self.key, &self.parent.context.caller);
        let result = Box::new(std::mem::replace(&mut self.result, Err(Refusal::Stopping)));
        self.parent.children(key).change(key, |active, state| {
            state.record_ending(caller.session(), Fact::Concluded { key, result }, caller.is_set_aside());
            active.calls.remove(&key);
        });
    }
}

/// Delegates and waits, as any parent can, but keeps the child so that it can be continued.
pub(super) async fn delegate(order: Order<'_>, task: Task) -> Result<Output, Refusal> {
    let (parent, key) = (order.parent, order.key);
    parent.children(key).with(|active, _| Pending::new(parent, key, active)).follow(order, task).await
}

/// Starts a child for the call `key`, and returns once it has passed the gateway.
pub(crate) async fn start(parent: &Arc<Node>, key: CallKey, delegation: Delegation) -> Result<SessionId, Refusal> {
    let children = parent.children(key);
    // After a resume, the child may be running already.
    if children.background_id().is_none() {
        let is_kept = if parent.run.has_journal() { check_context(&delegation) } else { Ok(()) };
        let route = is_kept.and_then(|()| parent.run.resolver.route(&parent.resolved, &delegation.posture));
        let route = route.inspect_err(|refusal| parent.refused(&delegation.posture, refusal))?;
        let asked = Fact::Backgrounded { key, id: SessionId::random(), delegation: Box::new(delegation.clone()) };
        let child = children.with(|active, state| {
            state.attach(parent.context.caller.session(), &delegation.task.attachments);
            state.record(parent.context.caller.session(), asked);
            Pending::new(parent, key, active)
        });
        TaskGuard::launch_in_order(parent, |guard| child.in_background(guard, route.clone(), delegation));
    }
    let keys = [key];
    let admitted = children.until(&keys, |active, state| match active.calls.get(&key) {
        Some(nodes) if nodes.is_empty() => None,
        _ => Some(
            children.refusal(active, state, key).map_or_else(|| children.id(state, key).ok_or(Refusal::Stopping), Err),
        ),
    });
    // No resume is to start a child whose parent was told that there is none.
    admitted.await.inspect_err(|_| parent.context.record(Fact::Delivered { by: key, children: vec![key] }))
}
