//! The closing answer: what a session that has reached a limit found, and what is left to do.

use depute_messages::chat::Message;
use depute_messages::model::{Purpose, Request, TokenCount};
use depute_messages::{ClosingAnswer, LongWork};

use super::afford::ROOMY_OUTPUT;
use super::compaction::Gauge;
use super::side::Question;
use super::{SessionSetup, fit};
use crate::budget::{Denial, Limit, Want};
use crate::node::SessionNode;
use crate::state::{Ending, Entry, InputBound, bytes_of};

const QUESTION: &str = "You have reached a limit, and can call no more tools. In plain text, say what you found, \
                        with the facts and handles that matter, and what is left to do.";
/// An estimate of the tokens of new text is seldom above one for so many bytes.
const LEAST_BYTES_A_TOKEN: u64 = 3;

/// Asks for the closing answer of a session that has `ending`. If there is none, the session ends all the same.
pub(super) async fn ask<N: SessionNode>(session: SessionSetup<N>, turn: u32, ending: Ending) -> Result<Entry, Ending> {
    let (messages, pinned, mut bound) = session.node.context().read(|it| {
        let view = it.progress().log.view();
        (view.messages.to_vec(), fit::pinned(view), view.bound)
    });
    bound.since += session.uncounted();
    let question = Question { purpose: Purpose::ClosingAnswer, turn, messages, pinned: &pinned, bound: Some(bound) };
    match question.ask(&*session.node, &session.template, &session.model, QUESTION).await {
        Some(answer) => Ok(Entry::Closed(ending, answer)),
        None => Err(ending),
    }
}

/// Whether the session may have to close in place of `request`. A parent has kept back what it needs to read its
/// children's results and answer, so it never closes in place of that.
pub(super) fn may_be_early(long_work: LongWork, request: &Request) -> bool {
    long_work.closing_answer == Some(ClosingAnswer::Early)
        && request.turn() > 0
        && matches!(request.messages().last(), Some(Message::Tool(result)) if !result.is_delegation)
}

/// The ending of a session whose budget is unlikely to pay for one more turn and a closing answer after it.
pub(super) async fn is_due_early<N: SessionNode>(
    session: &SessionSetup<N>,
    request: &Request,
    bound: InputBound,
) -> Option<Ending> {
    let (context, model) = (session.node.context(), &session.model);
    let (room, output) =
        (context.run.budget.room(context.member.payer).await, ROOMY_OUTPUT.min(session.template.output_limit(model)));
    let lacks = |turn: u64, closing_hold: u64| {
        let want = Want {
            input: turn + closing_hold,
            output,
            min_output: output,
            price: model.model.price(closing_hold.into()),
        };
        if let Err(Denial::Exhausted { dimension, .. }) = want.clamp(room) { Some(dimension) } else { None }
    };
    // The next turn is taken to add as many bytes as the last did.
    let last_turn = fit::turns(request.messages()).next_back().map_or(0, bytes_of);
    let (now, added) = (Gauge::of(session).likely(), last_turn + QUESTION.len() as u64);
    let whole = bound.counted.unwrap_or(session.template.preamble_bound) + bound.since + session.uncounted();
    lacks(now, whole + added)?;
    // The closing request is held as any other: from the count of the turn before it, or else from a count of its own.
    let by_last_count = if model.only_appends { now + session.uncounted() } else { whole } + added;
    let dimension = match model.model.count_tokens(request).await {
        Some(TokenCount::Exact(count)) => lacks(count.get(), count.get() + added / LEAST_BYTES_A_TOKEN),
        Some(TokenCount::Estimate(count)) if !context.run.services.strict => {
            lacks(now, by_last_count.min(count.get() + added / LEAST_BYTES_A_TOKEN))
        }
        _ => lacks(now, by_last_count),
    }?;
    let ending =
        Ending::partial(format!("the {dimension} budget cannot pay for the next request and a closing answer"));
    (!context.pauses_at(Limit::Spending(dimension)).await).then_some(ending)
}
