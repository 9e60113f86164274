//! Makes a node's state, its context and its history, from nothing or from its past.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use depute_actors::history::{HistoryActor, Log};
use depute_actors::journal::Work;
use depute_actors::{Desk, Meter, spawn_now};
use depute_messages::{CallKey, Delegation, Name, Refusal, Stop};
use parking_lot::Mutex;
use ractor::{ActorRef, SpawnErr};
use tokio::time::Instant;

use super::actor::State;
use super::context::Tally;
use super::{Context, Exit, Line, NodeMessage, Records, Start};
use crate::cache::Reuse;
use crate::journal::{Past, headline};
use crate::remote::Errand;
use crate::restart::Crashes;
use crate::steering;

/// The work of a node that has no session, which starts once the node is linked.
pub(super) enum Mission {
    Batch(Vec<Delegation>),
    Remote(Box<Errand>),
}

pub(super) fn of(actor: ActorRef<NodeMessage>, start: Start) -> Result<Box<State>, SpawnErr> {
    let Start { caller, seat, run, payer, limits, origin, work, past: place, keepsake, exit, trace } = start;
    let replay = run.replay.as_deref().zip(place).map(|(replay, place)| (replay, &replay.sessions[place]));
    let past = replay.map(|(_, past)| past);
    if past.is_some_and(|past| past.is_cancelled) {
        caller.mark(Stop::Cancelled);
    }

    let (started, used) = (Instant::now(), replay.map(|(replay, past)| replay.time_of(past)).unwrap_or_default());
    let is_child = matches!(exit, Exit::Parent { .. });
    let inherited = if let Exit::Parent { parent, .. } = &exit { parent.desk.deadline } else { None };
    let own_deadline = limits.timeout.and_then(|timeout| started.checked_add(timeout.saturating_sub(used)));
    let own_deadline = own_deadline.filter(|&own| inherited.is_none_or(|inherited| own < inherited));

    let (mut history, mut mission, mut task) = (None, None, Name::default());
    let (is_session, max_turns) =
        (matches!(work, Work::Session(_)), limits.turns.into_iter().chain(run.max_turns).min());
    match work {
        Work::Session(opening) => {
            trace.asked(&opening);
            task = past.map_or_else(|| headline(&opening), |past| past.task.clone());
            if let Some(pool) = seat.route.as_ref().and_then(|route| run.pool_of(route)).filter(|_| is_child) {
                let errand = Errand { pool: pool.clone(), opening, turns: max_turns, keepsake: keepsake.clone() };
                mission = Some(Mission::Remote(Box::new(errand)));
            } else {
                let log = past.map_or_else(|| Log::new(opening), |past| past.log.clone().recounted());
                history = Some(spawn_now(HistoryActor, Box::new(log), Some(actor.get_cell()))?);
            }
        }
        Work::Host(delegations) => {
            run.records.lock().delegated.resize(delegations.len(), Err(Refusal::Stopping));
            mission = Some(Mission::Batch(delegations));
        }
        Work::Open => {}
    }

    let mut desk = Desk::new(caller, run.shared.clone(), payer, own_deadline.or(inherited), origin, history.clone());
    desk.trace = trace;
    let mut tally = Tally::default();
    if let Some((replay, past)) = replay {
        *desk.meter.get_mut() = Meter::after(past.own, past.text.clone());
        (tally.below, tally.reuse) = (past.below, Reuse::Never);
        tally.writes = past.writes.iter().copied().filter(|&write| replay.writes[write].is_some()).collect();
    }
    let host_calls = past.map_or(0, host_calls);
    let node = Arc::new(Context {
        desk,
        seat,
        run,
        actor,
        children: AtomicUsize::new(0),
        tally: Mutex::new(tally),
        task,
        started,
        past: place,
        broods: Default::default(),
        host_calls: host_calls.into(),
    });

    let line = enlist(&node, is_session);
    let mut budget = None;
    if let Exit::Host(delivery) = &exit {
        budget.insert(node.desk.run.treasury.cell().clone()).link(node.actor.get_cell());
        delivery.root_is(&node);
    }
    // The background children of a session in a pool are its worker's.
    if !matches!(mission, Some(Mission::Remote(_))) {
        steering::recall(&node);
    }
    let mut state = Box::new(State {
        crashes: Crashes::after(node.past().map_or(0, |(_, past)| past.restarts)),
        node,
        max_turns: max_turns.unwrap_or(u32::MAX),
        line,
        keepsake,
        session: None,
        history,
        budget,
        mission,
        timer: None,
        ending: None,
        wound_down: started,
        set_aside: false,
        follows: false,
        quiet: false,
        exit: Some(exit),
    });
    if let Some(deadline) = own_deadline {
        state.set_timer(deadline, |node| super::stop(&node.desk.caller, Some(&node.actor), Stop::Deadline));
    }
    Ok(state)
}

/// Gives the node its line in the report, or the one that it had before a resume, and returns where that is.
fn enlist(node: &Arc<Context>, is_session: bool) -> usize {
    let line = if is_session { Line::Live(node.desk.caller.session(), Arc::downgrade(node)) } else { Line::Host };
    let Records { sessions, cancelled, .. } = &mut *node.run.records.lock();
    if node.past.is_some_and(|place| cancelled.remove(&place)) {
        node.desk.caller.mark(Stop::Cancelled);
    }
    match node.past.and_then(|place| sessions.get_mut(place)) {
        Some(earlier) => *earlier = line,
        None => sessions.push(line),
    }
    node.past.unwrap_or(sessions.len() - 1)
}

/// How many of the host's keys are taken.
fn host_calls(past: &Past) -> u32 {
    let last = past.children.keys().chain(past.named.keys()).filter(|key| key.turn == CallKey::HOST).max();
    last.map_or(0, |key| key.index + 1)
}
