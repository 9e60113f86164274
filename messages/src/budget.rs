//! Limits, and what was spent against them.

use std::iter::Sum;
use std::ops::{Add, AddAssign};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Cost, Tokens};

/// Limits on a run or a child. Each covers the whole subtree, but for turns, which count per session.
///
/// A limit that is not set falls back to a default. Zero is zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
#[must_use]
pub struct Budget {
    /// Input and output tokens together.
    pub tokens: Option<Tokens>,
    /// Money, at the prices that the models give.
    #[serde(rename = "cost_micros")]
    pub cost: Option<Cost>,
    /// Calls of tools. Delegations are not tool calls.
    pub tool_calls: Option<u64>,
    /// Children started, at any depth below.
    pub delegations: Option<u64>,
    /// Model turns of one session.
    pub turns: Option<u32>,
    /// Time from the start.
    pub timeout: Option<Duration>,
}

impl Budget {
    /// A budget that sets no limit.
    pub fn new() -> Self {
        Self::default()
    }

    /// Limits tokens.
    pub fn tokens(self, tokens: impl Into<Tokens>) -> Self {
        Self { tokens: Some(tokens.into()), ..self }
    }

    /// Limits cost. A model with no price cannot run under this limit.
    pub fn cost(self, cost: Cost) -> Self {
        Self { cost: Some(cost), ..self }
    }

    /// Limits tool calls.
    pub fn tool_calls(self, calls: u64) -> Self {
        Self { tool_calls: Some(calls), ..self }
    }

    /// Limits delegations.
    pub fn delegations(self, delegations: u64) -> Self {
        Self { delegations: Some(delegations), ..self }
    }

    /// Limits the turns of a session.
    pub fn turns(self, turns: u32) -> Self {
        Self { turns: Some(turns), ..self }
    }

    /// Limits time.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// These limits, with those that are not set taken from `defaults`.
    pub fn or(self, defaults: Self) -> Self {
        Self {
            tokens: self.tokens.or(defaults.tokens),
            cost: self.cost.or(defaults.cost),
            tool_calls: self.tool_calls.or(defaults.tool_calls),
            delegations: self.delegations.or(defaults.delegations),
            turns: self.turns.or(defaults.turns),
            timeout: self.timeout.or(defaults.timeout),
        }
    }

    /// The tighter of each pair of limits.
    pub fn within(self, most: Self) -> Self {
        fn least<T: Ord>(a: Option<T>, b: Option<T>) -> Option<T> {
            a.into_iter().chain(b).min()
        }
        Self {
            tokens: least(self.tokens, most.tokens),
            cost: least(self.cost, most.cost),
            tool_calls: least(self.tool_calls, most.tool_calls),
            delegations: least(self.delegations, most.delegations),
            turns: least(self.turns, most.turns),
            timeout: least(self.timeout, most.timeout),
        }
    }
}

/// A bill: what a session or a whole run spent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// Input and output tokens together, with those that tools spent.
    pub tokens: Tokens,
    /// The part of `tokens` that was input. Bills in older journals are not split, and add to `tokens` alone.
    #[serde(default)]
    pub input_tokens: Tokens,
    /// The part of `input_tokens` that was read from the provider's cache.
    #[serde(default)]
    pub cached_tokens: Tokens,
    /// The part of `tokens` that was output.
    #[serde(default)]
    pub output_tokens: Tokens,
    /// The part of `output_tokens` that was reasoning.
    #[serde(default)]
    pub reasoning_tokens: Tokens,
    /// The part of `tokens` that is an estimate, because the provider gave no count.
    pub estimated_tokens: Tokens,
    /// The part of `tokens` that a provider billed past its holds, which is the one way past a limit on tokens.
    pub overrun_tokens: Tokens,
    /// The part of `tokens` that is missing from `cost`, because its model has no price.
    pub unpriced_tokens: Tokens,
    /// What the tokens and the tools cost.
    #[serde(rename = "cost_micros")]
    pub cost: Cost,
    /// The part of `cost` that a provider billed past its holds, which is the one way past a limit on cost.
    #[serde(default, rename = "overrun_cost_micros")]
    pub overrun_cost: Cost,
    /// The part of `tokens` that tools spent, which is neither input nor output. In JSON it is left out if it is 0.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub tool_tokens: Tokens,
    /// The part of `cost` that tools spent, likewise.
    #[serde(default, rename = "tool_cost_micros", skip_serializing_if = "is_zero")]
    pub tool_cost: Cost,
    /// Model requests that were billed.
    pub requests: u64,
    /// Tool calls that were dispatched.
    pub tool_calls: u64,
    /// Children that were started. A cache hit starts none.
    pub delegations: u64,
}

impl Usage {
    /// What has been added to it since it was `earlier`.
    #[doc(hidden)]
    pub fn since(self, earlier: Self) -> Self {
        self.combine(earlier, u64::saturating_sub)
    }

    /// Applies `operation` to each figure of this bill and the same figure of `other`.
    fn combine(self, other: Self, operation: impl Fn(u64, u64) -> u64) -> Self {
        let tokens = |a: Tokens, b: Tokens| operation(a.get(), b.get()).into();
        let cost = |a: Cost, b: Cost| Cost::from_micros(operation(a.micros(), b.micros()));
        Self {
            tokens: tokens(self.tokens, other.tokens),
            input_tokens: tokens(self.input_tokens, other.input_tokens),
            cached_tokens: tokens(self.cached_tokens, other.cached_tokens),
            output_tokens: tokens(self.output_tokens, other.output_tokens),
            reasoning_tokens: tokens(self.reasoning_tokens, other.reasoning_tokens),
            estimated_tokens: tokens(self.estimated_tokens, other.estimated_tokens),
            overrun_tokens: tokens(self.overrun_tokens, other.overrun_tokens),
            unpriced_tokens: tokens(self.unpriced_tokens, other.unpriced_tokens),
            cost: cost(self.cost, other.cost),
            overrun_cost: cost(self.overrun_cost, other.overrun_cost),
            tool_tokens: tokens(self.tool_tokens, other.tool_tokens),
            tool_cost: cost(self.tool_cost, other.tool_cost),
            requests: operation(self.requests, other.requests),
            tool_calls: operation(self.tool_calls, other.tool_calls),
            delegations: operation(self.delegations, other.delegations),
        }
    }
}

fn is_zero<T: Default + PartialEq>(amount: &T) -> bool {
    *amount == T::default()
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        *self = self.combine(other, u64::saturating_add);
    }
}

impl Add for Usage {
    type Output = Self;

    fn add(mut self, other: Self) -> Self {
        self += other;
        self
    }
}

impl Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(bills: I) -> Self {
        bills.fold(Self::default(), Add::add)
    }
}

/// Tokens and money: the two things that are held before they are spent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Funds {
    /// The tokens.
    pub tokens: Tokens,
    /// The money.
    pub cost: Cost,
}

impl Funds {
    /// So many tokens, and so much money.
    pub fn new(tokens: Tokens, cost: Cost) -> Self {
        Self { tokens, cost }
    }
}

impl From<Tokens> for Funds {
    fn from(tokens: Tokens) -> Self {
        Self { tokens, ..Self::default() }
    }
}

impl From<Cost> for Funds {
    fn from(cost: Cost) -> Self {
        Self { cost, ..Self::default() }
    }
}

/// An account at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Balance {
    /// The tokens that are not spent, held ones included; `None` if tokens are not limited.
    pub tokens_left: Option<Tokens>,
    /// The tokens that are spent.
    pub tokens_spent: Tokens,
    /// The tokens that are held for requests in flight.
    pub tokens_held: Tokens,
    /// The money that is not spent, held money included; `None` if cost is not limited.
    pub cost_left: Option<Cost>,
    /// The money that is spent.
    pub cost_spent: Cost,
    /// The money that is held for requests in flight.
    pub cost_held: Cost,
}

impl Balance {
    /// The balance of an account into which so many `tokens` and so much `cost` have been put.
    pub fn new(tokens: Option<Tokens>, cost: Option<Cost>, spent: Funds, held: Funds) -> Self {
        Self {
            tokens_left: tokens.map(|limit| limit.get().saturating_sub(spent.tokens.get()).into()),
            tokens_spent: spent.tokens,
            tokens_held: held.tokens,
            cost_left: cost.map(|limit| Cost::from_micros(limit.micros().saturating_sub(spent.cost.micros()))),
            cost_spent: spent.cost,
            cost_held: held.cost,
        }
    }
}
