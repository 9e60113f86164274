//! Holds what a recorded session spent against the limits that are lower today.

use std::time::Duration;

use depute_messages::{Budget, Usage};

use super::Change;

/// The limits of `today` that are below the `recorded` ones. The run has got through the others once already.
pub(super) fn lowered(recorded: Budget, today: Budget) -> Budget {
    fn lower<T: Ord + Copy>(recorded: Option<T>, today: Option<T>) -> Option<T> {
        today.filter(|&today| recorded.is_none_or(|recorded| today < recorded))
    }
    let mut limits = Budget::new();
    (limits.tokens, limits.cost) = (lower(recorded.tokens, today.tokens), lower(recorded.cost, today.cost));
    (limits.turns, limits.timeout) = (lower(recorded.turns, today.turns), lower(recorded.timeout, today.timeout));
    limits.tool_calls = lower(recorded.tool_calls, today.tool_calls);
    limits.delegations = lower(recorded.delegations, today.delegations);
    limits
}

/// Fails if the subtree of the posture `name`, which has `spent` so much in so long, is past one of its `limits`.
pub(super) fn check(name: &str, limits: &Budget, spent: &Usage, elapsed: Duration) -> Result<(), Change> {
    fn past<T: Ord + std::fmt::Display>(limit: Option<T>, used: T, unit: &str) -> Option<String> {
        limit.filter(|limit| used > *limit).map(|limit| format!("{used}{unit} of {limit}"))
    }
    let passed = past(limits.tokens, spent.tokens, " tokens")
        .or_else(|| past(limits.cost, spent.cost, ""))
        .or_else(|| past(limits.tool_calls, spent.tool_calls, " tool calls"))
        .or_else(|| past(limits.delegations, spent.delegations, " delegations"))
        .or_else(|| past(limits.timeout.map(|it| it.as_millis()), elapsed.as_millis(), " ms"));
    passed.map_or(Ok(()), |used| {
        Err(Change::new(format_args!("it would have stopped here at the latest, since `{name}` has used {used}")))
    })
}

/// A posture's default limits of `today`, without those that its caller overrode. That shows in a recorded limit which is
/// not the posture's `recorded` default.
pub(super) fn not_overridden(mut today: Budget, recorded: Budget, given: Budget) -> Budget {
    fn clear<T: PartialEq>(today: &mut Option<T>, recorded: Option<T>, given: Option<T>) {
        today.take_if(|_| recorded.is_some() && recorded != given);
    }
    clear(&mut today.tokens, recorded.tokens, given.tokens);
    clear(&mut today.cost, recorded.cost, given.cost);
    clear(&mut today.turns, recorded.turns, given.turns);
    clear(&mut today.timeout, recorded.timeout, given.timeout);
    clear(&mut today.tool_calls, recorded.tool_calls, given.tool_calls);
    clear(&mut today.delegations, recorded.delegations, given.delegations);
    today
}

/// Whether one of the `recorded` limits is higher `today`, or is gone.
pub(super) fn is_raised(recorded: Budget, today: Budget) -> bool {
    lowered(today, recorded) != Budget::new()
}
