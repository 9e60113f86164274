//! What a resume makes of the writes that were cut off.

use std::collections::{HashMap, HashSet};

use depute_actors::state::{Entry, Fact, TreeState};
use depute_messages::chat::ToolResult;
use depute_messages::output::Status;
use depute_messages::{SessionId, WriteOutcome};

use crate::error::StartError;

/// What became of a write that was interrupted, as the host has found out.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Settlement {
    /// It happened, and the model is to read this as its result.
    Happened(String),
    /// It did not happen, so it is to run.
    Run,
}

/// The facts with which a run is resumed. They give each interrupted write its result, or let it run, so that no
/// session finds one half done.
pub(crate) fn resume_facts(
    state: &TreeState,
    mut settlements: HashMap<String, Settlement>,
) -> Result<Vec<(SessionId, Fact)>, StartError> {
    let (mut facts, mut returned) = (vec![(state.sessions[0].id, Fact::Resumed)], HashSet::new());
    for (session, key, write) in state.interrupted() {
        let settlement = (write.outcome == WriteOutcome::Unknown).then(|| settlements.remove(&write.key)).flatten();
        let (outcome, result) = match (settlement, write.outcome) {
            (Some(Settlement::Run), _) => (None, None),
            (Some(Settlement::Happened(result)), _) => (Some(WriteOutcome::Done), Some(ToolResult::ok(result))),
            (None, WriteOutcome::Done) => {
                (Some(write.outcome), Some(ToolResult::ok("it succeeded, but its result was lost".to_owned())))
            }
            (None, outcome) => {
                let why = "the call was interrupted; outcome unknown: it may have taken effect, so check before you repeat it";
                (Some(outcome), Some(ToolResult::error(why)))
            }
        };
        facts.push((session, Fact::Wrote { key, outcome }));
        returned.extend(result.as_ref().map(|_| (session, key)));
        facts.extend(result.map(|result| (session, Fact::Step(Entry::Returned(key, result)))));
    }
    if let Some(key) = settlements.into_keys().next() {
        return Err(StartError::BadSetting(format!("the run has no interrupted write `{key}` to settle")));
    }
    for parent in state.sessions.iter().filter(|session| session.ended.is_none()) {
        let calls = parent.progress().aliases.keys().filter(|&&key| !returned.contains(&(parent.id, key)));
        let awaited: HashSet<usize> = calls.flat_map(|&key| parent.children_of_tool(key)).collect();
        let abandoned = parent.children_of_tools().filter(|child| !awaited.contains(child));
        facts.extend(abandoned.flat_map(|child| cancelled(state, child)));
    }
    Ok(facts)
}

/// The endings of the subtree of a child whose tool does not run again.
fn cancelled(state: &TreeState, child: usize) -> impl Iterator<Item = (SessionId, Fact)> {
    state.subtree(child).into_iter().rev().filter(|&index| state.sessions[index].ended.is_none()).map(|index| {
        let mut output = state.output(index);
        output.status = Status::Cancelled;
        (output.session, Fact::Ended(Box::new(output)))
    })
}
