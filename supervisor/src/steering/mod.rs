//! Children that run in the background, and can be waited for, cancelled and continued.
//!
//! A parent's model and the host do this through the same functions, each with a brood of its own.
//! Every child still starts at the gateway.

mod brood;
mod tools;

use std::sync::Arc;
use std::time::Duration;

use depute_actors::Flight;
use depute_actors::journal::Fact;
use depute_messages::output::Output;
use depute_messages::{Budget, CallKey, Delegation, Refusal, SessionId, Task};

pub(crate) use self::brood::Brood;
use self::brood::Wards;
pub(crate) use self::tools::{call, is_tool, specs};
use crate::gateway::{self, Order};
use crate::node::Context;

/// When a wait is over.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Until {
    Any,
    All,
}

/// Gives a delegation its result, whatever becomes of the future that makes it.
struct Pending<'a>(&'a Brood, CallKey, Result<Output, Refusal>);

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        self.0.finish(self.1, std::mem::replace(&mut self.2, Err(Refusal::Stopping)));
    }
}

async fn follow(order: Order<'_>, task: Task) -> Result<Output, Refusal> {
    let brood = order.parent.brood(order.key);
    let mut pending = Pending(brood, order.key, Err(Refusal::Stopping));
    pending.2 = gateway::delegate(&Order { brood: Some(brood), ..order }, task).await;
    pending.2.clone()
}

/// Delegates and waits, as any parent can, but keeps the child so that it can be continued.
pub(crate) async fn delegate(order: Order<'_>, task: Task) -> Result<Output, Refusal> {
    order.parent.brood(order.key).with(|wards| _ = wards.enter(order.key, SessionId::random(), order.route));
    follow(order, task).await
}

/// Starts a child for the call `key`, and returns once it has passed the gateway.
pub(crate) async fn start(parent: &Arc<Context>, key: CallKey, delegation: Delegation) -> Result<SessionId, Refusal> {
    let brood = parent.brood(key);
    // After a resume, the child may be running already.
    if brood.with(|wards| wards.get(key).is_none()) {
        let id = SessionId::random();
        gateway::resolve(parent, &delegation.posture)
            .inspect_err(|refusal| gateway::refused(parent, &delegation.posture, refusal))?;
        parent.desk.record(|| Fact::Backgrounded { key, id, delegation: Box::new(delegation.clone()) });
        let child = background(parent, key, id, delegation)?;
        Flight::launch_in_order(parent, |flight| child.run(flight));
    }
    brood
        .until(|wards| {
            let ward = wards.get(key)?;
            let Some(Err(refusal)) = ward.result.clone() else {
                return (ward.rein.is_some() || ward.result.is_some()).then_some(Ok(ward.id));
            };
            deliver(parent, key, wards, vec![key]);
            Some(Err(refusal))
        })
        .await
}

/// A background child that has its place in the brood. If it never runs, it ends as refused.
struct Background(Arc<Context>, CallKey, Option<Delegation>);

fn background(
    parent: &Arc<Context>,
    key: CallKey,
    id: SessionId,
    delegation: Delegation,
) -> Result<Background, Refusal> {
    let route = gateway::resolve(parent, &delegation.posture)?;
    parent.brood(key).with(|wards| {
        wards.enter(key, id, route);
        wards.running.insert(key);
    });
    Ok(Background(parent.clone(), key, Some(delegation)))
}

impl Background {
    async fn run(mut self, flight: Flight<Context>) {
        let Some(Ok(route)) = self.2.as_ref().map(|it| gateway::resolve(&flight, &it.posture)) else { return };
        let Some(Delegation { task, budget, .. }) = self.2.take() else { return };
        if let Err(refusal) = follow(Order::new(&flight, self.1, route, budget), task).await {
            gateway::refused(&flight, &route.name, &refusal);
        }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if self.2.is_some() {
            self.0.brood(self.1).finish(self.1, Err(Refusal::Stopping));
        }
    }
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
        let ready = if keys.is_empty() { wards.ready.iter().copied().collect() } else { keys.clone() };
        deliver(parent, by, wards, ready)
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

/// Takes the `Output`s of those `children` that are ready, as the result of the call `by`.
fn deliver(parent: &Context, by: CallKey, wards: &mut Wards, mut children: Vec<CallKey>) -> Vec<Output> {
    children.retain(|child| wards.ready.remove(child));
    let outputs = children.iter().filter_map(|&child| wards.get(child)?.output(&parent.desk.caller)).collect();
    // A child that was only suspended has its real `Output` still to give.
    if !children.is_empty() && !parent.desk.caller.is_set_aside() {
        parent.desk.record(|| Fact::Delivered { by, children });
    }
    outputs
}

/// For the call `by`, cancels a child, and gives its `Output` once it has stopped.
pub(crate) async fn cancel(parent: &Context, by: CallKey, id: SessionId) -> Result<Output, Refusal> {
    let brood = parent.brood(by);
    let key = brood.with(|wards| wards.key_of(id))?;
    parent.desk.record(|| Fact::Cancelled { key });
    brood.with(|wards| wards.cancel(key));
    let stopped = brood.until(|wards| {
        let output = wards.get(key)?.output(&parent.desk.caller)?;
        deliver(parent, by, wards, vec![key]);
        Some(output)
    });
    Ok(stopped.await)
}

/// For the call `key`, takes up the latest history of a child that has ended, in a new session.
pub(crate) async fn resume(
    parent: &Arc<Context>,
    key: CallKey,
    id: SessionId,
    task: Task,
    budget: Budget,
) -> Result<Output, Refusal> {
    let _flight = Flight::new(parent).ok_or(Refusal::Stopping)?;
    let (route, earlier, after) = parent.brood(key).with(|wards| {
        let chain = std::iter::successors(Some(wards.key_of(id)?), |&child| {
            wards.get(child)?.successor.filter(|&next| next != key)
        });
        // One that was refused said nothing.
        let latest =
            chain.filter(|&child| wards.get(child).is_some_and(|ward| !matches!(ward.result, Some(Err(_))))).last();
        let Some((latest, ward)) = latest.and_then(|latest| Some((latest, wards.get_mut(latest)?))) else {
            return Err(Refusal::BadArguments(format!("the child `{id}` never started; delegate anew")));
        };
        if ward.result.is_none() {
            return Err(Refusal::BadArguments(format!("the child `{id}` is still running; wait for it, or cancel it")));
        }
        ward.successor = Some(key);
        let (route, earlier, after) = (ward.route.clone(), ward.conversation(), ward.author);
        parent.desk.record(|| Fact::Continued { key: latest, by: key });
        wards.enter(key, SessionId::random(), &route);
        Ok((route, earlier, after))
    })?;
    let order = Order { earlier: &earlier, after, ..Order::new(parent, key, &route, budget) };
    follow(order, task).await.inspect_err(|refusal| gateway::refused(parent, &route.name, refusal))
}

/// Gives a resumed node the children that it could name, and takes up those in the background.
pub(crate) fn recall(parent: &Arc<Context>) {
    let Some((replay, past)) = parent.past() else { return };
    let is_named = |key: &CallKey| key.turn == CallKey::HOST || parent.steers();
    for (&key, attempts) in past.children.iter().filter(|(key, _)| is_named(key) && !past.background.contains_key(key))
    {
        let (Some(&first), Some(&last)) = (attempts.first(), attempts.last()) else { continue };
        let (brood, last) = (parent.brood(key), &replay.sessions[last]);
        let route = match &last.route {
            Some(name) => parent.seat.route.as_ref().and_then(|own| own.children.get(name)),
            None => parent.run.seating.catalog.postures.get(last.caller.posture()),
        };
        let Some(route) = route else { continue };
        brood.with(|wards| _ = wards.enter(key, replay.sessions[first].caller.session(), route));
        attempts.iter().for_each(|&attempt| _ = brood.name(key, Some(replay.sessions[attempt].caller.session())));
        brood.keep(key, Some(last.caller.session()), last.log.clone());
        brood.finish(key, Ok(replay.output(last)));
    }
    for (&key, (id, delegation, is_cancelled)) in &past.background {
        let (Ok(child), Some(flight)) = (background(parent, key, *id, delegation.clone()), Flight::new(parent)) else {
            continue;
        };
        if *is_cancelled {
            parent.brood(key).with(|wards| wards.cancel(key));
        }
        // As a task, because a delegation runs middleware, which a node's handler must not.
        tokio::spawn(child.run(flight));
    }
    for (&key, &successor) in &past.successors {
        parent.brood(key).with(|wards| wards.get_mut(key).map(|ward| ward.successor = Some(successor)));
    }
}
