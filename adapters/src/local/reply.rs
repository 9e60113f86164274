//! Splits what the model writes into text and calls, as it arrives.

use depute_messages::chat::{Finish, Reply, ToolCall};
use depute_messages::model::Progress;
use serde_json::Value;

pub(super) const OPEN: &str = "<tool_call>";
pub(super) const CLOSE: &str = "</tool_call>";

/// What a prompt lets the model write.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Expects {
    /// No tool was offered, so what looks like a call is only quoted from somewhere.
    Text,
    /// Left to choose, a small model makes up an answer and never looks.
    Call,
    Either,
}

impl Expects {
    /// The start of the reply, which the prompt writes for the model.
    pub(super) fn opening(self) -> &'static str {
        if self == Self::Call { r#"<tool_call>[{"name": ""# } else { "" }
    }
}

pub(super) struct Reader {
    expects: Expects,
    written: String,
    /// How much of `written` has been reported as text.
    shown: usize,
}

impl Reader {
    pub(super) fn new(expects: Expects) -> Self {
        Self { expects, written: expects.opening().to_owned(), shown: 0 }
    }

    pub(super) fn hear(&mut self, piece: &str, progress: Progress<'_>) {
        self.written += piece;
        if let Some(start) = self.start_of_calls() {
            self.show(start, progress);
            return progress.other(piece.len());
        }
        let maybe_a_tag = (1..OPEN.len()).find(|&length| self.written.ends_with(&OPEN[..length])).unwrap_or(0);
        self.show(self.written.len() - maybe_a_tag, progress);
    }

    pub(super) fn into_reply(mut self, finish: Finish, progress: Progress<'_>) -> Reply {
        self.show(self.start_of_calls().unwrap_or(self.written.len()), progress);
        let (text, rest) = self.written.split_at(self.shown);
        let whole = rest.strip_prefix(OPEN).filter(|_| finish == Finish::Complete);
        Reply::text(text).and_calls(whole.map(calls).unwrap_or_default()).finish(finish)
    }

    fn start_of_calls(&self) -> Option<usize> {
        self.written.find(OPEN).filter(|_| self.expects != Expects::Text)
    }

    fn show(&mut self, end: usize, progress: Progress<'_>) {
        if end > self.shown {
            progress.text(&self.written[self.shown..end]);
            self.shown = end;
        }
    }
}

/// The calls in what follows an opening tag. One that cannot be read is still a call, so that the model is
/// told of its mistake, and the session does not pass it off as an answer.
fn calls(written: &str) -> Vec<ToolCall> {
    let call = |call: &Value| {
        let arguments = call.get("arguments").map_or_else(|| "{}".to_owned(), Value::to_string);
        Some(ToolCall::new(call["name"].as_str().filter(|name| !name.is_empty())?, arguments))
    };
    let calls = match serde_json::Deserializer::from_str(written).into_iter().next() {
        Some(Ok(Value::Array(list))) if !list.is_empty() => list.iter().map(call).collect(),
        Some(Ok(one)) => call(&one).map(|call| vec![call]),
        _ => None,
    };
    calls.unwrap_or_else(|| {
        let name = written.split('"').skip_while(|&part| part != "name").nth(2).filter(|name| !name.is_empty());
        let arguments = written.split_once(r#""arguments":"#).map_or(written, |(_, rest)| rest);
        vec![ToolCall::new(name.unwrap_or("unnamed"), arguments.trim().trim_end_matches(CLOSE))]
    })
}

#[cfg(test)]
mod tests {
    use depute_messages::model::Listener;
    use parking_lot::Mutex;

    use super::*;

    struct Shown(Mutex<String>);

    impl Listener for Shown {
        fn heard(&self, text: &str, _: usize) {
            *self.0.lock() += text;
        }
    }

    /// The turn's text and calls, when `written` arrives a character at a time.
    fn read(expects: Expects, written: &str, finish: Finish) -> (String, Vec<ToolCall>) {
        let (mut reader, shown) = (Reader::new(expects), Shown(Mutex::default()));
        written.chars().for_each(|piece| reader.hear(&piece.to_string(), Progress(&shown)));
        let turn = reader.into_reply(finish, Progress(&shown)).turn;
        assert_eq!(turn.text, *shown.0.lock());
        (turn.text, turn.calls.to_vec())
    }

    #[test]
    fn text_is_streamed_without_the_calls_that_follow_it() {
        let written =
            r#"1 <to 2 é<tool_call>[{"name": "a", "arguments": {"x": "</tool_call>"}}, {"name": "b"}]</tool_call>"#;
        let calls = vec![ToolCall::new("a", r#"{"x":"</tool_call>"}"#), ToolCall::new("b", "{}")];
        assert_eq!(read(Expects::Either, written, Finish::Complete), ("1 <to 2 é".into(), calls));
    }

    #[test]
    fn a_call_that_is_quoted_in_an_answer_stays_text() {
        let written = r#"It says <tool_call>[{"name": "write_file"}]</tool_call> <tool"#;
        assert_eq!(read(Expects::Text, written, Finish::Complete), (written.into(), vec![]));
    }

    #[test]
    fn a_garbled_call_is_a_bad_call_and_a_cut_one_is_none() {
        let written = r#"a", "arguments": {"x": "#;
        assert_eq!(read(Expects::Call, written, Finish::Complete).1, [ToolCall::new("a", r#"{"x":"#)]);
        assert_eq!(read(Expects::Call, written, Finish::Length), (String::new(), vec![]));
    }
}
