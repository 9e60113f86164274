//! The closing answer: what a session that has reached a limit found, and what is left to do.

use depute_messages::chat::Message;
use depute_messages::model::{Purpose, Request};
use depute_messages::{ClosingAnswer, LongWork};

use super::afford::{BYTES_A_TOKEN, ROOMY_OUTPUT};
use super::compaction::Gauge;
use super::side::Question;
use super::{SessionSetup, fit};
use crate::budget::{Denial, Want};
use crate::node::SessionNode;
use crate::state::{Ending, Entry, InputBound};

const QUESTION: &str = "You have reached a limit, and can call no more tools. In plain text, say what you found, \
                        with the facts and handles that matter, and what is left to do.";
/// By how much a hold may be above the likely input, since a tokenizer's estimate errs on the high side.
const MARGIN: f64 = 1.35;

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
pub(super) async fn is_due_early<N: SessionNode>(session: &SessionSetup<N>, bound: InputBound) -> Option<Ending> {
    let (context, model) = (session.node.context(), &session.model);
    let now = Gauge::of(session).likely();
    // The next turn is taken to add as much as the last did.
    let then = now + bound.counted.map_or(0, |_| bound.since / BYTES_A_TOKEN);
    let (input, output) = (now + (then as f64 * MARGIN) as u64, ROOMY_OUTPUT.min(session.template.output_limit(model)));
    let want = Want { input, output, min_output: output, price: model.model.price(then.into()) };
    let Err(Denial::Exhausted { dimension, .. }) = want.clamp(context.run.budget.room(context.member.payer).await)
    else {
        return None;
    };
    Some(Ending::partial(format!("the {dimension} budget cannot pay for the next request and a closing answer")))
}
