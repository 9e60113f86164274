//! Continues a child that has ended, in a new session that starts from its history. Or frees that history.

use std::sync::Arc;

use depute_actors::node::TaskGuard;
use depute_actors::state::{Fact, TreeState};
use depute_messages::chat::Message;
use depute_messages::output::Output;
use depute_messages::{Budget, CallKey, Refusal, SessionId, Task};

use super::Pending;
use super::view::{Active, Children};
use crate::tree::gateway::Order;
use crate::tree::node::Node;

/// For the call `key`, takes up the latest history of the child `id`.
pub(crate) async fn continue_child(
    parent: &Arc<Node>,
    key: CallKey,
    id: SessionId,
    task: Task,
    budget: Budget,
) -> Result<Output, Refusal> {
    let (_guard, children) = (TaskGuard::new(parent).ok_or(Refusal::Stopping)?, parent.children(key));
    let taken = children.with(|active, state| {
        let latest =
            children.latest(active, state, children.key_of(active, state, id)?).ok_or(Refusal::NoHistory(id))?;
        let history = children.history(active, state, latest, id)?;
        let route = children.route(state, latest).ok_or(Refusal::UnknownChild(id))?;
        state.record(parent.context.caller.session(), Fact::Continued { key: latest, by: key });
        Ok((Pending::new(parent, key, active), route, history))
    });
    let (pending, route, (conversation, author)) = taken.inspect_err(|refusal| parent.refused("", refusal))?;
    let mut order = Order::new(parent, key, route, budget);
    (order.conversation, order.after) = (&conversation, author);
    pending.follow(order, task).await.inspect_err(|refusal| parent.refused(&route.name, refusal))
}

impl Children<'_> {
    /// The conversation of the attempt whose `Output` is the result of the delegation `key`, or else of its last.
    /// With it comes the session that had it, unless the cache answered.
    fn history(
        &self,
        active: &Active,
        state: &TreeState,
        key: CallKey,
        id: SessionId,
    ) -> Result<(Vec<Message>, Option<SessionId>), Refusal> {
        let chosen =
            self.result(active, state, key).ok_or(Refusal::StillRunning(id))?.ok().map(|output| output.session);
        let attempts = || state.sessions[self.parent].attempts(key).map(|index| &state.sessions[index]);
        let hit = self.child(state, key).and_then(|child| child.hit.as_ref());
        let history = match attempts()
            .find(|it| Some(it.id) == chosen)
            .or_else(|| attempts().next_back().filter(|_| hit.is_none()))
        {
            // Whoever waited for it let go, and it has yet to stop.
            Some(session) if session.ended.is_none() => return Err(Refusal::StillRunning(id)),
            Some(session) => (session.progress().log.clone().into_conversation(), Some(session.id)),
            None => (hit.map(|hit| hit.conversation.clone()).unwrap_or_default(), None),
        };
        if history.0.is_empty() { Err(Refusal::NoHistory(id)) } else { Ok(history) }
    }

    /// Frees the transcripts of the child `id` and of its continuations, all of which must have ended.
    pub(crate) fn release(self, id: SessionId) -> Result<(), Refusal> {
        self.with(|active, state| {
            let keys: Vec<_> = self.continuations(state, self.key_of(active, state, id)?).collect();
            let runs = |&key| state.sessions[self.parent].attempts(key).any(|it| state.sessions[it].ended.is_none());
            if keys.iter().any(|key| active.calls.contains_key(key) || runs(key)) {
                return Err(Refusal::StillRunning(id));
            }
            keys.into_iter().for_each(|key| state.release_named(self.parent, key));
            Ok(())
        })
    }
}
