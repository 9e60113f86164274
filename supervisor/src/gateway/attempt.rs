//! One attempt at a delegation: the checks in their order, and then the child.

use std::sync::Arc;

use depute_actors::history::Log;
use depute_actors::journal::{Fact, Hit, Work};
use depute_messages::chat::{Message, Reply};
use depute_messages::event::{Event, EventKind};
use depute_messages::output::{Output, Status};
use depute_messages::{Budget, CallKey, Caller, Name, Refusal, SessionId, Stop, Task};
use tokio::sync::oneshot;

use super::{Entrant, Order, recall};
use crate::cache::{Digest, Miss, Reuse};
use crate::catalog::Route;
use crate::journal::Past;
use crate::node::{self, Exit, Finished, Start, Strays};
use crate::seat::Seat;
use crate::steering::Attempt;

pub(super) async fn attempt(order: &Order<'_>, task: Task, strays: Option<&Strays>) -> Result<Finished, Refusal> {
    let Order { parent, key, brood, .. } = *order;
    let (desk, run) = (&parent.desk, &parent.run);
    let past = recall::rest(parent, key).next();
    if desk.is_stopping() || (past.is_none() && brood.is_some_and(|brood| brood.is_cancelled(key))) {
        return Err(Refusal::Stopping);
    }
    if let Some(finished) = past.and_then(|(_, past)| ended_before(order, past)) {
        return Ok(finished);
    }
    if task.text.trim().is_empty() {
        return Err(Refusal::BadArguments("the `task` is empty; say what the child is to do".to_owned()));
    }
    let seat = seat_for(order, past.map(|(_, past)| past))?;
    run.record_posture(desk.caller.session(), order.route)?;

    let prompt = task.prompt();
    let miss = match look_up(order, &seat, &prompt).filter(|_| past.is_none()) {
        Some(Ok((result, reuse))) => return Ok(hit(order, task, prompt, result, reuse)),
        Some(Err(miss)) => Some(miss),
        None => None,
    };

    let limits = past.map_or_else(|| limits(order), |(_, past)| past.limits);
    let payer = desk
        .run
        .treasury
        .delegate(parent.childrens_payer(), limits, past.map(|(_, past)| Box::new(past.total())))
        .await;
    let payer = payer.filter(|_| !desk.is_stopping()).ok_or(Refusal::Stopping)?.ok_or(Refusal::NoDelegationsLeft)?;

    let (reply, finished) = oneshot::channel();
    // Dropping this, as middleware may by dropping `next`, cancels the child.
    let mut child = {
        let (caller, origin) = announce(order, past.map(|(_, past)| past.caller.session()), task);
        let opening: Vec<_> = order.earlier.iter().cloned().chain([Message::User(prompt)]).collect();
        match past {
            Some(_) => recall::take(order),
            None => record(order, caller.session(), &opening, limits),
        }
        if brood.is_some_and(|brood| brood.is_cancelled(key)) {
            caller.mark(Stop::Cancelled);
        }
        let keepsake = brood.map(|brood| brood.keep(key, Attempt::session(caller.session(), Log::default())));
        let start = Start {
            trace: desk.trace.child(&caller, past.is_some()),
            caller,
            seat,
            run: run.clone(),
            payer,
            limits,
            origin,
            work: Work::Session(opening),
            past: past.map(|(place, _)| place),
            keepsake,
            exit: Exit::Parent { parent: parent.clone(), reply, miss },
        };
        node::spawn_child(parent, start, finished, strays).ok_or(Refusal::Stopping)?
    };
    if let Some(brood) = brood {
        brood.started(key, child.rein());
    }
    child.follow().await.ok_or(Refusal::Stopping)
}

/// What a child came to before the run was resumed, if it ended then.
fn ended_before(order: &Order<'_>, past: &Past) -> Option<Finished> {
    let (output, (replay, _)) = (past.ended.clone()?, order.parent.past()?);
    recall::take(order);
    Some(Finished {
        output,
        writes: past.writes.iter().copied().filter(|&write| replay.writes[write].is_some()).collect(),
    })
}

fn seat_for(&Order { parent, route, .. }: &Order<'_>, past: Option<&Past>) -> Result<Arc<Seat>, Refusal> {
    // A hook may have sent the call elsewhere this time.
    let is_same = |past: &Past| *past.caller.posture() == *route.posture.name && past.route == child_route(route);
    let goes_on = past.is_some_and(is_same) && !parent.run.withheld.contains(&route.name);
    let seat = parent.run.seating.child(&parent.seat, route, if goes_on { Entrant::Resumed } else { Entrant::New })?;
    if let Some(pool) = parent.run.pool_of(route).filter(|_| parent.run.runtime.pools.is_none()) {
        return Err(Refusal::no_pools(route.posture.name.clone(), pool.clone()));
    }
    let shape = parent.run.shape.as_ref().filter(|_| parent.is_host());
    Ok(shape.map(|shape| parent.run.seating.shaped(&seat, shape)).unwrap_or(seat))
}

fn limits(&Order { parent, route, overrides, .. }: &Order<'_>) -> Budget {
    parent.run.runtime.child_limits(overrides, &route.posture, parent.run.max_turns)
}

/// `None` if the cache is off for this delegation.
fn look_up(order: &Order<'_>, seat: &Seat, prompt: &str) -> Option<Result<(String, Reuse), Miss>> {
    let run = &order.parent.run;
    let scope = run.cache.as_ref().filter(|_| !order.route.posture.uncached && order.earlier.is_empty())?;
    let mut digest = Digest::default();
    digest.add(seat.fingerprint);
    digest.add(prompt);
    run.models.names().for_each(|name| digest.add(&**name));
    let turn = order.key.turn;
    Some(scope.look_up(digest, (turn != CallKey::HOST).then(|| (order.parent.desk.caller.session(), turn))))
}

fn hit(order: &Order<'_>, task: Task, prompt: String, result: String, reuse: Reuse) -> Finished {
    let (caller, origin) = announce(order, None, task);
    let trace = order.parent.desk.trace.child(&caller, false);
    if let &Order { parent, route, key, brood: Some(brood), .. } = order {
        let conversation = vec![Message::User(prompt), Message::Assistant(Reply::text(&result).turn)];
        let (id, posture) = (caller.session(), caller.posture_name());
        brood.keep(key, Attempt::hit(id, Log::new(conversation.clone())));
        let hit = Hit { id, posture, route: child_route(route), conversation };
        parent.desk.record(|| Fact::Hit { key, hit: Box::new(hit) });
    }
    let mut output = Output::empty(&caller, order.route.version, Status::CacheHit);
    output.result = result;
    trace.close(&output, Default::default(), 0, false);
    order.parent.tally.lock().limit_reuse(reuse);
    order.parent.desk.run.events.emit(|| Event::new(Some(caller), origin, EventKind::completed(&output)));
    Finished { output, writes: Vec::new() }
}

/// Gives the child its id, unless it has one, and publishes its start.
fn announce(
    &Order { parent, route, key, brood, .. }: &Order<'_>,
    id: Option<SessionId>,
    task: Task,
) -> (Caller, Option<u64>) {
    let id = id.or_else(|| brood?.first_id(key)).unwrap_or_else(SessionId::random);
    let child = parent.desk.caller.child(id, route.posture.name.clone());
    let origin = parent.desk.run.events.emit(|| {
        let turn = if key.turn == CallKey::HOST { 0 } else { key.turn };
        let start = EventKind::delegate_start(id, child.posture_name(), route.version, child.depth(), task.text, turn);
        Event::new(Some(child.clone()), parent.desk.last_reply(), start)
    });
    (child, origin)
}

fn record(
    &Order { parent, route, key, earlier, after, .. }: &Order<'_>,
    child: SessionId,
    opening: &[Message],
    limits: Budget,
) {
    let Some(journal) = &parent.desk.run.journal else { return };
    let (session, posture) = (parent.desk.caller.session(), route.posture.name.clone());
    let opening = opening[after.map_or(0, |_| earlier.len())..].to_vec();
    let (version, route) = (route.version, child_route(route));
    journal.record(child, Fact::Spawned { parent: session, key, posture, version, route, after, opening, limits });
}

/// The name of `route`, unless it is a posture's own.
fn child_route(route: &Route) -> Option<Name> {
    route.given.is_some().then(|| route.name.clone())
}
