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
    /// The part of `output` that was reasoning.
    pub reasoning: Tokens,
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
#[derive(Clone, Copy, Debug, Eq)]
#[must_use]
pub struct Price {
    input: Cost,
    output: Cost,
    cache_read: Cost,
    /// `None` until it is set, so that a provider can put its own default here.
    cache_write: Option<Cost>,
    reasoning: Cost,
}

impl PartialEq for Price {
    fn eq(&self, other: &Self) -> bool {
        let rates = |price: &Self| [price.input, price.output, price.cache_read, price.write(), price.reasoning];
        rates(self) == rates(other)
    }
}

impl Price {
    /// Dollars for a million tokens. Cached input costs as other input does, and reasoning as other output.
    pub fn per_million(input: f64, output: f64) -> Self {
        let (input, output) = (Cost::from_dollars(input), Cost::from_dollars(output));
        Self { input, output, cache_read: input, cache_write: None, reasoning: output }
    }

    /// Sets the dollars for a million tokens read from the provider's cache.
    pub fn cache_read(self, dollars: f64) -> Self {
        Self { cache_read: Cost::from_dollars(dollars), ..self }
    }

    /// Sets the dollars for a million tokens written to the provider's cache.
    pub fn cache_write(self, dollars: f64) -> Self {
        Self { cache_write: Some(Cost::from_dollars(dollars)), ..self }
    }

    /// Prices a write to the cache at `percent` of plain input, unless its rate has been set.
    #[doc(hidden)]
    pub fn or_cache_write_percent(self, percent: u64) -> Self {
        let default = Cost::from_micros(self.input.micros().saturating_mul(percent).div_ceil(100));
        Self { cache_write: self.cache_write.or(Some(default)), ..self }
    }

    fn write(&self) -> Cost {
        self.cache_write.unwrap_or(self.input)
    }

    /// Sets the dollars for a million tokens of reasoning.
    pub fn reasoning(self, dollars: f64) -> Self {
        Self { reasoning: Cost::from_dollars(dollars), ..self }
    }

    /// The cost of `usage`, rounded up to a micro-dollar.
    pub fn of(&self, usage: &TokenUsage) -> Cost {
        let cached = usage.cache_read + usage.cache_write;
        let parts = [
            (usage.input.get().saturating_sub(cached.get()), self.input),
            (usage.cache_read.get(), self.cache_read),
            (usage.cache_write.get(), self.write()),
            (usage.output.get().saturating_sub(usage.reasoning.get()), self.output),
            (usage.reasoning.get(), self.reasoning),
        ];
        let sum = parts.map(|(tokens, rate)| u128::from(tokens) * u128::from(rate.micros()));
        let micros = sum.into_iter().fold(0, u128::saturating_add).div_ceil(1_000_000);
        Cost::from_micros(u64::try_from(micros).unwrap_or(u64::MAX))
    }

    /// The dearest rates that could apply to input and to output.
    #[doc(hidden)]
    pub fn dearest(&self) -> (Cost, Cost) {
        (self.input.max(self.cache_read).max(self.write()), self.output.max(self.reasoning))
    }

    /// One rate for all input, and one for all output.
    #[doc(hidden)]
    pub fn flat((input, output): (Cost, Cost)) -> Self {
        Self { input, output, cache_read: input, cache_write: None, reasoning: output }
    }
}
