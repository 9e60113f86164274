//! Isolation: all that a session reads is its own, or the one `Output` of a child.

use std::collections::HashSet;

use depute::{Message, Status, ToolResult};
use serde_json::{Value, json};

use crate::story::{Session, Story};
use crate::world::signature;

fn assert_signed_only_by(session: &Session, text: &str) {
    assert!(!text.replace(&signature(session.id), "").contains('<'), "{} has another's words: {text}", session.id);
}

pub(super) fn a_history_has_only_the_outputs_of_its_children(story: &Story) {
    for session in &story.sessions {
        if session.status == Status::CacheHit {
            let mut lines = story.trace.reports.iter().flat_map(|(_, report)| &report.sessions);
            let source = lines.find(|line| line.result == session.result).expect("a hit that no session gave");
            let asked = story.trace.requests.iter().find(|sent| sent.request.session() == source.id).unwrap();
            assert_eq!((source.status, asked.request.task()), (Status::Success, &*session.task));
        } else {
            assert_signed_only_by(session, session.result);
        }
        for sent in &session.requests {
            transcript_is_its_own(story, session, sent.request.messages());
        }
    }
}

fn transcript_is_its_own(story: &Story, session: &Session, messages: &[Message]) {
    let (mut owed, mut ids, mut heard) = ([].iter(), HashSet::new(), HashSet::new());
    for message in messages {
        match (message, owed.next()) {
            (Message::User(task), None) => assert_eq!(*task, session.task),
            (Message::Assistant(turn), None) => {
                assert_signed_only_by(session, &turn.text);
                owed = turn.calls.iter();
            }
            (Message::Tool(result), Some(call)) => {
                assert!(result.call_id == call.id && ids.insert(&call.id), "a result is not next to its call");
                if call.name != "delegate" {
                    assert_signed_only_by(session, &result.content);
                } else if let Some(child) = child_behind(story, session, result) {
                    assert_eq!(call.arguments.parse::<Value>().unwrap()["task"], child.task);
                    assert!(heard.insert(child.id), "a child's output came twice");
                }
            }
            _ => panic!("calls and results do not pair up: {messages:#?}"),
        }
    }
    assert_eq!(owed.next(), None, "a call has no result");
}

/// The child whose `Output` this is, unless the delegation was refused.
fn child_behind<'a>(story: &'a Story, parent: &Session, result: &ToolResult) -> Option<&'a Session<'a>> {
    let output: Value = result.content.parse().unwrap();
    assert_eq!(output.as_object().unwrap().len(), 10, "{output}");
    assert!(!result.content.contains("the secret of"), "a child's tool result got out: {output}");
    if output["SubSessionID"] == "" {
        assert_eq!((&output["Status"], &output["Result"]), (&json!("error"), &json!("")));
        return None;
    }
    let child = story.children().find(|child| output["SubSessionID"] == child.id.to_string()).unwrap();
    assert_eq!((child.ancestors[0], &output["Status"]), (parent.id, &json!(child.status)));
    let told = output["Result"].as_str().unwrap();
    // A result that was cut ends in a marker.
    let kept = told.split('…').next().unwrap();
    assert!(told == child.result || (kept != told && child.result.starts_with(kept)), "{told}");
    Some(child)
}
