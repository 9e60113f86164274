//! Shortens the messages of one request for a summary or a closing answer. The newest are the last to go.

use depute_messages::chat::{Message, Reply, ToolCall, ToolResult};
use depute_messages::text;

use crate::state::{View, bytes_of, shorten};

/// Fewer bytes of messages than this are not worth a question.
pub(super) const LEAST_BYTES: u64 = 800;
/// What a call and its result take, when both are cut to little more than a marker.
const PAIR_BYTES: u64 = 250;
const GAP: &str = "(Some messages are left out here.)";

/// The positions of the messages that are never left out: the task, and the latest summary.
pub(super) fn pinned(view: &View) -> Vec<usize> {
    view.summary.into_iter().chain([view.task]).collect()
}

/// Each message of `messages` that is no result, with the results that follow it.
pub(super) fn turns(messages: &[Message]) -> impl DoubleEndedIterator<Item = &[Message]> {
    messages.chunk_by(|_, next| matches!(next, Message::Tool(_)))
}

/// A valid transcript of about `bytes` at most, made of `messages`, whose last is a question that stays whole.
pub(super) fn within(messages: &[Message], pinned: &[usize], bytes: u64) -> Vec<Message> {
    let Some((question, messages)) = messages.split_last() else { return Vec::new() };
    let bytes = bytes.saturating_sub(question.token_bound());
    let mut position = 0;
    let mut kept: Vec<(&[Message], Option<Vec<Message>>)> = Vec::new();
    for turn in turns(messages) {
        kept.push((turn, pinned.contains(&position).then(|| shortened(turn, bytes / 4))));
        position += turn.len();
    }
    let mut left = bytes.saturating_sub(kept.iter().filter_map(|(_, short)| short.as_deref()).map(bytes_of).sum());
    let mut others = kept.iter_mut().rev().filter(|(_, short)| short.is_none()).peekable();
    while let Some((turn, short)) = others.next().filter(|_| left >= PAIR_BYTES) {
        let share = if others.peek().is_some() { (left * 2 / 3).max(PAIR_BYTES) } else { left };
        left = left.saturating_sub(bytes_of(short.insert(shortened(turn, share))));
    }
    let mut transcript: Vec<Message> = Vec::new();
    for message in kept.into_iter().filter_map(|(_, short)| short).flatten() {
        if matches!((transcript.last(), &message), (None | Some(Message::Assistant(_)), Message::Assistant(_))) {
            transcript.push(Message::user(GAP));
        }
        transcript.push(message);
    }
    transcript.push(question.clone());
    transcript
}

/// One turn in about `bytes`. It loses its first calls if they are too many, and its longest texts are cut.
fn shortened(turn: &[Message], bytes: u64) -> Vec<Message> {
    let (said, results) = match turn {
        _ if bytes_of(turn) <= bytes => return turn.to_vec(),
        [Message::User(words)] => return vec![Message::user(text::cut(words, bytes as usize))],
        [Message::Assistant(said), results @ ..] => (said, results),
        _ => return Vec::new(),
    };
    let results = results.iter().filter_map(|it| if let Message::Tool(result) = it { Some(result) } else { None });
    let dropped = said.calls.len().saturating_sub((bytes / PAIR_BYTES).max(1) as usize);
    let pairs: Vec<(&ToolCall, &ToolResult)> = said.calls.iter().zip(results).skip(dropped).collect();
    let framing: usize = pairs.iter().map(|(call, _)| 2 * call.id.len() + call.name.len() + 48).sum();
    let lengths = pairs.iter().flat_map(|(call, result)| [call.arguments.len(), result.content.len()]);
    let lengths: Vec<usize> = lengths.chain([said.text.len()]).collect();
    let excess = (lengths.iter().sum::<usize>() + framing).saturating_sub(bytes as usize);
    let cap = shorten::cap_that_saves(&lengths, excess);
    let cut_call = |&(call, _): &(&ToolCall, _)| {
        ToolCall::new(&call.name, if call.arguments.len() > cap { "{}" } else { &call.arguments }).id(&call.id)
    };
    let cut_result = |&(_, result): &(_, &ToolResult)| {
        let mut short = ToolResult::ok(text::cut(&result.content, cap).into_owned());
        (short.call_id, short.is_error) = (result.call_id.clone(), result.is_error);
        Message::Tool(short)
    };
    let said = Reply::text(text::cut(&said.text, cap)).and_calls(pairs.iter().map(cut_call)).turn;
    [Message::Assistant(said)].into_iter().chain(pairs.iter().map(cut_result)).collect()
}

#[cfg(test)]
mod tests {
    use depute_messages::chat::is_valid;

    use super::*;

    #[test]
    fn any_transcript_becomes_a_valid_one_of_about_that_size_with_its_task_and_its_newest_result() {
        for seed in 0..500 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut words = |start: &str| format!("{start}{}", "é".repeat(1 << rng.usize(0..13)));
            let mut messages = vec![Message::User(words("TASK"))];
            for turn in 0..=seed % 9 {
                let ids = || (0..=(seed + turn) % 4 * 13).map(|call| format!("{turn}_{call}"));
                let calls: Vec<_> = ids().map(|id| ToolCall::new("look", words("")).id(id)).collect();
                messages.push(Message::Assistant(Reply::text(words("")).and_calls(calls).turn));
                for id in ids() {
                    let mut result = ToolResult::ok(words(&id));
                    result.call_id = id;
                    messages.push(Message::Tool(result));
                }
            }
            let Some(Message::Tool(newest)) = messages.last().cloned() else { unreachable!() };
            messages.push(Message::user("So?"));
            let bytes = LEAST_BYTES << (seed % 7);
            let short = within(&messages, &[0], bytes);
            assert!(is_valid(&short) && bytes_of(&short) <= bytes * 3 / 2, "{seed}: {} of {bytes}", bytes_of(&short));
            assert!(matches!(&short[0], Message::User(task) if task.starts_with("TASK")));
            assert!(matches!(&short[short.len() - 2], Message::Tool(it) if it.content.starts_with(&newest.call_id)));
        }
    }
}
