//! The attempts that a delegation made before its run was resumed. Each is taken up once, in order.

use super::Order;
use crate::journal::Past;

/// Those that have not been taken up, each with its place in the replay.
pub(super) fn rest<'a>(order: &Order<'a>) -> impl Iterator<Item = (usize, &'a Past)> + use<'a> {
    let attempts = order.parent.past().and_then(|(replay, parent)| {
        let (attempts, taken) =
            (parent.children.get(&order.key)?, order.parent.tally.lock().recalled.get(&order.key).copied());
        Some(attempts.iter().skip(taken.unwrap_or(0)).map(|&place| (place, &replay.sessions[place])))
    });
    attempts.into_iter().flatten()
}

/// Takes up the first of the [`rest`].
pub(super) fn take(order: &Order<'_>) {
    *order.parent.tally.lock().recalled.entry(order.key).or_default() += 1;
}
