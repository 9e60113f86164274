//! What one request is charged.

use depute_messages::{Cost, Price, TokenUsage, Tokens, Usage};

use super::Want;

/// What a provider said of a request's bill. Whatever is missing is estimated.
#[derive(Clone, Copy, Default)]
pub(crate) struct Reported {
    pub(crate) usage: Option<TokenUsage>,
    /// The model's price for that usage.
    pub(crate) price: Option<Price>,
    pub(crate) cost: Option<Cost>,
}

impl Want {
    /// What the request is charged if nothing more is heard of it.
    pub fn worst_bill(&self) -> Usage {
        self.bill(Reported::default(), self.output)
    }

    /// The bill of the request. An estimate has the bound of the input, and a token for each byte that `streamed`.
    pub(crate) fn bill(&self, reported: Reported, streamed: u64) -> Usage {
        let estimate = TokenUsage::new(self.input, streamed.min(self.output));
        let (counted, held) = (reported.usage.unwrap_or(estimate), self.amount(self.output));
        let tokens = counted.total();
        let mut bill = Usage::default();
        (bill.requests, bill.tokens) = (1, tokens);
        (bill.input_tokens, bill.cached_tokens) = (counted.input, counted.cache_read);
        (bill.output_tokens, bill.reasoning_tokens) = (counted.output, counted.reasoning);
        bill.overrun_tokens = tokens.get().saturating_sub(held.tokens).into();
        match reported.cost.or_else(|| Some(reported.price.or(self.price)?.of(&counted))) {
            Some(cost) => bill.cost = cost,
            None => bill.unpriced_tokens = tokens,
        }
        bill.overrun_cost = Cost::from_micros(self.price.map_or(0, |_| bill.cost.micros().saturating_sub(held.micros)));
        bill.estimated_tokens = if reported.usage.is_none() { tokens } else { Tokens::default() };
        bill
    }
}
