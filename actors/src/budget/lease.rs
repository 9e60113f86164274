//! Both ends of a lease: what a worker may spend on one request, held in the ledger of the job's owner.

use std::future::pending;
use std::sync::Arc;

use depute_messages::remote::{Answer, Question, Worst};
use depute_messages::{Price, Usage};
use futures_util::future::BoxFuture;

use super::Hold;
use super::terms::{Amount, Backer, Denial, Dimension, Payer, Spender, Ticket, Verdict, Want};
use crate::uplink::Uplink;
use crate::{Desk, Meter};

/// Shares are worked out level by level, so a worker is believed only so far.
const DEEPEST: u32 = 1024;

/// A hold for a session on a worker. If it is dropped without a bill, all of it is charged.
pub struct Lease<'a> {
    hold: Hold<'a>,
    charge: Usage,
}

impl<'a> Lease<'a> {
    /// Waits as a local request would, for the node of `desk`. The answer is for the worker.
    pub async fn take(desk: &'a Desk, worst: Worst) -> (Answer, Option<Self>) {
        let Worst { session, level, input, output, min_output, rates } = worst;
        let want = Want { input, output, min_output, price: rates.map(Price::flat) };
        let payer = Payer { level: desk.payer.level + level.min(DEEPEST), ..desk.payer };
        let mut hold = Hold::new(desk);
        match hold.reserve_for(want, payer, session).await {
            Ok(output) => {
                (Answer::Leased(output), Some(Self { hold, charge: Meter::worst(input, output, want.price) }))
            }
            Err(Denial::Exhausted { dimension, max_input, of_account }) => {
                (Answer::Exhausted { of_cost: dimension == Dimension::Cost, max_input, of_account }, None)
            }
            Err(Denial::Unpriced) => (Answer::Unpriced, None),
            Err(Denial::LedgerLost) => (Answer::No("the run's budget actor died".to_owned()), None),
        }
    }

    /// What it costs if nothing more is heard of it.
    pub fn worst(&self) -> Usage {
        self.charge
    }

    /// Makes it book `bill` when it is dropped, and release the rest.
    #[must_use]
    pub fn billed(mut self, bill: Usage) -> Self {
        self.charge = bill;
        self
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.hold.release(&self.charge);
    }
}

impl Backer for Arc<Uplink> {
    fn reserve(&self, want: Want, spender: Spender) -> (Ticket, BoxFuture<'static, Verdict>) {
        let (Want { input, output, min_output, price }, Spender { session, level, .. }) = (want, spender);
        let rates = price.as_ref().map(Price::dearest);
        let (number, answer) = self.pose(Question::Lease(Worst { session, level, input, output, min_output, rates }));
        let verdict = async move {
            match answer.await {
                Ok(Answer::Leased(leased)) => Ok(leased.min(output)),
                Ok(Answer::Exhausted { of_cost, max_input, of_account }) => {
                    let dimension = if of_cost { Dimension::Cost } else { Dimension::Tokens };
                    Err(Denial::Exhausted { dimension, max_input, of_account })
                }
                Ok(Answer::Unpriced) => Err(Denial::Unpriced),
                Ok(Answer::Yes | Answer::No(_)) => Err(Denial::LedgerLost),
                // The job is stopping, and that is to be its ending.
                Err(_) => pending().await,
            }
        };
        (number, Box::pin(verdict))
    }

    /// The bill itself goes up as a record, ahead of this.
    fn settle(&self, ticket: Ticket, _: Amount) {
        self.withdraw(ticket);
    }

    fn delegate(&self) -> BoxFuture<'_, bool> {
        Box::pin(async { self.ask(Question::Delegation).await == Some(Answer::Yes) })
    }

    fn call_tool(&self) -> BoxFuture<'_, bool> {
        Box::pin(async {
            let Some(answer) = self.ask(Question::ToolCall).await else { return pending().await };
            answer == Answer::Yes
        })
    }
}
