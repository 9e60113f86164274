//! What a tool spends. It is held on the ledger and the account as a request is, and is on record before the tool has it.

use depute_messages::call::SpendError;
use depute_messages::{CallKey, Cost, Funds, Price, Usage, Wait};

use super::{NodeContext, Waiting};
use crate::budget::{Denial, Hint, Hold, Outcome, Want};
use crate::state::Fact;

/// A tool's hold that is on record. Dropping it records the bill.
pub struct Spending<'a> {
    context: &'a NodeContext,
    key: CallKey,
    hold: Hold<'a>,
    held: Usage,
    /// What is to be charged. It starts as nothing. With `None` that is not known, and all that was held is charged.
    pub spent: Option<Funds>,
}

impl NodeContext {
    /// Waits for a hold of `most` for the call `key`. With `may_pause`, a run that pauses for its budget waits for more.
    pub async fn spend(&self, key: CallKey, most: Funds, may_pause: bool) -> Result<Spending<'_>, SpendError> {
        let (_turn, mut hold) = (self.next_spender.lock().await, Hold::new(&self.run.budget));
        let waiting = Waiting::on(self, Wait::Budget);
        while let Err(denial) =
            hold.reserve(want(most), Hint::default(), self.member.payer, self.caller.session()).await
        {
            if !(may_pause && self.pause_after(denial).await) {
                return Err(refusal(denial));
            }
        }
        drop(waiting);
        let mut held = bill(most);
        held.estimated_tokens = most.tokens;
        self.record(Fact::ToolHeld { key, held });
        let spending = Spending { context: self, key, hold, held, spent: Some(Funds::default()) };
        self.run.recorder.stored().await;
        Ok(spending)
    }
}

/// `funds` as the worst case of a request, which is all that accounts and pools know: its tokens are free input, and its
/// money is the price of one token of output.
fn want(funds: Funds) -> Want {
    let (output, rate) = (u64::from(funds.cost.micros() > 0), funds.cost.micros().saturating_mul(1_000_000));
    let price = Price::flat((Cost::default(), Cost::from_micros(rate)));
    Want { input: funds.tokens.get(), output, min_output: output, price: Some(price) }
}

fn bill(funds: Funds) -> Usage {
    let mut bill = Usage::default();
    (bill.tokens, bill.tool_tokens, bill.cost, bill.tool_cost) = (funds.tokens, funds.tokens, funds.cost, funds.cost);
    bill
}

fn refusal(denial: Denial) -> SpendError {
    SpendError::Exhausted(match denial {
        Denial::Exhausted { dimension, of_account: true, .. } => {
            format!("the account's {dimension} allowance cannot pay for it")
        }
        Denial::Exhausted { dimension, .. } => format!("the {dimension} budget cannot pay for it"),
        Denial::Unpriced | Denial::LedgerLost => return SpendError::NoCall,
    })
}

impl Drop for Spending<'_> {
    fn drop(&mut self) {
        let (key, held) = (self.key, self.held);
        let mut bill = self.spent.map_or(held, bill);
        (bill.overrun_tokens, bill.overrun_cost) = (bill.since(held).tokens, bill.since(held).cost);
        if bill.overrun_tokens > 0 || bill.overrun_cost.micros() > 0 {
            let (session, tokens, cost) = (self.context.caller.session(), bill.overrun_tokens, bill.overrun_cost);
            tracing::warn!(%session, %tokens, %cost, "a tool spent past its hold");
        }
        // The bill is recorded before the hold is released, since a stored account is set from the journal.
        self.context.record(Fact::ToolBilled { key, held, bill: Box::new(bill) });
        self.hold.charge(&bill, Outcome::Other);
    }
}
