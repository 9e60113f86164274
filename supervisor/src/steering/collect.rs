//! The two ways to a background child's `Output`: to wait for it, and to cancel it.

use std::slice::from_ref;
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
    let take = |wards: &mut Wards| {
        unless_set_aside(parent)?;
        let mut children = if keys.is_empty() { wards.ready.iter().copied().collect() } else { keys.clone() };
        children.retain(|child| wards.ready.remove(child));
        let outputs = children.iter().filter_map(|child| wards.all.get(child)?.output(&parent.desk.caller)).collect();
        delivered(parent, by, children);
        Ok(outputs)
    };
    let is_over = |wards: &Wards| match (&keys[..], until) {
        ([], Until::Any) if !wards.ready.is_empty() => true,
        ([], _) => wards.running.is_empty() && wards.expected == 0,
        _ => keys.iter().any(|key| wards.ready.contains(key)) || !keys.iter().any(|key| wards.running.contains(key)),
    };
    let waiting = async {
        if until == Until::Any || keys.is_empty() {
            return brood.until(&keys, |wards| is_over(wards).then(|| take(wards))).await;
        }
        // One at a time, so that a wait for many is not quadratic.
        for key in &keys {
            brood.until(from_ref(key), |wards| (!wards.running.contains(key)).then_some(())).await;
        }
        brood.with(take)
    };
    tokio::time::timeout(timeout.unwrap_or(Duration::MAX), waiting).await.unwrap_or_else(|_| brood.with(take))
}

/// A child that was only suspended has its real `Output` still to give.
fn unless_set_aside(parent: &Context) -> Result<(), Refusal> {
    if parent.desk.caller.is_set_aside() { Err(Refusal::Stopping) } else { Ok(()) }
}

fn delivered(parent: &Context, by: CallKey, children: Vec<CallKey>) {
    if !children.is_empty() {
        parent.desk.record(|| Fact::Delivered { by, children });
    }
}

/// An `Output` that a cancel keeps from the waits. They get it back if the cancel is dropped.
struct Claim<'a>(&'a Brood, Option<CallKey>);

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        if let Some(key) = self.1 {
            self.0.change(key, |wards| wards.owe(key));
        }
    }
}

/// For the call `by`, cancels a child or its latest continuation, and gives its `Output` once it has stopped.
pub(crate) async fn cancel(parent: &Context, by: CallKey, id: SessionId) -> Result<Output, Refusal> {
    let brood = parent.brood(by);
    let latest = || brood.with(|wards| wards.latest(id, by)?.map_or_else(|| wards.key_of(id), |(key, _)| Ok(key)));
    loop {
        let key = latest()?;
        unless_set_aside(parent)?;
        parent.desk.record(|| Fact::Cancelled { key });
        let was_owed = brood.change(key, |wards| {
            wards.all.entry(key).and_modify(|ward| ward.cancel());
            wards.running.remove(&key) || wards.ready.remove(&key)
        });
        let mut claim = Claim(brood, was_owed.then_some(key));
        let keys = [key];
        let stopped = brood.until(&keys, |wards| {
            let ward = wards.all.get(&key)?;
            Some((ward.output(&parent.desk.caller)?, ward.turned_away().is_some()))
        });
        let (output, never_started) = stopped.await;
        unless_set_aside(parent)?;
        // A continuation that never started leaves the child as it was.
        if !never_started || latest()? == key {
            delivered(parent, by, claim.1.take().into_iter().collect());
            return Ok(output);
        }
    }
}

/// Cancels the child that the call `key` started before a resume, if that still runs, since the call now gets `refusal`.
pub(crate) async fn disown(parent: &Context, key: CallKey, refusal: Refusal) -> Refusal {
    let was_started = parent.past().and_then(|(_, past)| past.named.background.get(&key));
    let Some(child) = was_started else { return refusal };
    match cancel(parent, key, child.id).await {
        Ok(output) if output.status.is_success() => refusal.after_writes(
            " It had started before, and has done its task with any writes, so do not repeat it.".to_owned(),
        ),
        Ok(output) => {
            refusal.after_writes(format!(" It had started before, and ended as {}. {}", output.status, output.error))
        }
        Err(_) => refusal,
    }
}
