//! Steering: a session names only its own children, hears of each once, and is told once that it left some running.

use std::collections::HashSet;

use depute::{Message, Status, ToolCall};
use serde_json::Value;

use crate::story::{Session, Story};
use crate::trace::Served;
use crate::world::own_part;

/// Each turn's calls, with their arguments and results, as of the session's last request.
fn turns<'a>(session: &Session<'a>) -> Vec<Vec<(&'a ToolCall, Value, Value)>> {
    let messages = session.requests.last().map_or(&[][..], |sent| own_part(&sent.request));
    let turn = |(place, message): (usize, &'a Message)| {
        let Message::Assistant(turn) = message else { return None };
        let answered = turn.calls.iter().zip(&messages[place + 1..]).map(|(call, result)| {
            let Message::Tool(result) = result else { panic!("{call:?} has no result") };
            (call, call.arguments.parse().unwrap(), result.content.parse().unwrap_or_default())
        });
        Some(answered.collect())
    };
    messages.iter().enumerate().filter_map(turn).collect()
}

fn id_in(output: &Value) -> String {
    output["SubSessionID"].as_str().unwrap().to_owned()
}

pub(super) fn a_session_names_only_its_own_children(story: &Story) {
    for session in &story.sessions {
        for (call, arguments, result) in turns(session).into_iter().flatten() {
            let Some(id) = arguments["id"].as_str().or(arguments["ids"][0].as_str()) else { continue };
            let is_own = story.children().any(|child| child.id.to_string() == id && child.ancestors[0] == session.id);
            let is_unknown = result["Error"].as_str().is_some_and(|error| error.contains("you have no child"));
            assert_ne!(is_own, is_unknown, "{call:?} gave {result}");
        }
    }
}

/// The sessions whose last request has all their turns.
fn unsummarised<'a>(story: &'a Story) -> impl Iterator<Item = &'a Session<'a>> {
    story
        .sessions
        .iter()
        .filter(|it| it.all_requests.iter().all(|sent| sent.request.purpose() != depute::Purpose::Summary))
}

pub(super) fn each_background_output_comes_once(story: &Story) {
    for session in unsummarised(story) {
        let (mut started, mut given) = (HashSet::new(), HashSet::new());
        for turn in turns(session) {
            let (earlier, mut waited_for_all) = (started.clone(), false);
            let results = |tool| turn.iter().filter(move |(call, ..)| call.name == tool);
            started.extend(results("delegate_start").map(|(.., result)| id_in(result)).filter(|id| !id.is_empty()));
            for (_, arguments, result) in results("delegate_wait") {
                for id in result.as_array().into_iter().flatten().map(id_in) {
                    assert!(started.contains(&id), "a wait gave {id}, which no start did");
                    assert!(given.insert(id), "an Output came twice: {result}");
                }
                waited_for_all |=
                    arguments["ids"].is_null() && arguments["mode"] == "all" && arguments["timeout_seconds"] == 0.0;
            }
            // Of a child that never started, a parent may be able to read no more than that.
            let cancelled = |(_, arguments, result): &(_, Value, Value)| match result["SubSessionID"].is_null() {
                true => arguments["id"].as_str().unwrap().to_owned(),
                false => id_in(result),
            };
            given.extend(results("delegate_cancel").map(cancelled));
            assert!(!waited_for_all || earlier.is_subset(&given), "{} lost an Output", session.id);
        }
    }
}

pub(super) fn a_parent_is_told_once_that_children_run(story: &Story) {
    for session in &story.sessions {
        let answers: Vec<_> =
            session.requests.iter().filter(|sent| matches!(sent.outcome, Served::Answer(_))).collect();
        assert!(answers.len() <= 2, "{} was sent back twice", session.id);
        if let ([only], Status::Success) = (&answers[..], session.status) {
            assert!(story.subtree(session).all(|below| below.ended <= only.span.to.at), "{} was not told", session.id);
        }
    }
}
