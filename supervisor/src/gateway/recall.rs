//! The attempts that a delegation made before its run was resumed. Each is taken up once, in order.

use depute_messages::CallKey;

use super::Order;
use crate::journal::Past;
use crate::node::Context;

/// Those that have not been taken up, each with its place in the replay.
pub(super) fn rest(parent: &Context, key: CallKey) -> impl Iterator<Item = (usize, &Past)> {
    let attempts = parent.past().and_then(|(replay, past)| {
        let (attempts, taken) = (past.children.get(&key)?, parent.tally.lock().recalled.get(&key).copied());
        Some(attempts.iter().skip(taken.unwrap_or(0)).map(|&place| (place, &replay.sessions[place])))
    });
    attempts.into_iter().flatten()
}

/// Gives up the [`rest`], and returns their writes: a child from before a resume may now be refused, and may have written.
pub(crate) fn give_up(parent: &Context, key: CallKey) -> Vec<usize> {
    parent.run.abandon(rest(parent, key).map(|(place, _)| place));
    rest(parent, key).flat_map(|(_, past)| &past.writes).copied().collect()
}

/// Takes up the first of the [`rest`].
pub(super) fn take(order: &Order<'_>) {
    *order.parent.tally.lock().recalled.entry(order.key).or_default() += 1;
}
