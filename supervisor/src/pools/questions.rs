//! What a worker has asked its owner.

use std::collections::HashMap;

use depute_actors::budget::Limit;
use depute_messages::inbox::{Decision, Item, ItemKind};
use depute_messages::remote::{Answer, Lineage, Question};
use depute_messages::{Approval, CallKey, Name, SessionId, arguments};
use futures_util::future::{AbortHandle, BoxFuture, abortable};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use serde_json::Value;

use super::holds::{self, RemoteHold};
use crate::tree::approval::{Waived, approve};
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
    let (context, budget, payer) = (&node.context, &node.context.run.budget, node.context.member.payer);
    let answer = match question {
        Question::Lease(worst) => {
            let (answer, hold) = holds::take(context, worst).await;
            return Decided { number, answer, hold: hold.map(|hold| (worst.session, hold)) };
        }
        Question::Delegation => count(node, Limit::Delegations, || budget.delegate_on_worker(payer)).await,
        Question::ToolCall => count(node, Limit::ToolCalls, || budget.call_tool(payer)).await,
        Question::Approval { below, key, tool, arguments } => approval(node, below, key, tool, &arguments, None).await,
        Question::EditedApproval { below, key, tool, arguments, asked } => {
            approval(node, below, key, tool, &arguments, Some(&asked)).await
        }
        Question::Item { key, item } => decided(&raise(node, key, &item).await),
    };
    Decided { number, answer, hold: None }
}

fn decided(decision: &Decision) -> Answer {
    Answer::Decided(serde_json::to_string(decision).expect("a decision always serialises"))
}

async fn count<F: Future<Output = Option<bool>>>(node: &Node, limit: Limit, take: impl Fn() -> F) -> Answer {
    loop {
        match take().await {
            Some(true) => return Answer::Yes,
            Some(false) if node.context.pause_at(limit).await => {}
            _ => return Answer::No("the budget has none left".to_owned()),
        }
    }
}

/// Unless the call has been `edited`, its arguments before the hooks are those in the session's log.
async fn approval(
    node: &Node,
    below: Lineage,
    key: CallKey,
    tool: Name,
    arguments: &str,
    edited: Option<&str>,
) -> Answer {
    let caller = node.context.caller.descendant(below).calling(key);
    let asked = {
        let state = node.run.state();
        let logged = state.index_of(caller.session()).and_then(|it| state.sessions[it].progress().log.call(key));
        arguments::parse(edited.or(logged.map(|call| &*call.arguments)).unwrap_or(arguments), &Value::Null)
    };
    let mut approval = match serde_json::from_str(arguments) {
        Ok(arguments) => Approval::new(caller, tool, arguments),
        Err(error) => return Answer::No(format!("its arguments cannot be shown to the approver: {error}")),
    };
    approval.is_edit = edited.is_some();
    match approve(node, &approval, key, &asked.unwrap_or_default(), Waived::default()).await {
        Ok(None) => Answer::Yes,
        Ok(Some(arguments)) => decided(&Decision::ApproveWith(arguments)),
        Err(why) => Answer::No(why),
    }
}

/// A worker may raise an item only for a session of its job, and of a kind that the run pauses for.
async fn raise(node: &Node, key: Option<CallKey>, json: &str) -> Decision {
    let is_allowed = |item: &Item| {
        let is_in_job = {
            let state = node.run.state();
            state.index_of(item.session).is_some_and(|it| state.upwards(it).any(|it| it == node.context.index))
        };
        let is_of_call = matches!(item.kind, ItemKind::Approval | ItemKind::Question);
        is_in_job
            && item.run_id == node.context.caller.run()
            && is_of_call == key.is_some()
            && node.context.pauses_on(item.kind)
    };
    match serde_json::from_str(json).ok().filter(is_allowed) {
        Some(item) => node.context.ask(key, item).await,
        None => Decision::Deny("this run does not wait for that".to_owned()),
    }
}
