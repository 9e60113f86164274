//! Isolation through handles: who may read each, worked out from what the models said and were told.

use std::collections::HashSet;

use depute::{Message, ResultHandle, SessionId};
use serde_json::Value;

use crate::story::{Session, Story};
use crate::world::own_part;

/// Whether `to` was given `handle` by `from`: in its task, in a child's result, or with a history that it continues.
fn is_given(from: &Session, to: &Session, handle: ResultHandle) -> bool {
    let Some(first) = to.requests.first().map(|sent| &sent.request) else { return false };
    let (name, own) = (handle.to_string(), own_part(first));
    // The history of a continued child has its earlier tasks, even one for which no request was sent.
    let names_it = |message: &Message| matches!(message, Message::User(task) if task.contains(&name));
    let is_in_task = to.ancestors.first() == Some(&from.id) && first.messages().iter().any(names_it);
    let is_in_result = from.ancestors.first() == Some(&to.id) && from.result.contains(&name);
    let is_continued =
        own.len() < first.messages().len() && (&from.ancestors, from.role.name) == (&to.ancestors, to.role.name);
    is_in_task || is_in_result || is_continued
}

fn holders(story: &Story, handle: ResultHandle) -> HashSet<SessionId> {
    let makers = story.trace.handles.iter().filter(|&&(_, made)| made == handle);
    let mut holders: HashSet<_> = makers.map(|&(session, _)| session).collect();
    let mut givers: Vec<_> = story.sessions.iter().filter(|session| holders.contains(&session.id)).collect();
    while let Some(from) = givers.pop() {
        givers.extend(story.sessions.iter().filter(|to| is_given(from, to, handle) && holders.insert(to.id)));
    }
    holders
}

/// Each handle that `session` tried to read, and whether it got a text.
pub(crate) fn readings(session: &Session) -> HashSet<(ResultHandle, bool)> {
    let mut readings = HashSet::new();
    for sent in &session.requests {
        let mut calls = [].iter();
        for message in own_part(&sent.request) {
            match (message, calls.next()) {
                (Message::Assistant(turn), _) => calls = turn.calls.iter(),
                (Message::Tool(result), Some(call)) if call.name == "read_result" => {
                    let handle = call.arguments.parse::<Value>().unwrap()["handle"].as_str().unwrap().parse().unwrap();
                    readings.insert((handle, !result.is_error));
                }
                _ => {}
            }
        }
    }
    readings
}

pub(super) fn a_session_reads_the_handles_that_it_holds_and_no_others(story: &Story) {
    for session in &story.sessions {
        for (handle, has_read) in readings(session) {
            // The model does not note a handle that it meets only in, or in place of, what it has read.
            if !story.trace.handles.iter().any(|&(_, made)| made == handle) {
                continue;
            }
            assert!(!has_read || holders(story, handle).contains(&session.id), "{} read {handle}", session.id);
            let is_sole_maker = story.trace.handles.iter().all(|&(by, made)| made != handle || by == session.id);
            assert!(has_read || !is_sole_maker, "{} was refused its own {handle}", session.id);
        }
    }
}
