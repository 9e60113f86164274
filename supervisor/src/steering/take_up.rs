//! Continues a child that has ended: a new session, which starts from its history.

use std::sync::Arc;

use depute_actors::Flight;
use depute_actors::journal::Fact;
use depute_messages::chat::Message;
use depute_messages::output::Output;
use depute_messages::{Budget, CallKey, Refusal, SessionId, Task};

use super::brood::Wards;
use super::{Pending, recall};
use crate::catalog::Route;
use crate::gateway::{self, Order};
use crate::node::Context;

/// What a continued child starts from.
struct Legacy {
    route: Arc<Route>,
    conversation: Vec<Message>,
    /// The session that had it, unless it came from the cache.
    author: Option<SessionId>,
}

/// For the call `key`, takes up the latest history of the child `id`.
pub(crate) async fn take_up(
    parent: &Arc<Context>,
    key: CallKey,
    id: SessionId,
    task: Task,
    budget: Budget,
) -> Result<Output, Refusal> {
    let _flight = Flight::new(parent).ok_or(Refusal::Stopping)?;
    let legacy = parent.brood(key).with(|wards| {
        let (latest, legacy) = latest(wards, id, key)?;
        parent.desk.record(|| Fact::Continued { key: latest, by: key });
        wards.all.entry(latest).and_modify(|ward| ward.successor = Some(key));
        wards.enter(key, recall::ward(parent, key, &legacy.route));
        Ok(legacy)
    });
    let Legacy { route, conversation, author } = legacy.inspect_err(|refusal| gateway::refused(parent, "", refusal))?;
    let order = Order { earlier: &conversation, after: author, ..Order::new(parent, key, &route, budget) };
    let result = Pending::new(parent, key).follow(order, task).await;
    result.inspect_err(|refusal| gateway::refused(parent, &route.name, refusal))
}

/// What the call `by` is to take up of the child `id`, and from which delegation.
fn latest(wards: &Wards, id: SessionId, by: CallKey) -> Result<(CallKey, Legacy), Refusal> {
    let (key, ward) = wards.latest(id, by)?.ok_or(Refusal::NoHistory(id))?;
    let attempt = ward.result.as_ref().and(ward.chosen()).ok_or(Refusal::StillRunning(id))?;
    let conversation = attempt.history.lock().clone().into_conversation();
    match ward.result {
        // Whoever waited for it let go, and it has yet to stop.
        Some(Err(Refusal::Stopping)) if conversation.is_empty() => Err(Refusal::StillRunning(id)),
        _ if conversation.is_empty() => Err(Refusal::NoHistory(id)),
        _ => {
            let author = (!attempt.is_hit).then_some(attempt.id);
            Ok((key, Legacy { route: ward.route.clone(), conversation, author }))
        }
    }
}
