//! The words around a summary: what its model is asked, and the messages that then stand for the old ones.

use std::fmt::Write;

use depute_messages::Blob;
use depute_messages::chat::Message;

use crate::state::{Summary, View};

const GO_ON: &str = "Go on with the task.";
const ANSWERED: &str = "(I answered these. My summary below covers them.)";
const GAP: &str = "\n\n[… the summary's handle has the rest …]\n\n";
/// What an English word takes, with its space.
const BYTES_A_WORD: u64 = 6;

/// What a model is asked, for a summary of about `bytes`.
pub(super) fn question(bytes: u64) -> String {
    format!(
        "Your context is nearly full. Write a summary of the conversation so far, which will replace it, so that you \
         can go on from it alone. Give what was asked, what you did and found, exact names and figures, the handles \
         and children that you still need, and what is left to do. Call no tools. Plain text, at most {} words.",
        (bytes / BYTES_A_WORD).clamp(100, 1500)
    )
}

/// The start of a transcript whose first `replaced` messages make way for `summary`, and those messages as a text.
///
/// The task stays word for word, and so do the session's `writes`. So does what the host said before the task, or if
/// that is more than `host_bytes`, its start and its end.
pub(super) fn start(view: &View, replaced: usize, summary: &str, writes: &str, host_bytes: u64) -> (Summary, Blob) {
    let (old, rest) = view.messages.split_at(replaced);
    let blob = Blob::new(as_text(old));
    let earlier = old.iter().take(view.task).filter_map(|message| match message {
        Message::User(words) if words != GO_ON => Some(words.as_str()),
        _ => None,
    });
    let earlier = both_ends(earlier.collect::<Vec<_>>().join("\n\n"), host_bytes as usize);
    let mut by = Vec::from_iter((!earlier.is_empty()).then_some(Message::User(earlier)));
    if let Some(task) = old.get(view.task) {
        by.extend((!by.is_empty()).then(|| Message::assistant(ANSWERED)));
        by.push(task.clone());
    }
    let position = by.len();
    by.push(Message::assistant(format!(
        "{}\n\n[This summary stands for earlier messages, which are set aside as {}.{writes}]",
        summary.trim(),
        blob.handle
    )));
    by.extend((!matches!(rest.first(), Some(Message::User(_)))).then(|| Message::user(GO_ON)));
    let task = view.task.checked_sub(replaced).map_or(position.saturating_sub(1), |after| by.len() + after);
    (Summary { replaced, by, task, summary: position }, blob)
}

fn both_ends(text: String, bytes: usize) -> String {
    if text.len() <= bytes {
        return text;
    }
    let (start, end) = (text.floor_char_boundary(bytes / 2), text.floor_char_boundary(text.len() - bytes / 2));
    format!("{}{GAP}{}", &text[..start], &text[end..])
}

/// `messages` for a model to search. Each result shares a line with its call, so that one search finds its handle.
fn as_text(messages: &[Message]) -> String {
    let (mut text, mut calls) = (String::new(), [].iter());
    for message in messages {
        let _ = match (message, calls.next()) {
            (Message::User(words), _) => writeln!(text, "user: {words}"),
            (Message::Assistant(turn), _) => {
                calls = turn.calls.iter();
                if turn.text.is_empty() { Ok(()) } else { writeln!(text, "assistant: {}", turn.text) }
            }
            (Message::Tool(result), Some(call)) => {
                writeln!(text, "{} {}: {}", call.name, call.arguments, result.content)
            }
            _ => Ok(()),
        };
    }
    text
}
