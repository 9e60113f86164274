//! What a provider bills for one request, and at what rates.

use serde::{Deserialize, Serialize};

use crate::{Cost, Tokens};

/// The tokens that a provider billed for one request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TokenUsage {
    /// All input, cached or not.
    pub input: Tokens,
    /// All output, reasoning included.
    pub output: Tokens,
    /// The part of `input` that was read from the provider's cache.
    pub cache_read: Tokens,
    /// The part of `input` that was written to the provider's cache.
    pub cache_write: Tokens,
}

impl TokenUsage {
    /// A bill with nothing cached.
    pub fn new(input: u64, output: u64) -> Self {
        Self { input: input.into(), output: output.into(), ..Self::default() }
    }

    /// Input and output together.
    pub fn total(&self) -> Tokens {
        self.input + self.output
    }
}

/// What a model charges for a million tokens of each kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Price {
    /// Input that has nothing to do with the provider's cache.
    pub input: Cost,
    /// Output, reasoning included.
    pub output: Cost,
    /// Input read from the provider's cache.
    pub cache_read: Cost,
    /// Input written to the provider's cache.
    pub cache_write: Cost,
}

impl Price {
    /// Dollars for a million tokens, with cached input at the rate of other input.
    pub fn per_million(input: f64, output: f64) -> Self {
        let input = Cost::from_dollars(input);
        Self { input, output: Cost::from_dollars(output), cache_read: input, cache_write: input }
    }

    /// The cost of `usage`, rounded up to a micro-dollar.
    pub fn of(&self, usage: &TokenUsage) -> Cost {
        let cached = usage.cache_read + usage.cache_write;
        let plain = usage.input.get().saturating_sub(cached.get());
        let parts = [
            (plain, self.input),
            (usage.cache_read.get(), self.cache_read),
            (usage.cache_write.get(), self.cache_write),
            (usage.output.get(), self.output),
        ];
        let sum = parts.map(|(tokens, rate)| u128::from(tokens) * u128::from(rate.micros()));
        let micros = sum.into_iter().fold(0, u128::saturating_add).div_ceil(1_000_000);
        Cost::from_micros(u64::try_from(micros).unwrap_or(u64::MAX))
    }

    /// This price with all input at the dearest rate that could apply to it.
    #[doc(hidden)]
    pub fn worst(self) -> Self {
        let input = self.input.max(self.cache_read).max(self.cache_write);
        Self { input, cache_read: input, cache_write: input, ..self }
    }
}
