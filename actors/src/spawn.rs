//! Starts an actor without awaiting, so that a handler can.

use futures_util::FutureExt;
use ractor::{Actor, ActorCell, ActorRef, SpawnErr};
use tokio::task::coop::unconstrained;

/// Starts `actor`, linked to `supervisor` by the time that this returns.
///
/// ractor's spawn awaits only `pre_start`, and none of ours awaits anything, so one poll finishes it.
/// It is unconstrained, because tokio makes a task that has had its share of polls yield anywhere.
/// `spawn_instant` would cost a second task, and would link some time later.
pub fn spawn_now<A: Actor>(
    actor: A,
    arguments: A::Arguments,
    supervisor: Option<ActorCell>,
) -> Result<ActorRef<A::Msg>, SpawnErr> {
    let started = match supervisor {
        Some(supervisor) => unconstrained(A::spawn_linked(None, actor, arguments, supervisor)).now_or_never(),
        None => unconstrained(A::spawn(None, actor, arguments)).now_or_never(),
    };
    let (actor, _task) = started.ok_or_else(|| SpawnErr::StartupFailed("pre_start awaited".into()))??;
    Ok(actor)
}
