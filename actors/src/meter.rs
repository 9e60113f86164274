//! A session's own bill and its text so far, kept where no crash can lose them.

use depute_messages::{Cost, Price, TokenUsage, Tokens, Usage};

/// One session's spending.
#[derive(Default)]
pub struct Meter {
    /// What has been settled.
    pub settled: Usage,
    open: Option<Sent>,
    /// The text of every turn, and then what has streamed of the open request.
    text: String,
    /// Where the open request's text starts.
    turn_start: usize,
}

/// A request that is with the provider.
struct Sent {
    input_bound: u64,
    output_limit: u64,
    streamed: u64,
    price: Option<Price>,
}

/// What a provider said of a request's bill. Whatever is missing is estimated.
#[derive(Clone, Copy, Default)]
pub(crate) struct Reported {
    pub(crate) usage: Option<TokenUsage>,
    /// The model's price for that usage.
    pub(crate) price: Option<Price>,
    pub(crate) cost: Option<Cost>,
}

impl Sent {
    /// The estimate of tokens is the bound of the input, and a token for each byte seen.
    fn bill(&self, reported: Reported) -> Usage {
        let estimate = TokenUsage::new(self.input_bound, self.streamed.min(self.output_limit));
        let (counted, held) =
            (reported.usage.unwrap_or(estimate), TokenUsage::new(self.input_bound, self.output_limit));
        let tokens = counted.total();
        let mut bill = Usage::default();
        bill.requests = 1;
        bill.tokens = tokens;
        (bill.input_tokens, bill.cached_tokens) = (counted.input, counted.cache_read);
        (bill.output_tokens, bill.reasoning_tokens) = (counted.output, counted.reasoning);
        bill.overrun_tokens = tokens.get().saturating_sub(held.total().get()).into();
        match reported.cost.or_else(|| Some(reported.price.or(self.price)?.of(&counted))) {
            Some(cost) => bill.cost = cost,
            None => bill.unpriced_tokens = tokens,
        }
        if let Some(price) = self.price {
            bill.overrun_cost = Cost::from_micros(bill.cost.micros().saturating_sub(price.of(&held).micros()));
        }
        bill.estimated_tokens = if reported.usage.is_none() { tokens } else { Tokens::default() };
        bill
    }
}

impl Meter {
    /// The meter of a session that has `settled` so much, and whose model has said `text`.
    pub fn after(settled: Usage, text: String) -> Self {
        Self { settled, text, ..Self::default() }
    }

    /// What a request is charged if nothing more is heard of it.
    pub(crate) fn worst(input_bound: u64, output_limit: u64, price: Option<Price>) -> Usage {
        Sent { input_bound, output_limit, streamed: output_limit, price }.bill(Reported::default())
    }

    pub(crate) fn open(&mut self, input_bound: u64, output_limit: u64, price: Option<Price>) {
        self.open = Some(Sent { input_bound, output_limit, streamed: 0, price });
        self.turn_start = self.text.len();
    }

    pub(crate) fn heard(&mut self, text: &str, bytes: usize) {
        if let Some(open) = &mut self.open {
            open.streamed = open.streamed.saturating_add(bytes as u64);
        }
        if !text.is_empty() && self.turn_start > 0 && self.text.len() == self.turn_start {
            self.text.push_str("\n\n");
        }
        self.text.push_str(text);
    }

    /// Takes the open request to have used its whole output limit, unless a bill says otherwise.
    pub(crate) fn unseen(&mut self) {
        if let Some(open) = &mut self.open {
            open.streamed = open.output_limit;
        }
    }

    /// Puts a whole reply of `bytes` bytes in place of what streamed of it.
    pub(crate) fn replied(&mut self, text: &str, bytes: u64) {
        self.text.truncate(self.turn_start);
        self.heard(text, 0);
        if let Some(open) = &mut self.open {
            open.streamed = open.streamed.max(bytes);
        }
    }

    /// Bills the open request, if there is one.
    pub(crate) fn close(&mut self, reported: Reported) -> Usage {
        let bill = self.open.take().map(|open| open.bill(reported)).unwrap_or_default();
        self.settled += bill;
        bill
    }

    /// Forgets the open request, which the provider refused.
    pub(crate) fn void(&mut self) {
        self.open = None;
        self.text.truncate(self.turn_start);
    }

    /// The bill, with an estimate for a request whose thread never came back.
    pub fn bill(&self) -> Usage {
        self.settled + self.open.as_ref().map(|open| open.bill(Reported::default())).unwrap_or_default()
    }

    /// All that the model has said.
    pub fn text(&self) -> &str {
        &self.text
    }
}
