//! The two ways to a background child's `Output`: to wait for it, and to cancel it.

use std::time::Duration;

use depute_actors::journal::Fact;
use depute_messages::output::Output;
use depute_messages::{CallKey, Refusal, SessionId};

use super::brood::{Brood, Wards};
use crate::node::Context;

/// When a wait is over.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Until {
    Any,
    All,
}

/// For the call `by`, waits for those of `ids` whose `Output` has not been given, or with no ids, for all such.
pub(crate) async fn wait(
    parent: &Context,
    by: CallKey,
    ids: &[SessionId],
    until: Until,
    timeout: Option<Duration>,
) -> Result<Vec<Output>, Refusal> {
    let brood = parent.brood(by);
    let keys = brood.with(|wards| ids.iter().map(|&id| wards.key_of(id)).collect::<Result<Vec<_>, _>>())?;
    let mut awaited = keys.clone();
    let take = |wards: &mut Wards| {
        let mut children = if keys.is_empty() { wards.ready.iter().copied().collect() } else { keys.clone() };
        children.retain(|child| wards.ready.remove(child));
        let outputs = children.iter().filter_map(|child| wards.all.get(child)?.output(&parent.desk.caller)).collect();
        delivered(parent, by, children);
        outputs
    };
    let waiting = brood.until(|wards| {
        // Each id is dropped once, so that a wait for many is not quadratic.
        while awaited.pop_if(|key| !wards.running.contains(key)).is_some() {}
        let none_runs = if keys.is_empty() { wards.running.is_empty() } else { awaited.is_empty() };
        let one_is_ready =
            || if keys.is_empty() { !wards.ready.is_empty() } else { keys.iter().any(|key| wards.ready.contains(key)) };
        (none_runs || (until == Until::Any && one_is_ready())).then(|| take(wards))
    });
    Ok(tokio::time::timeout(timeout.unwrap_or(Duration::MAX), waiting).await.unwrap_or_else(|_| brood.with(take)))
}

fn delivered(parent: &Context, by: CallKey, children: Vec<CallKey>) {
    // A child that was only suspended has its real `Output` still to give.
    if !children.is_empty() && !parent.desk.caller.is_set_aside() {
        parent.desk.record(|| Fact::Delivered { by, children });
    }
}

/// An `Output` that a cancel keeps from the waits. They get it back if the cancel is dropped.
struct Claim<'a>(&'a Brood, Option<CallKey>);

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        if let Some(key) = self.1 {
            self.0.change(|wards| wards.owe(key));
        }
    }
}

/// For the call `by`, cancels a child, and gives its `Output` once it has stopped.
pub(crate) async fn cancel(parent: &Context, by: CallKey, id: SessionId) -> Result<Output, Refusal> {
    let brood = parent.brood(by);
    let key = brood.with(|wards| wards.key_of(id))?;
    parent.desk.record(|| Fact::Cancelled { key });
    let was_owed = brood.change(|wards| {
        wards.all.entry(key).and_modify(|ward| ward.cancel());
        wards.running.remove(&key) || wards.ready.remove(&key)
    });
    let mut claim = Claim(brood, was_owed.then_some(key));
    let output = brood.until(|wards| wards.all.get(&key)?.output(&parent.desk.caller)).await;
    delivered(parent, by, claim.1.take().into_iter().collect());
    Ok(output)
}
