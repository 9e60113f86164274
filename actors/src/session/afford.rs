//! Makes a request fit the budget, giving up as little as it can.
//!
//! First the cheap bound with the whole output limit. Only then a count of the input, a clamped
//! output limit, and children's results cut short. A request for a closing answer gives up its oldest messages.

use std::sync::Arc;

use depute_messages::model::{NamedModel, Purpose, Request, TokenCount};
use depute_messages::{Price, Tokens};

use super::retry::Failure;
use super::{attachments, fit};
use crate::budget::{Denial, Hint, Hold, Shortfall, Want};
use crate::node::NodeContext;
use crate::state::{Ending, bound_of, bytes_of, shorten};

/// An output limit below this is not worth a request.
pub const USEFUL_OUTPUT: u64 = 128;
/// A parent cuts its children's results rather than answer in less than an eighth of what it
/// reads, up to this much.
pub(super) const ROOMY_OUTPUT: u64 = 1024;
/// What prose has. It is for guesses, and never for a bound.
pub(super) const BYTES_A_TOKEN: u64 = 4;

/// A request, with what is known of its size and what has been done to make it affordable.
pub(super) struct Prepared {
    pub(super) request: Request,
    /// The bound of its text as it now is. Bytes that are cut can be taken from this, but not from a count.
    pub(super) bound: u64,
    /// How much of the bound is the provider's own count.
    pub(super) counted: u64,
    /// The bound of its attachments.
    pub(super) attached: attachments::Bound,
    /// The bytes to which its children's results have been cut.
    pub(super) cut_to: Option<usize>,
    /// Whether the ledger may lower its output limit, to leave room for others.
    pub(super) may_lower: bool,
    /// Whether a reply has been cut by what the run could pay for, so that the run is to pause for the whole limit.
    pub(super) needs_whole_limit: bool,
    /// As in its template.
    pub(super) is_optional: bool,
    /// For the journal, if there is one and this is a turn.
    pub(super) digest: Option<crate::state::RequestDigest>,
}

/// What a hold was taken for.
pub(super) struct Afforded {
    pub(super) want: Want,
    pub(super) shortfall: Option<Shortfall>,
    /// The model's own price, before any surcharge.
    pub(super) listed: Option<Price>,
}

/// The bound of a request of which the provider has counted nothing.
fn byte_bound(request: &Request) -> u64 {
    request.preamble.token_bound() + bound_of(request.messages())
}

impl Prepared {
    /// Forgets the provider's count, which was of another request or by another model.
    pub(super) fn recount(&mut self) {
        (self.bound, self.counted) = (byte_bound(&self.request), 0);
    }

    /// The bound of the attachments that `bound` does not cover.
    fn attached(&self) -> u64 {
        if self.counted == 0 { self.attached.all } else { self.attached.uncounted }
    }

    /// The bound of its whole input, or what `model` states if that is more.
    fn input_bound(&self, model: &NamedModel) -> u64 {
        self.bound.saturating_add(self.attached()).max(self.stated(model))
    }

    fn stated(&self, model: &NamedModel) -> u64 {
        model.model.input_bound(&self.request).map_or(0, Tokens::get)
    }

    /// Takes `hold` for the request, which it may clamp and cut.
    pub(super) async fn reserve(
        &mut self,
        context: &NodeContext,
        hold: &mut Hold<'_>,
        model: &NamedModel,
    ) -> Result<Afforded, Failure> {
        if self.attached.is_loose && self.request.purpose != Purpose::ClosingAnswer {
            let afforded = Box::pin(self.economise(context, hold, model)).await;
            return afforded.map_err(|denial| failure(denial, context, model, self.attached()));
        }
        match self.try_for(context, hold, model, self.input_bound(model), u64::MAX).await {
            Err(Denial::Exhausted { .. }) if self.request.purpose == Purpose::ClosingAnswer => {
                Box::pin(self.shrink(context, hold, model)).await
            }
            Err(Denial::Exhausted { .. }) => Box::pin(self.economise(context, hold, model)).await,
            other => other,
        }
        .map_err(|denial| failure(denial, context, model, self.attached()))
    }

    async fn try_for(
        &mut self,
        context: &NodeContext,
        hold: &mut Hold<'_>,
        model: &NamedModel,
        input: u64,
        min_output: u64,
    ) -> Result<Afforded, Denial> {
        let (output, listed) = (self.request.output_limit, model.model.price(input.into()));
        let price = listed.map(|listed| context.run.services.surcharges.raise(model, listed, input));
        let want = Want { input, output, min_output: min_output.min(output), price };
        let likely = self.counted.saturating_add(self.bound.saturating_sub(self.counted) / BYTES_A_TOKEN);
        let likely = likely.saturating_add(self.attached().min(input));
        let hint = Hint { input: likely, may_lower: self.may_lower, needs_permit: true };
        let grant = loop {
            match hold.reserve(want, hint, context.member.payer, context.caller.session()).await {
                // The first try is with the cheap bound, and a count may still fit.
                Err(denial)
                    if min_output < u64::MAX && !self.is_optional && Box::pin(context.pause_after(denial)).await => {}
                verdict => break verdict?,
            }
        };
        self.request.output_limit = grant.output;
        Ok(Afforded { want: Want { output: grant.output, ..want }, shortfall: grant.shortfall, listed })
    }

    /// The least that may be held for the input.
    async fn count(&self, context: &NodeContext, model: &NamedModel) -> u64 {
        match model.model.count_tokens(&self.request).await {
            Some(TokenCount::Exact(count)) => count.get(),
            Some(TokenCount::Estimate(count)) if !context.run.services.strict => {
                count.get().max(self.stated(model)).min(self.input_bound(model))
            }
            _ => self.input_bound(model),
        }
    }

    /// Leaves out the tools, which are only there for the provider's cache, and then more and more of the transcript.
    async fn shrink(
        &mut self,
        context: &NodeContext,
        hold: &mut Hold<'_>,
        model: &NamedModel,
    ) -> Result<Afforded, Denial> {
        let (whole, pinned) =
            (self.request.transcript.clone(), context.read(|it| fit::pinned(it.progress().log.view())));
        let mut allowed = bytes_of(&whole);
        loop {
            let input = self.count(context, model).await;
            let max_input =
                match self.try_for(context, hold, model, input, (input / 8).clamp(USEFUL_OUTPUT, ROOMY_OUTPUT)).await {
                    Err(Denial::Exhausted { max_input, .. })
                        if allowed > fit::LEAST_BYTES || !self.request.preamble.tools.is_empty() =>
                    {
                        max_input
                    }
                    other => return other,
                };
            if self.request.preamble.tools.is_empty() {
                let share = (max_input as f64 / input.max(1) as f64).clamp(0.25, 0.85);
                let bytes = allowed.min(bytes_of(self.request.messages()));
                allowed = ((bytes as f64 * share) as u64).max(fit::LEAST_BYTES);
                self.request.transcript = Arc::new(fit::within(&whole, &pinned, allowed));
            }
            Arc::make_mut(&mut self.request.preamble).tools.clear();
            self.recount();
        }
    }

    async fn economise(
        &mut self,
        context: &NodeContext,
        hold: &mut Hold<'_>,
        model: &NamedModel,
    ) -> Result<Afforded, Denial> {
        let (whole, whole_bound) = (self.request.transcript.clone(), self.bound);
        let (lengths, whole_bytes) = (shorten::lengths(&whole), byte_bound(&self.request));
        let (mut bytes, mut saving) = (whole_bytes, 0_u64);
        loop {
            self.bound = whole_bound.saturating_sub(whole_bytes.saturating_sub(bytes));
            let input = self.count(context, model).await;
            let can_cut = !lengths.is_empty() && self.cut_to.is_none_or(|cap| cap > shorten::SHORTEST);
            let min_output = if can_cut { (input / 8).clamp(USEFUL_OUTPUT, ROOMY_OUTPUT) } else { USEFUL_OUTPUT };
            // One short of the whole, since the owner of a job takes a try for the whole limit to be the first.
            let min_output =
                if self.needs_whole_limit { self.request.output_limit.saturating_sub(1) } else { min_output };
            let cap = match self.try_for(context, hold, model, input, min_output).await {
                Err(Denial::Exhausted { max_input, .. }) if can_cut => {
                    // Tokens become bytes at this transcript's own ratio. Each round saves at least a
                    // fifth of what is left to save from, so that there are few rounds.
                    let excess =
                        u128::from(input.saturating_sub(max_input)) * u128::from(bytes) / u128::from(input.max(1));
                    let left = (lengths.iter().sum::<usize>() as u64).saturating_sub(saving);
                    saving += (excess as u64).max(left / 5).max(1);
                    shorten::cap_that_saves(&lengths, usize::try_from(saving).unwrap_or(usize::MAX))
                }
                Err(Denial::Exhausted { .. })
                    if self.cut_to != Some(shorten::BAREST) && shorten::has_unstarted(&whole) =>
                {
                    shorten::BAREST
                }
                other => return other,
            };
            let mut shorter = Vec::clone(&whole);
            shorten::cut_results(&mut shorter, cap);
            self.request.transcript = Arc::new(shorter);
            (self.cut_to, bytes) = (Some(cap), byte_bound(&self.request));
        }
    }
}

fn failure(denial: Denial, context: &NodeContext, model: &NamedModel, attached: u64) -> Failure {
    // A parent may have to read hundreds of these, so they are short.
    let is_unstarted = context.caller.depth() > 0 && context.read(|session| session.own.requests == 0);
    let unpaid = |limit: String| match is_unstarted {
        true => format!("{}: {limit} ran out", shorten::NOT_STARTED),
        false if attached > 0 => {
            format!("{limit} cannot pay for the next request, whose attachments may cost {attached} tokens")
        }
        false => format!("{limit} cannot pay for the next request"),
    };
    let ending = match denial {
        Denial::Exhausted { dimension, of_account: true, .. } => {
            Ending::Unfunded(unpaid(format!("the account's {dimension} allowance")))
        }
        Denial::Exhausted { dimension, .. } => Ending::partial(unpaid(format!("the {dimension} budget"))),
        Denial::Unpriced => Ending::error(format!("there is a limit on cost, and `{}` has no known price", model.name)),
        Denial::LedgerLost => Ending::error("the run's budget actor died, so nothing more can be paid for"),
    };
    if let Denial::Exhausted { .. } = denial { Failure::Unpaid(ending) } else { Failure::Final(ending) }
}
