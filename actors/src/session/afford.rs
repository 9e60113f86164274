//! Makes a request fit the budget, giving up as little as it can.
//!
//! First the cheap bound with the whole output limit. Only then a count of the input, a clamped
//! output limit, and children's results cut short.

use std::sync::Arc;

use depute_messages::Price;
use depute_messages::chat::Message;
use depute_messages::model::{NamedModel, Request, TokenCount};

use crate::budget::{Denial, Hold, Want};
use crate::node::NodeContext;
use crate::state::{Ending, shorten};

/// An output limit below this is not worth a request.
const USEFUL_OUTPUT: u64 = 128;
/// A parent cuts its children's results rather than answer in less than an eighth of what it
/// reads, up to this much.
const ROOMY_OUTPUT: u64 = 1024;

/// What a hold was taken for.
pub(super) struct Afforded {
    pub(super) want: Want,
    /// The bound of the request as it now is. Bytes that are cut can be taken from this, but not from a count.
    pub(super) bound: u64,
    /// The model's own price, before any surcharge.
    pub(super) listed: Option<Price>,
}

/// The bound of a request of which the provider has counted nothing.
pub(super) fn byte_bound(request: &Request) -> u64 {
    request.preamble.token_bound() + request.messages().iter().map(Message::token_bound).sum::<u64>()
}

/// Takes `hold` for `request`, which it may clamp and cut. A cut is noted in `cut_to`.
pub(super) async fn reserve(
    context: &NodeContext,
    hold: &mut Hold<'_>,
    model: &NamedModel,
    request: &mut Request,
    bound: u64,
    cut_to: &mut Option<usize>,
) -> Result<Afforded, Ending> {
    match try_for(context, hold, model, request, bound, u64::MAX).await {
        Err(Denial::Exhausted { .. }) => Box::pin(economise(context, hold, model, request, bound, cut_to)).await,
        other => other,
    }
    .map_err(|denial| match denial {
        Denial::Exhausted { dimension, of_account: true, .. } => {
            Ending::Unfunded(format!("the account's {dimension} allowance cannot pay for the next request"))
        }
        Denial::Exhausted { dimension, .. } => {
            Ending::partial(format!("the {dimension} budget cannot pay for the next request"))
        }
        Denial::Unpriced => Ending::error(format!("there is a limit on cost, and `{}` has no known price", model.name)),
        Denial::LedgerLost => Ending::error("the run's budget actor died, so nothing more can be paid for"),
    })
}

async fn try_for(
    context: &NodeContext,
    hold: &mut Hold<'_>,
    model: &NamedModel,
    request: &mut Request,
    input: u64,
    min_output: u64,
) -> Result<Afforded, Denial> {
    let (output, listed) = (request.output_limit, model.model.price(input.into()));
    let price = listed.map(|listed| context.run.services.surcharges.raise(model, listed, input));
    let want = Want { input, output, min_output: min_output.min(output), price };
    request.output_limit = hold.reserve(want, context.payer, context.caller.session()).await?;
    Ok(Afforded { want: Want { output: request.output_limit, ..want }, bound: input, listed })
}

async fn economise(
    context: &NodeContext,
    hold: &mut Hold<'_>,
    model: &NamedModel,
    request: &mut Request,
    bound: u64,
    cut_to: &mut Option<usize>,
) -> Result<Afforded, Denial> {
    let whole = request.transcript.clone();
    let (lengths, whole_bytes) = (shorten::lengths(&whole), byte_bound(request));
    let (mut bytes, mut saving) = (whole_bytes, 0_u64);
    loop {
        let bound = bound.saturating_sub(whole_bytes.saturating_sub(bytes));
        let input = match model.model.count_tokens(request).await {
            Some(TokenCount::Exact(count)) => count.get(),
            Some(TokenCount::Estimate(count)) if !context.run.services.strict => count.get().min(bound),
            _ => bound,
        };
        let can_cut = !lengths.is_empty() && *cut_to != Some(shorten::SHORTEST);
        let min_output = if can_cut { (input / 8).clamp(USEFUL_OUTPUT, ROOMY_OUTPUT) } else { USEFUL_OUTPUT };
        match try_for(context, hold, model, request, input, min_output).await {
            Err(Denial::Exhausted { max_input, .. }) if can_cut => {
                // Tokens become bytes at this transcript's own ratio. Each round saves at least a
                // fifth of what is left to save from, so that there are few rounds.
                let excess = u128::from(input.saturating_sub(max_input)) * u128::from(bytes) / u128::from(input.max(1));
                let left = (lengths.iter().sum::<usize>() as u64).saturating_sub(saving);
                saving += (excess as u64).max(left / 5).max(1);
                let cap = shorten::cap_that_saves(&lengths, usize::try_from(saving).unwrap_or(usize::MAX));
                let mut shorter = Vec::clone(&whole);
                shorten::cut_results(&mut shorter, cap);
                request.transcript = Arc::new(shorter);
                (*cut_to, bytes) = (Some(cap), byte_bound(request));
            }
            other => return other.map(|afforded| Afforded { bound, ..afforded }),
        }
    }
}
