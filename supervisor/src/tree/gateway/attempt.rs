//! One attempt at a delegation: the checks in their order, and then the child.

use std::pin::pin;
use std::sync::Arc;

use depute_actors::budget::{Child, Limit, Member};
use depute_actors::node::NodeContext;
use depute_actors::state::{Fact, Hit};
use depute_messages::chat::{Message, Reply};
use depute_messages::event::{Event, EventKind};
use depute_messages::output::{Output, Status};
use depute_messages::{Budget, Caller, Refusal, ResultHandle, SessionId, Stop, Task, Usage, attachment};

use super::Order;
use crate::catalog::{Admission, Digest, Resolved};
use crate::tree::cache::{Miss, Reuse};
use crate::tree::node::{Body, ChildGuard, Finished, Node, Start, Strays};

pub(super) async fn attempt(order: &Order<'_>, task: Task, strays: Option<&Strays>) -> Result<Finished, Refusal> {
    // 1. The parent still runs.
    if order.parent.context.is_stopping_or_late() {
        return Err(Refusal::Stopping);
    }
    let finished = match order.next_resumable() {
        None => fresh(order, task, strays).await?,
        Some(index) => Box::pin(resumed(order, index, task, strays)).await?,
    };
    order.parent.limit_reuse(finished.reuse);
    Ok(finished)
}

async fn fresh(order: &Order<'_>, task: Task, strays: Option<&Strays>) -> Result<Finished, Refusal> {
    let (parent, run) = (order.parent, &order.parent.run);
    if order.named().is_some_and(|children| children.is_cancelled()) {
        return Err(Refusal::Stopping);
    }
    // 2 to 5. There is a task, the route is held, the child is within its parent, and it is not too deep.
    let resolved = admit(order, &task, Admission::New)?;
    // 6. The cache has no answer.
    let prompt = prompt(parent, &task);
    let miss = match look_up(order, &resolved, &prompt) {
        Some(Ok((result, reuse))) => return Ok(hit(order, task, prompt, result, reuse)),
        looked_up => looked_up.and_then(Result::err),
    };
    // 7. The budget has a delegation left.
    let limits = run.settings.child_limits(order.overrides, &order.route.posture, run.max_turns);
    let member = loop {
        let child = Box::new(Child { posture: order.route.posture.name.clone(), limits, spent: Usage::default() });
        match run.shared.budget.delegate(parent.childrens_payer(), child).await {
            Some(None) if Box::pin(waits_for_delegations(&parent.context)).await => {}
            member => break member,
        }
    };
    let member = member.filter(|_| !parent.context.is_stopping_or_late()).ok_or(Refusal::Stopping)?;
    let member = member.ok_or(Refusal::NoDelegationsLeft)?;

    let mut child = spawn(order, record(order, prompt, limits), resolved, member, task, false, strays)?;
    let mut finished = child.follow().await.ok_or(Refusal::Stopping)?;
    // Whoever is served from the cache would get a handle's digits, and not its text.
    let is_reusable =
        finished.output.status.is_success() && ResultHandle::all_in(&finished.output.result).next().is_none();
    match (&run.cache, miss.filter(|_| is_reusable)) {
        (Some(scope), Some(miss)) => scope.store(miss, &finished.output.result, finished.reuse),
        _ => finished.reuse = Reuse::Never,
    }
    Ok(finished)
}

/// The child's first message, which shows it each attachment that the task names and the parent holds.
fn prompt(parent: &Node, task: &Task) -> String {
    let (mut prompt, mut state) = (task.prompt(), parent.run.state());
    state.attach(parent.context.caller.session(), &task.attachments);
    let given = state.sessions[parent.context.index].progress().handles.named_in(&prompt);
    attachment::mark(&mut prompt, given.iter().map(|(handle, _)| handle));
    prompt
}

/// Pauses for more delegations if the run does, and returns whether to try again.
async fn waits_for_delegations(parent: &NodeContext) -> bool {
    parent.unless_stopped(pin!(parent.pause_at(Limit::Delegations))).await == Some(true)
}

/// Takes up the child at `index`, which was started before the run was resumed. It has been counted, and passes the
/// checks of authority again unless it had ended.
async fn resumed(order: &Order<'_>, index: usize, task: Task, strays: Option<&Strays>) -> Result<Finished, Refusal> {
    let (parent, route, run) = (order.parent, order.route, &order.parent.run);
    let (id, child, is_same) = {
        let state = run.state();
        let child = &state.sessions[index];
        if let Some(output) = child.ended.clone() {
            order.take_up(index);
            return Ok(Finished { output, writes: state.writes_of(index), reuse: Reuse::Never });
        }
        // A hook may have sent the call elsewhere this time.
        let is_same = child.posture == route.posture.name && child.route == route.child_route();
        let (posture, limits) = (child.posture.clone(), child.progress().limits);
        (child.id, Box::new(Child { posture, limits, spent: child.total() }), is_same)
    };
    let goes_on = is_same && !run.withheld.contains(&route.name);
    let resolved = admit(order, &task, if goes_on { Admission::Resumed } else { Admission::New })?;
    let member = run.shared.budget.reopen(parent.childrens_payer(), child).await;
    let member = member.filter(|_| !parent.context.is_stopping_or_late()).ok_or(Refusal::Stopping)?;
    order.take_up(index);
    spawn(order, (id, index), resolved, member, task, true, strays)?.follow().await.ok_or(Refusal::Stopping)
}

fn admit(order: &Order<'_>, task: &Task, admission: Admission) -> Result<Arc<Resolved>, Refusal> {
    let Order { parent, route, .. } = order;
    let run = &parent.run;
    if task.text.trim().is_empty() {
        return Err(Refusal::BadArguments("the `task` is empty; say what the child is to do".to_owned()));
    }
    let resolved = run.resolver.child(&parent.resolved, route, admission)?;
    if let Some(pool) = run.pool_of(route).filter(|_| run.settings.pools.is_none()) {
        return Err(Refusal::no_pools(route.posture.name.clone(), pool.clone()));
    }
    run.record_posture(parent.context.caller.session(), route)?;
    let shape = run.shape.as_ref().filter(|_| parent.is_host());
    Ok(shape.map(|shape| run.resolver.shaped(&resolved, shape)).unwrap_or(resolved))
}

/// `None` if the cache is off for this delegation.
fn look_up(order: &Order<'_>, resolved: &Resolved, prompt: &str) -> Option<Result<(String, Reuse), Miss>> {
    let run = &order.parent.run;
    let scope = run.cache.as_ref().filter(|_| !order.route.posture.uncached && order.conversation.is_empty())?;
    let mut digest = Digest::default();
    digest.add(resolved.fingerprint);
    digest.add(prompt);
    // A handle is the hash of its text, and reaches the child only if the parent holds it.
    let given = order.parent.context.read(|session| session.progress().handles.named_in(prompt));
    given.iter().for_each(|(handle, _)| digest.add(handle.to_string()));
    run.models.names().for_each(|name| digest.add(&**name));
    let turn = (!order.key.is_hosts()).then(|| (order.parent.context.caller.session(), order.key.turn));
    Some(scope.look_up(digest, turn))
}

fn hit(order: &Order<'_>, task: Task, prompt: String, result: String, reuse: Reuse) -> Finished {
    let (context, route) = (&order.parent.context, order.route);
    let (caller, origin) = announce(order, new_id(order), task);
    if order.is_named {
        let conversation = vec![Message::User(prompt), Message::Assistant(Reply::text(&result).turn)];
        let hit =
            Hit { id: caller.session(), posture: caller.posture_name(), route: route.child_route(), conversation };
        context.record(Fact::Hit { key: order.key, hit: Box::new(hit) });
    }
    let mut output = Output::empty(&caller, route.version, Status::CacheHit);
    output.result = result;
    context.trace.child(&caller, false).close(&output, Default::default(), 0, false);
    context.run.events.emit(|| Event::new(Some(caller), origin, EventKind::completed(&output)));
    Finished { output, writes: Vec::new(), reuse }
}

/// The id that a background child was promised, for its first attempt, and else a random one.
fn new_id(order: &Order<'_>) -> SessionId {
    order.named().and_then(|children| children.promised_id()).unwrap_or_else(SessionId::random)
}

/// Records the start of a new child, and returns its id and its index in the run's state.
fn record(order: &Order<'_>, prompt: String, limits: Budget) -> (SessionId, usize) {
    let &Order { parent, route, key, conversation, after, .. } = order;
    // The conversation of the session that it comes `after` is in the state already.
    let opening = conversation.iter().filter(|_| after.is_none()).cloned().chain([Message::User(prompt)]).collect();
    let (id, posture, version) = (new_id(order), route.posture.name.clone(), route.version);
    let (mut state, parent, route) = (parent.run.state(), parent.context.caller.session(), route.child_route());
    state.record(id, Fact::Spawned { parent, key, posture, version, route, after, opening, limits });
    (id, state.sessions.len() - 1)
}

/// Starts the child's node. Dropping the guard, as middleware may by dropping `next`, cancels the child.
fn spawn<'a>(
    order: &Order<'_>,
    (id, index): (SessionId, usize),
    resolved: Arc<Resolved>,
    member: Member,
    task: Task,
    is_resumed: bool,
    strays: Option<&'a Strays>,
) -> Result<ChildGuard<'a>, Refusal> {
    let (parent, run, named) = (order.parent, order.parent.run.clone(), order.named());
    let (caller, origin) = announce(order, id, task);
    if named.is_some_and(|children| children.is_cancelled()) {
        caller.mark(Stop::Cancelled);
    }
    let trace = parent.context.trace.child(&caller, is_resumed);
    let mut context = NodeContext::new(caller, index, run.shared.clone(), member, trace, origin);
    context.deadline = parent.context.deadline;
    let body = run.pool_of(order.route).cloned().map_or(Body::Session, Body::Job);
    let start = Start { context, resolved, run, body, is_resumed, is_named: order.is_named };
    let child = ChildGuard::spawn(parent, start, strays).ok_or(Refusal::Stopping)?;
    named.inspect(|children| children.started(child.address.clone()));
    Ok(child)
}

/// Publishes the child's start.
fn announce(&Order { parent, route, key, .. }: &Order<'_>, id: SessionId, task: Task) -> (Caller, Option<u64>) {
    let child = parent.context.caller.child(id, route.posture.name.clone());
    let origin = parent.context.run.events.emit(|| {
        let turn = if key.is_hosts() { 0 } else { key.turn };
        let start = EventKind::delegate_start(id, child.posture_name(), route.version, child.depth(), task.text, turn);
        Event::new(Some(child.clone()), parent.context.last_reply(), start)
    });
    (child, origin)
}
