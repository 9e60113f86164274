//! Isolation: all that a session reads is its own, or the one `Output` of a child.

use std::collections::HashSet;

use depute::{Message, Status};
use serde_json::{Value, json};

use crate::story::{Session, Story};
use crate::world::{own_part, signature, task_in};

fn assert_signed_only_by(session: &Session, text: &str) {
    assert!(!text.replace(&signature(session.id), "").contains('<'), "{} has another's words: {text}", session.id);
}

pub(super) fn a_history_has_only_the_outputs_of_its_children(story: &Story) {
    for session in &story.sessions {
        if session.status == Status::CacheHit {
            let mut lines = story.trace.reports.iter().flat_map(|(_, report)| &report.sessions);
            let source = lines.find(|line| line.result == session.result).expect("a hit that no session gave");
            let asked = story.trace.requests.iter().find(|sent| sent.request.session() == source.id).unwrap();
            assert_eq!((source.status, task_in(asked.request.task())), (Status::Success, &*session.task));
            assert_eq!(asked.request.messages().len(), 1, "a continued session's result was cached");
        } else {
            assert_signed_only_by(session, session.result);
        }
        for sent in &session.requests {
            let (all, own) = (sent.request.messages(), own_part(&sent.request));
            opening_is_of_its_own_line(story, session, &all[..all.len() - own.len()]);
            transcript_is_its_own(story, session, own);
        }
    }
}

/// A continued session has the words of the sessions that it continues, which its parent started for its posture.
fn opening_is_of_its_own_line(story: &Story, session: &Session, opening: &[Message]) {
    let line = || {
        story.children().filter(|other| other.ancestors == session.ancestors && other.role.name == session.role.name)
    };
    for message in opening {
        if let Message::Assistant(turn) = message {
            let said_it =
                |earlier: &Session| turn.text == earlier.result || turn.text.starts_with(&signature(earlier.id));
            assert!(
                turn.text == "(no reply)" || turn.text.starts_with("(I answered these.") || line().any(said_it),
                "{} continues a stranger: {turn:?}",
                session.id
            );
        }
    }
}

fn transcript_is_its_own(story: &Story, session: &Session, messages: &[Message]) {
    let (mut owed, mut ids, mut heard) = ([].iter(), HashSet::new(), HashSet::new());
    for message in messages {
        match (message, owed.next()) {
            (Message::User(text), None) => {
                let is_deputes =
                    ["still running", "had no text", "Go on with the task."].iter().any(|words| text.contains(words));
                assert!(task_in(text) == session.task || is_deputes, "{text}");
            }
            (Message::Assistant(turn), None) => {
                assert_signed_only_by(session, &turn.text);
                owed = turn.calls.iter();
            }
            (Message::Tool(result), Some(call)) => {
                assert!(result.call_id == call.id && ids.insert(&call.id), "a result is not next to its call");
                let read: Value = result.content.parse().unwrap_or_default();
                match &*call.name {
                    "delegate" | "delegate_continue" => {
                        let Some(child) = child_behind(story, session, &read) else { continue };
                        assert!(
                            tells_of(&read, child) || was_cancelled_between_attempts(story, &read, child),
                            "{read}"
                        );
                        assert_eq!(call.arguments.parse::<Value>().unwrap()["task"], child.task);
                        assert!(heard.insert(child.id), "a child's output came twice");
                    }
                    "delegate_wait" | "delegate_cancel" => {
                        for output in read.as_array().map_or(std::slice::from_ref(&read), Vec::as_slice) {
                            let Some(child) = child_behind(story, session, output) else { continue };
                            // It has the id that the parent knows, whatever middleware made of the attempts.
                            let was_refused = story.plan.meddles && output["TokensUsed"] == 0 && output["Result"] == "";
                            let was_cut_short =
                                call.name == "delegate_cancel" && was_cancelled_between_attempts(story, output, child);
                            let is_an_attempts = story.attempts(child).any(|it| tells_of(output, it));
                            assert!(was_refused || was_cut_short || is_an_attempts, "{output}");
                        }
                    }
                    // `handles` checks whose text it may read.
                    "read_result" => {}
                    _ => assert_signed_only_by(session, &result.content),
                }
            }
            _ => panic!("calls and results do not pair up: {messages:#?}"),
        }
    }
    assert_eq!(owed.next(), None, "a call has no result");
}

/// The child whose `Output` this is, unless the delegation was refused, or the parent could pay only to
/// read that the child never started.
fn child_behind<'a>(story: &'a Story, parent: &Session, output: &Value) -> Option<&'a Session<'a>> {
    if output["Error"] == "not started" && output["Result"].is_null() {
        return None;
    }
    assert_eq!(output.as_object().unwrap().len(), 10, "{output}");
    assert!(!output.to_string().contains("the secret of"), "a child's tool result got out: {output}");
    if output["SubSessionID"] == "" {
        assert_eq!((&output["Status"], &output["Result"]), (&json!("error"), &json!("")));
        return None;
    }
    let child = story.children().find(|child| output["SubSessionID"] == child.id.to_string()).unwrap();
    assert_eq!(child.ancestors[0], parent.id);
    Some(child)
}

/// A delegation is not over while its middleware wants another attempt. If the parent cancels it then, and the
/// middleware returns the refusal of that attempt, the parent reads the last attempt's text as `cancelled`.
fn was_cancelled_between_attempts(story: &Story, output: &Value, child: &Session) -> bool {
    let (parent, last) = (story.parent(child).unwrap(), story.attempts(child).last().unwrap());
    let due = story.dismissal(parent, last).at.max(last.ended);
    let was_refused =
        story.trace.cut_short.iter().any(|(by, task, at)| (*by, task) == (parent.id, &last.task) && *at >= due);
    was_refused && output["Status"] == json!(Status::Cancelled) && has_text_of(output, last)
}

fn tells_of(output: &Value, child: &Session) -> bool {
    output["Status"] == json!(child.status) && has_text_of(output, child)
}

fn has_text_of(output: &Value, child: &Session) -> bool {
    let told = output["Result"].as_str().unwrap();
    // A result that was cut ends in a marker.
    let kept = told.split('…').next().unwrap().trim_end_matches('[');
    told == child.result || (kept != told && child.result.starts_with(kept))
}
