//! Both ends of a hold that the owner of a job takes in its ledger, for one request on the worker.

use std::future::pending;
use std::sync::Arc;

use depute_actors::budget::{
    Amount, Backer, Denial, Dimension, Grant, Hint, Hold, Outcome, Spender, Ticket, Verdict, Want,
};
use depute_actors::node::NodeContext;
use depute_actors::session::USEFUL_OUTPUT;
use depute_messages::remote::{Answer, Question, Worst};
use depute_messages::{Price, Usage};
use futures_util::future::BoxFuture;

use super::OwnerLink;

/// Shares are worked out level by level, so a worker is believed only so far.
const DEEPEST: u32 = 1024;

/// A hold for a session on a worker, and its worst case, which it books unless it is charged a bill.
pub(super) type RemoteHold<'a> = (Hold<'a>, Usage);

/// Waits as a local request would, for the node of `context`. The answer is for the worker.
pub(super) async fn take(context: &NodeContext, worst: Worst) -> (Answer, Option<RemoteHold<'_>>) {
    let Worst { session, level, input, output, min_output, rates } = worst;
    let (want, mut hold) =
        (Want { input, output, min_output, price: rates.map(Price::flat) }, Hold::new(&context.run.budget));
    // The frames do not say how much of the input is a count, or whether the worker would ask again after a cut.
    let hint = Hint { input: input / 2, ..Hint::default() };
    let verdict = loop {
        match hold.reserve(want, hint, context.member.payer.below(level.min(DEEPEST)), session).await {
            // A worker's first try is for its whole output limit, with the cheap bound. A count may still fit.
            Err(denial) if (min_output < output || output <= USEFUL_OUTPUT) && context.pause_after(denial).await => {}
            verdict => break verdict,
        }
    };
    match verdict {
        Ok(_) if context.is_draining() => {
            drop(hold);
            pending().await
        }
        Ok(Grant { output, .. }) => {
            let worst = Want { output, ..want }.worst_bill();
            hold.charge(&worst, Outcome::Other);
            (Answer::Leased(output), Some((hold, worst)))
        }
        Err(Denial::Exhausted { dimension, max_input, of_account }) => {
            (Answer::Exhausted { of_cost: dimension == Dimension::Cost, max_input, of_account }, None)
        }
        Err(Denial::Unpriced) => (Answer::Unpriced, None),
        Err(Denial::LedgerLost) => (Answer::No("the run's budget actor died".to_owned()), None),
    }
}

/// On a worker, the owner's ledger as the account of the job.
pub(crate) struct OwnersLedger(pub(crate) Arc<OwnerLink>);

impl Backer for OwnersLedger {
    fn reserve(&self, want: Want, spender: Spender) -> (Ticket, BoxFuture<'static, Verdict>) {
        let (Want { input, output, min_output, price }, Spender { session, level, .. }) = (want, spender);
        let rates = price.as_ref().map(Price::dearest);
        let (number, answer) = self.0.pose(Question::Lease(Worst { session, level, input, output, min_output, rates }));
        let verdict = async move {
            match answer.await {
                Ok(Answer::Leased(leased)) => Ok(leased.min(output)),
                Ok(Answer::Exhausted { of_cost, max_input, of_account }) => {
                    let dimension = if of_cost { Dimension::Cost } else { Dimension::Tokens };
                    Err(Denial::Exhausted { dimension, max_input, of_account })
                }
                Ok(Answer::Unpriced) => Err(Denial::Unpriced),
                Ok(Answer::Yes | Answer::No(_) | Answer::Decided(_)) => Err(Denial::LedgerLost),
                // The job is stopping, and that is to be its ending.
                Err(_) => pending().await,
            }
        };
        (number, Box::pin(verdict))
    }

    fn name(&self) -> &'static str {
        "the budget of the job's parent"
    }

    /// The bill itself goes up as a record, ahead of this.
    fn settle(&self, ticket: Ticket, _: Amount) {
        self.0.withdraw(ticket);
    }

    fn delegate(&self) -> BoxFuture<'_, bool> {
        Box::pin(async { self.0.ask(Question::Delegation).await == Some(Answer::Yes) })
    }

    fn call_tool(&self) -> BoxFuture<'_, bool> {
        Box::pin(async {
            let Some(answer) = self.0.ask(Question::ToolCall).await else { return pending().await };
            answer == Answer::Yes
        })
    }
}
