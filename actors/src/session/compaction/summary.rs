//! The words around a summary: what its model is asked, and the messages that then stand for the old ones.

use std::fmt::Write;

use depute_messages::chat::Message;
use depute_messages::{Blob, ResultHandle};

use crate::state::{Summary, View, shorten};

const STANDS_FOR: &str = "This summary stands for earlier messages, which are set aside as ";
const GO_ON: &str = "Go on with the task.";
const SINCE: &str = "Go on with the task. Since I gave it, I have told you:";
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

/// What a summary leaves word for word, beside the task.
pub(super) struct Verbatim {
    /// The most that is kept of the host's messages before the task.
    host_bytes: usize,
    /// The messages that the session has been sent since its task.
    told: String,
    /// A line for each write of the session, the oldest first.
    writes: Vec<String>,
    /// How many of them are left to the summary's handle.
    unlisted: usize,
    /// What the host's messages and the writes take together.
    pub(super) bytes: u64,
}

impl Verbatim {
    /// The host's messages get up to half of the `room`, and with the newest `writes`, up to three quarters.
    pub(super) fn of(view: &View, writes: Vec<String>, room: u64) -> Self {
        let told = hosts_words(&view.told, (room / 3) as usize);
        let host_bytes = ((room / 2) as usize).saturating_sub(told.len());
        let mut bytes = (told.len() + hosts_words(&view.messages[..view.task], host_bytes).len()) as u64;
        let mut unlisted = writes.len();
        while let Some(more) =
            writes[..unlisted].last().map(|line| line.len() as u64 + 1).filter(|more| bytes + more <= room / 4 * 3)
        {
            (bytes, unlisted) = (bytes + more, unlisted - 1);
        }
        Self { host_bytes, told, writes, unlisted, bytes }
    }
}

/// The start of a transcript whose first `replaced` messages make way for `summary`, and those messages as a text.
pub(super) fn start(view: &View, replaced: usize, summary: &str, verbatim: &Verbatim) -> (Summary, Blob) {
    let ((old, rest), (unlisted, listed)) =
        (view.messages.split_at(replaced), verbatim.writes.split_at(verbatim.unlisted));
    let blob = Blob::new(as_text(old) + &unlisted.join("\n"));
    let earlier = hosts_words(&old[..view.task.min(replaced)], verbatim.host_bytes);
    let mut by = Vec::from_iter((!earlier.is_empty()).then_some(Message::User(earlier)));
    if let Some(task) = old.get(view.task) {
        by.extend((!by.is_empty()).then(|| Message::assistant(ANSWERED)));
        by.push(task.clone());
    }
    let mut note = format!("{STANDS_FOR}{}.", blob.handle);
    if !unlisted.is_empty() {
        let _ = write!(note, " That text ends with my first {} writes.", unlisted.len());
    }
    if !listed.is_empty() {
        let _ = write!(note, " Writes that I must not repeat blindly:\n{}", listed.join("\n"));
    }
    let position = by.len();
    by.push(Message::assistant(Summary::text(summary.trim(), &note)));
    match replaced > view.task && !verbatim.told.is_empty() {
        true => by.push(Message::user(format!("{SINCE}\n\n{}", verbatim.told))),
        false => by.extend((!matches!(rest.first(), Some(Message::User(_)))).then(|| Message::user(GO_ON))),
    }
    let task = view.task.checked_sub(replaced).map_or(position.saturating_sub(1), |after| by.len() + after);
    (Summary { replaced, by, task, summary: position }, blob)
}

/// The handle of the messages before those in `text`, if that is what a summary replaced and has an older summary in it.
pub fn earlier_messages(text: &str) -> Option<ResultHandle> {
    ResultHandle::all_in(text.split_once(STANDS_FOR)?.1).next()
}

/// What the host said among `messages`. If that is more than `bytes`, its first and its last paragraphs.
fn hosts_words(messages: &[Message], bytes: usize) -> String {
    let said = messages.iter().filter_map(|message| match message {
        Message::User(words) if words != GO_ON => Some(words.as_str()),
        _ => None,
    });
    let text = said.collect::<Vec<_>>().join("\n\n");
    if text.len() <= bytes {
        return text;
    }
    let (start, end) =
        (&text[..text.floor_char_boundary(bytes / 2)], &text[text.floor_char_boundary(text.len() - bytes / 2)..]);
    let start = start.split_once(GAP).or_else(|| start.rsplit_once("\n\n")).map_or(start, |(whole, _)| whole);
    let end = end.rsplit_once(GAP).or_else(|| end.split_once("\n\n")).map_or(end, |(_, whole)| whole);
    format!("{start}{GAP}{end}")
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
                let content = shorten::marker_of(&result.content).map_or(&*result.content, |(marker, _)| marker);
                writeln!(text, "{} {}: {content}", call.name, call.arguments)
            }
            _ => Ok(()),
        };
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A transcript whose task is at this position.
    fn view(messages: Vec<Message>, task: usize, told: &[&str]) -> View {
        let mut view = View::default();
        (view.messages, view.task) = (messages.into(), task);
        view.told = told.iter().copied().map(Message::user).collect();
        view
    }

    fn words(summary: &Summary) -> Vec<&str> {
        let words = summary.by.iter().map(|it| if let Message::User(words) = it { words.as_str() } else { "-" });
        words.collect()
    }

    #[test]
    fn the_question_gives_a_length_in_words_within_bounds() {
        for (bytes, words) in [(0, 100), (3000, 500), (1 << 20, 1500)] {
            assert!(question(bytes).ends_with(&format!("at most {words} words.")));
        }
    }

    #[test]
    fn too_much_from_the_host_keeps_its_first_and_last_paragraphs_whole() {
        let said = ["first one", "second one", "third one", "fourth one", GO_ON, "last one"].map(Message::user);
        assert_eq!(hosts_words(&said, 1000), "first one\n\nsecond one\n\nthird one\n\nfourth one\n\nlast one");
        assert_eq!(hosts_words(&said, 30), format!("first one{GAP}last one"));
    }

    #[test]
    fn the_host_gets_half_of_the_room_and_with_the_newest_writes_three_quarters() {
        let (said, writes) = (|bytes| "x".repeat(bytes), vec!["w".repeat(99); 20]);
        for (earlier, told, bytes, unlisted) in
            [(100, 100, 900, 13), (5000, 100, 100 + 500 + GAP.len() + 200, 18), (0, 5000, 400 + GAP.len() + 400, 16)]
        {
            let view = view(vec![Message::user(said(earlier)), Message::user("task")], 1, &[&said(told)]);
            let verbatim = Verbatim::of(&view, writes.clone(), 1200);
            assert_eq!((verbatim.bytes, verbatim.unlisted), (bytes as u64, unlisted));
        }
    }

    #[test]
    fn a_summary_keeps_the_task_in_its_place_and_what_the_host_has_said_since() {
        let (user, answer) = (Message::user, || Message::assistant("so"));
        let chat = vec![user("earlier"), answer(), user("task"), answer(), user("order 9"), answer()];
        let since = format!("{SINCE}\n\norder 9");
        for (replaced, told, expected, task) in [
            (2, &["order 9"][..], vec!["earlier", "-"], 2),
            (1, &[], vec!["earlier", "-", GO_ON], 4),
            (5, &[], vec!["earlier", "-", "task", "-", GO_ON], 2),
            (5, &["order 9"], vec!["earlier", "-", "task", "-", &since], 2),
        ] {
            let view = view(chat.clone(), 2, told);
            let (summary, blob) = start(&view, replaced, "A summary.", &Verbatim::of(&view, Vec::new(), 1000));
            assert_eq!((words(&summary), summary.task), (expected, task));
            assert!(blob.text.starts_with("user: earlier\n"));
        }
    }
}
