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
