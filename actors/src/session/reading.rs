//! What a parent will need in order to read its children's results and answer.

use depute_messages::model::NamedModel;

use super::RequestTemplate;
use super::afford::{ROOMY_OUTPUT, USEFUL_OUTPUT};
use crate::budget::{Reading, Want};
use crate::node::NodeContext;
use crate::state::InputBound;

/// An `Output` with no result and a short error, and its framing: in bytes, and as a tokenizer's estimate.
const OUTPUT_BYTES: u64 = 310;
const OUTPUT_TOKENS: u64 = 120;
/// The least that is told of a child that never started, likewise.
const BARE_BYTES: u64 = 100;
const BARE_TOKENS: u64 = 40;
/// An estimate's allowance for a provider's hidden prompt.
const HIDDEN_PROMPT: u64 = 800;

/// The request in which a session, whose last turn has made its calls, is to read so many `results`.
pub(super) fn of(context: &NodeContext, template: &RequestTemplate, model: &NamedModel, results: u64) -> Reading {
    let InputBound { counted, since } = context.read(|session| session.progress().log.view().bound);
    let (counted, bytes) = counted.map_or((0, template.preamble_bound + since), |counted| (counted, since));
    let bound = counted.saturating_add(bytes + results * OUTPUT_BYTES);
    // An estimate is about a third above the provider's count, and calls have some two bytes a token.
    let estimate = (counted.saturating_mul(4) / 3 + bytes / 2 + HIDDEN_PROMPT + results * OUTPUT_TOKENS).min(bound);
    let services = &context.run.services;
    let (input, saving, bytes_a_token) = match model.can_count_tokens && !services.strict {
        true => (estimate, OUTPUT_TOKENS - BARE_TOKENS, 3),
        false => (bound, OUTPUT_BYTES - BARE_BYTES, 1),
    };
    let limit = template.output_limit(model);
    let output = (limit / 8).max(ROOMY_OUTPUT).min(limit);
    let price = model.model.price(input.into()).map(|listed| services.surcharges.raise(model, listed, input));
    let want = Want { input, output, min_output: USEFUL_OUTPUT.min(output), price };
    Reading {
        want,
        saving: (saving, saving * results),
        least_input: counted.saturating_add(bytes / 4 + results * BARE_TOKENS / 2),
        bytes_a_token,
    }
}
