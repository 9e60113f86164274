//! Makes a bill that can be believed of the numbers that a server reports.

use depute_messages::{Cost, TokenUsage};
use serde_json::Value;

/// The numbers, with the meanings of [`TokenUsage`].
pub(super) struct Reported {
    pub(super) input: Option<u64>,
    pub(super) output: Option<u64>,
    pub(super) total: Option<u64>,
    pub(super) cache_read: Option<u64>,
    pub(super) cache_write: Option<u64>,
    pub(super) reasoning: Option<u64>,
}

impl Reported {
    pub(super) fn believed(self) -> Option<TokenUsage> {
        // No prompt is empty, so zero is from a server that does not count.
        let input = self.input.filter(|&input| input > 0)?;
        // Some servers bill reasoning in the total alone.
        let output = self.output?.max(self.total.unwrap_or(0).saturating_sub(input));
        let read = self.cache_read.unwrap_or(0).min(input);
        let mut bill = TokenUsage::new(input, output);
        bill.cache_read = read.into();
        bill.cache_write = self.cache_write.unwrap_or(0).min(input - read).into();
        bill.reasoning = self.reasoning.unwrap_or(0).min(output).into();
        Some(bill)
    }
}

pub(super) fn count(value: &Value) -> Option<u64> {
    value.as_u64().filter(|&count| count <= u64::from(u32::MAX))
}

/// The cost that a `usage` object states: in dollars at OpenRouter and Perplexity, and in ticks at xAI.
pub(super) fn stated_cost(usage: &Value) -> Option<Cost> {
    const TICKS_A_MICRO: u64 = 10_000;
    if let Some(ticks) = usage["cost_in_usd_ticks"].as_u64() {
        return Some(Cost::from_micros(ticks.div_ceil(TICKS_A_MICRO)));
    }
    let cost = dollars(&usage["cost"]).or_else(|| dollars(&usage["cost"]["total_cost"]))?;
    // With the user's own key for the provider behind it, OpenRouter's `cost` is only its fee.
    let upstream = dollars(&usage["cost_details"]["upstream_inference_cost"]).filter(|_| usage["is_byok"] == true);
    Some(cost + upstream.unwrap_or_default())
}

/// Rounded up to a micro-dollar, once the error of a binary fraction is rounded away.
pub(super) fn dollars(value: &Value) -> Option<Cost> {
    let nanos = (value.as_f64().filter(|&dollars| dollars >= 0.0)? * 1e9).round() as u64;
    Some(Cost::from_micros(nanos.div_ceil(1000)))
}
