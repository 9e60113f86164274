//! A session's own bill and its text so far, kept where no crash can lose them.

use depute_messages::{Price, TokenUsage, Tokens, Usage};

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

impl Sent {
    /// `usage` as a bill, or an estimate without it: the bound of the input, and a token for each byte seen.
    fn bill(&self, usage: Option<(TokenUsage, Option<Price>)>) -> Usage {
        let estimate = TokenUsage::new(self.input_bound, self.streamed.min(self.output_limit));
        let (counted, price) = usage.unwrap_or((estimate, self.price));
        let tokens = counted.total();
        let mut bill = Usage::default();
        bill.requests = 1;
        bill.tokens = tokens;
        bill.overrun_tokens = tokens.get().saturating_sub(self.input_bound.saturating_add(self.output_limit)).into();
        match price {
            Some(price) => bill.cost = price.of(&counted),
            None => bill.unpriced_tokens = tokens,
        }
        bill.estimated_tokens = if usage.is_none() { tokens } else { Tokens::default() };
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
        Sent { input_bound, output_limit, streamed: output_limit, price }.bill(None)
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
    pub(crate) fn close(&mut self, usage: Option<(TokenUsage, Option<Price>)>) -> Usage {
        let bill = self.open.take().map(|open| open.bill(usage)).unwrap_or_default();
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
        self.settled + self.open.as_ref().map(|open| open.bill(None)).unwrap_or_default()
    }

    /// All that the model has said.
    pub fn text(&self) -> &str {
        &self.text
    }
}
