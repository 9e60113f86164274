//! One attempt at a delegation: the checks in their order, and then the child.

use depute_messages::event::{Event, EventKind};
use depute_messages::output::{Output, Status};
use depute_messages::{Caller, Refusal, Task};
use tokio::sync::oneshot;

use super::Order;
use crate::cache::{Digest, Miss, Reuse};
use crate::node::{self, Exit, Finished, Start, Strays, Work};
use crate::seat::Seat;

pub(super) async fn attempt(order: &Order<'_>, task: Task, strays: Option<&Strays>) -> Result<Finished, Refusal> {
    let Order { parent, route, .. } = *order;
    let (desk, run) = (&parent.desk, &parent.run);
    if desk.is_stopping() {
        return Err(Refusal::Stopping);
    }
    if task.text.trim().is_empty() {
        return Err(Refusal::BadArguments("the `task` is empty; say what the child is to do".to_owned()));
    }
    let mut seat = run.seating.child(&parent.seat, route)?;
    if let Some(shape) = run.shape.as_ref().filter(|_| parent.seat.route.is_none()) {
        seat = run.seating.shaped(&seat, shape);
    }

    let prompt = task.prompt();
    let miss = match look_up(order, &seat, &prompt) {
        Some(Ok((result, reuse))) => return Ok(hit(order, task, result, reuse)),
        Some(Err(miss)) => Some(miss),
        None => None,
    };

    // Turns count per session, so no ancestor caps them: the default comes first, or a `max_budget` would raise it.
    let mut asked = order.overrides.or(route.posture.default_budget);
    asked.turns = asked.turns.or(run.max_turns).or(run.runtime.default_budget.turns);
    let limits = asked.within(route.posture.max_budget);
    let payer = desk.run.treasury.delegate(parent.childrens_payer(), limits).await;
    let payer = payer.filter(|_| !desk.is_stopping()).ok_or(Refusal::Stopping)?.ok_or(Refusal::NoDelegationsLeft)?;

    let (reply, finished) = oneshot::channel();
    // Dropping this, as middleware may by dropping `next`, cancels the child.
    let mut child = {
        let (caller, origin) = announce(order, task);
        let start = Start {
            caller,
            seat,
            run: run.clone(),
            payer,
            limits,
            origin,
            work: Work::Session(prompt),
            exit: Exit::Parent { parent: parent.clone(), reply, miss },
        };
        node::spawn_child(parent, start, finished, strays).ok_or(Refusal::Stopping)?
    };
    child.follow().await.ok_or(Refusal::Stopping)
}

/// `None` if the cache is off for this posture.
fn look_up(order: &Order<'_>, seat: &Seat, prompt: &str) -> Option<Result<(String, Reuse), Miss>> {
    let run = &order.parent.run;
    let scope = run.cache.as_ref().filter(|_| !order.route.posture.uncached)?;
    let mut digest = Digest::default();
    digest.add(seat.fingerprint);
    digest.add(prompt);
    run.models.names().for_each(|name| digest.add(&**name));
    Some(scope.look_up(digest))
}

fn hit(order: &Order<'_>, task: Task, result: String, reuse: Reuse) -> Finished {
    let (caller, origin) = announce(order, task);
    let mut output = Output::empty(&caller, order.route.version, Status::CacheHit);
    output.result = result;
    order.parent.tally.lock().limit_reuse(reuse);
    order.parent.desk.run.events.emit(|| Event::new(Some(caller), origin, EventKind::completed(&output)));
    Finished { output, writes: Vec::new() }
}

/// Gives the child its id, and publishes its start.
fn announce(&Order { parent, route, parent_turn, .. }: &Order<'_>, task: Task) -> (Caller, Option<u64>) {
    let child = parent.desk.caller.child(route.posture.name.clone());
    let origin = parent.desk.run.events.emit(|| {
        let posture = child.posture().clone();
        let start =
            EventKind::delegate_start(child.session(), posture, route.version, child.depth(), task.text, parent_turn);
        Event::new(Some(child.clone()), parent.desk.last_reply(), start)
    });
    (child, origin)
}
