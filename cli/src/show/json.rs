//! A stored run as JSON: the report of `depute run --json`, with what only the journal has.

use depute::Message;
use depute::journal::StoredRun;
use serde_json::{Value, json};

use crate::print;

pub(super) fn of(stored: &StoredRun) -> Value {
    let mut run = json!(stored.report);
    run["state"] = json!(stored.summary.state);
    run["started"] = json!(print::moment(stored.summary.created));
    run["name"] = json!(stored.summary.name);
    run["labels"] = json!(stored.summary.labels);
    run["settings"] = stored.note["settings"].clone();
    run["interrupted_writes"] = json!(stored.interrupted);
    run["answers"] = stored.answers.iter().map(|(item, answer)| json!({"item": item, "answer": answer})).collect();
    for (line, session) in run["sessions"].as_array_mut().into_iter().flatten().zip(&stored.sessions) {
        line["ended"] = session.ended.into();
        line["pending"] = json!(session.pending);
        line["transcript"] = session.transcript.iter().filter_map(message).collect();
    }
    run
}

fn message(message: &Message) -> Option<Value> {
    Some(match message {
        Message::User(text) => json!({"role": "user", "content": text}),
        Message::Assistant(turn) => json!({"role": "assistant", "content": turn.text, "calls": *turn.calls}),
        Message::Tool(result) => {
            json!({"role": "tool", "call_id": result.call_id, "content": result.content, "is_error": result.is_error})
        }
        _ => return None,
    })
}
