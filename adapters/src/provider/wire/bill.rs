//! Makes a bill that can be believed of the numbers that a server reports.

use depute_messages::TokenUsage;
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
