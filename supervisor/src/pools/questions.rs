//! What a worker has asked its owner.

use std::collections::HashMap;

use depute_messages::remote::{Answer, Question};
use depute_messages::{Approval, SessionId};
use futures_util::future::{AbortHandle, BoxFuture, abortable};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};

use super::holds::{self, RemoteHold};
use crate::tree::node::Node;

/// A question that has been thought over. An answer that comes with a hold is not to be given before that is stored.
pub(super) struct Decided<'a> {
    pub(super) number: u64,
    pub(super) answer: Answer,
    pub(super) hold: Option<(SessionId, RemoteHold<'a>)>,
}

enum State {
    Open(AbortHandle),
    /// Kept, because the answer may be lost and the question come again.
    Answered(Answer),
    Withdrawn,
}

#[derive(Default)]
pub(super) struct Questions<'a> {
    states: HashMap<u64, State>,
    deciding: FuturesUnordered<BoxFuture<'a, Option<Decided<'a>>>>,
}

impl<'a> Questions<'a> {
    /// Starts to decide a new question. Returns the answer to one that has it.
    pub(super) fn ask(&mut self, node: &'a Node, number: u64, question: Question) -> Option<Answer> {
        let state = self.states.entry(number).or_insert_with(|| {
            let (deciding, abort) = abortable(decide(node, number, question));
            self.deciding.push(deciding.map(Result::ok).boxed());
            State::Open(abort)
        });
        if let State::Answered(answer) = state { Some(answer.clone()) } else { None }
    }

    /// The next that is decided, or `None` if none is open. It is safe to cancel.
    pub(super) async fn decided(&mut self) -> Option<Decided<'a>> {
        loop {
            if let Some(decided) = self.deciding.next().await? {
                return Some(decided);
            }
        }
    }

    /// Notes the answer, and returns whether it is still wanted.
    pub(super) fn answer(&mut self, number: u64, answer: &Answer) -> bool {
        let open = self.states.get_mut(&number).filter(|state| matches!(state, State::Open(_)));
        open.map(|state| *state = State::Answered(answer.clone())).is_some()
    }

    pub(super) fn withdraw(&mut self, number: u64) {
        if let Some(State::Open(abort)) = self.states.insert(number, State::Withdrawn) {
            abort.abort();
        }
    }

    /// Drops all that are open, such as the prompt of an approval.
    pub(super) fn stop(&mut self) {
        self.deciding.clear();
    }
}

async fn decide(node: &Node, number: u64, question: Question) -> Decided<'_> {
    let (context, budget) = (&node.context, &node.context.run.budget);
    let counted = |fits: bool| if fits { Answer::Yes } else { Answer::No("the budget has none left".to_owned()) };
    let answer = match question {
        Question::Lease(worst) => {
            let (answer, hold) = holds::take(context, worst).await;
            return Decided { number, answer, hold: hold.map(|hold| (worst.session, hold)) };
        }
        Question::Delegation => counted(budget.delegate_on_worker(context.member.payer).await == Some(true)),
        Question::ToolCall => counted(budget.call_tool(context.member.payer).await == Some(true)),
        Question::Approval { below, key, tool, arguments } => match serde_json::from_str(&arguments) {
            Ok(arguments) => {
                let approval = Approval::new(context.caller.descendant(below).calling(key), tool, arguments);
                let verdict = node.run.approve(&approval, key).await;
                verdict.map_or_else(|veto| Answer::No(veto.to_string()), |()| Answer::Yes)
            }
            Err(error) => Answer::No(format!("its arguments cannot be shown to the approver: {error}")),
        },
    };
    Decided { number, answer, hold: None }
}
