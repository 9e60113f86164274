//! Gives a resumed node the children that it could name, and takes up those that ran in the background.

use std::collections::BTreeSet;
use std::sync::Arc;

use depute_actors::Flight;
use depute_actors::history::Log;
use depute_messages::{CallKey, SessionId};

use super::Pending;
use super::ward::{Attempt, Ward};
use crate::catalog::Route;
use crate::gateway;
use crate::journal::Past;
use crate::node::Context;

/// The ward of the call `key`, with the id and the attempts that it had before a resume.
pub(super) fn ward(parent: &Context, key: CallKey, route: &Arc<Route>) -> Ward {
    let mut ward = Ward::new(SessionId::random(), route.clone());
    let Some((_, past)) = parent.past() else { return ward };
    let hit = past.named.hits.get(&key).map(|hit| Attempt::hit(hit.id, Log::new(hit.conversation.clone())));
    let sessions = sessions(parent, key).map(|it| Attempt::session(it.caller.session(), it.log.clone()));
    ward.attempts = sessions.chain(hit).collect();
    let background = past.named.background.get(&key);
    ward.id = background.map(|child| child.id).or(ward.attempts.first().map(|first| first.id)).unwrap_or(ward.id);
    ward.is_cancelled = background.is_some_and(|child| child.is_cancelled);
    ward.successor = past.named.successors.get(&key).copied();
    ward
}

/// The sessions that the call `key` started before a resume.
fn sessions(parent: &Context, key: CallKey) -> impl DoubleEndedIterator<Item = &Past> {
    let places = parent.past().and_then(|(replay, past)| Some((replay, past.children.get(&key)?)));
    places.into_iter().flat_map(|(replay, places)| places.iter().map(|&place| &replay.sessions[place]))
}

pub(crate) fn recall(parent: &Arc<Context>) {
    let Some((replay, past)) = parent.past() else { return };
    let keys = past.children.keys().chain(past.named.keys());
    let keys: BTreeSet<_> = keys.filter(|key| key.turn == CallKey::HOST || parent.steers()).collect();
    for &key in keys {
        let background = past.named.background.get(&key);
        let abandon = || {
            if key.turn == CallKey::HOST || background.is_some() {
                parent.run.abandon(past.children.get(&key).into_iter().flatten().copied());
            }
        };
        let Some(route) = route(parent, past, key) else {
            abandon();
            continue;
        };
        let brood = parent.brood(key);
        brood.with(|wards| {
            wards.enter(key, ward(parent, key, route));
            if background.is_some_and(|child| !child.is_delivered) {
                wards.owe(key);
            }
        });
        let mut pending = Pending::new(parent, key);
        match (past.named.results.get(&key), background.filter(|child| !child.is_delivered), Flight::new(parent)) {
            (Some(result), ..) => {
                abandon();
                pending.result = result.clone();
            }
            // As a task, because a delegation runs middleware, which a node's handler must not.
            (None, Some(child), Some(flight)) => {
                tokio::spawn(pending.in_background(flight, route.clone(), child.delegation.clone()));
            }
            // A model makes this call again. The host does not, but can continue the child from where it got to.
            _ => {
                abandon();
                sessions(parent, key).next_back().into_iter().for_each(|last| pending.result = Ok(replay.output(last)))
            }
        }
    }
}

fn route<'a>(parent: &'a Context, past: &Past, key: CallKey) -> Option<&'a Arc<Route>> {
    if let Some(child) = past.named.background.get(&key) {
        return gateway::resolve(parent, &child.delegation.posture).ok();
    }
    let session = sessions(parent, key).next().map(|first| (&first.route, first.caller.posture()));
    match session.or(past.named.hits.get(&key).map(|hit| (&hit.route, &*hit.posture)))? {
        (Some(name), _) => parent.seat.route.as_ref()?.children.get(name),
        (None, posture) => parent.run.seating.catalog.postures.get(posture),
    }
}
