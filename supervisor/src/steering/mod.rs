//! Children that run in the background, and can be waited for, cancelled and continued.
//!
//! A parent's model and the host do this through the same functions, each with a brood of its own.
//! Every child still starts at the gateway.

mod brood;
mod collect;
mod recall;
mod take_up;
mod tools;
mod ward;

use std::sync::Arc;

use depute_actors::Flight;
use depute_actors::journal::Fact;
use depute_messages::output::Output;
use depute_messages::{CallKey, Delegation, Refusal, SessionId, Task};
use tracing::Instrument;

pub(crate) use self::brood::{Brood, Expected};
pub(crate) use self::collect::{Until, cancel, disown, wait};
pub(crate) use self::recall::recall;
pub(crate) use self::take_up::take_up;
pub(crate) use self::tools::{START, call, is_tool, specs};
pub(crate) use self::ward::Attempt;
use crate::catalog::Route;
use crate::gateway::{self, Order};
use crate::journal::check_context;
use crate::node::Context;

/// A delegation that has its place in the brood. It gets a result, whatever becomes of the future that makes it.
struct Pending {
    parent: Arc<Context>,
    key: CallKey,
    result: Result<Output, Refusal>,
}

impl Pending {
    fn new(parent: &Arc<Context>, key: CallKey) -> Self {
        Self { parent: parent.clone(), key, result: Err(Refusal::Stopping) }
    }

    async fn follow(mut self, order: Order<'_>, task: Task) -> Result<Output, Refusal> {
        let Order { parent, key, .. } = order;
        self.result = gateway::delegate(&Order { brood: Some(parent.brood(key)), ..order }, task).await;
        // What a stop made of it is not its result, since a resume can still take it further.
        if !parent.desk.is_stopping() {
            parent.desk.record(|| Fact::Concluded { key, result: Box::new(self.result.clone()) });
        }
        self.result.clone()
    }

    async fn in_background(self, parent: Flight<Context>, route: Arc<Route>, delegation: Delegation) {
        let order = Order::new(&parent, self.key, &route, delegation.budget);
        if let Err(refusal) = self.follow(order, delegation.task).instrument(parent.desk.trace.span()).await {
            gateway::refused(&parent, &route.name, &refusal);
        }
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.parent.brood(self.key).finish(self.key, std::mem::replace(&mut self.result, Err(Refusal::Stopping)));
    }
}

/// Delegates and waits, as any parent can, but keeps the child so that it can be continued.
pub(crate) async fn delegate(order: Order<'_>, task: Task) -> Result<Output, Refusal> {
    let Order { parent, key, route, .. } = order;
    parent.brood(key).with(|wards| wards.enter(key, recall::ward(parent, key, route)));
    Pending::new(parent, key).follow(order, task).await
}

/// Starts a child for the call `key`, and returns once it has passed the gateway.
pub(crate) async fn start(parent: &Arc<Context>, key: CallKey, delegation: Delegation) -> Result<SessionId, Refusal> {
    let brood = parent.brood(key);
    // After a resume, the child may be running already.
    if brood.with(|wards| !wards.all.contains_key(&key)) {
        let is_kept = parent.desk.run.journal.as_ref().map_or(Ok(()), |_| check_context(&delegation));
        let route = is_kept
            .and_then(|()| gateway::resolve(parent, &delegation.posture))
            .inspect_err(|refusal| gateway::refused(parent, &delegation.posture, refusal))?;
        let ward = recall::ward(parent, key, route);
        parent.desk.record(|| Fact::Backgrounded { key, id: ward.id, delegation: Box::new(delegation.clone()) });
        brood.with(|wards| {
            wards.enter(key, ward);
            wards.owe(key);
        });
        let child = Pending::new(parent, key);
        Flight::launch_in_order(parent, |flight| child.in_background(flight, route.clone(), delegation));
    }
    let keys = [key];
    let admitted = brood.until(&keys, |wards| {
        let ward = wards.all.get(&key).filter(|ward| !ward.reins.is_empty() || ward.result.is_some())?;
        Some(ward.turned_away().cloned().map_or(Ok(ward.id), Err))
    });
    // No resume is to start a child whose parent was told that there is none.
    admitted.await.inspect_err(|_| parent.desk.record(|| Fact::Delivered { by: key, children: vec![key] }))
}
