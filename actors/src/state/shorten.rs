//! Cuts the results of a parent's children to what it can afford to read.

use depute_messages::chat::{Message, ToolResult};
use depute_messages::output::{Status, Wire};
use depute_messages::{Blob, ResultHandle, text};

/// No result is cut below this many bytes, where the marker would be most of it.
pub(crate) const SHORTEST: usize = 96;

/// With this cap, results are cut to `SHORTEST`, and of a child that never started only that is told.
pub(crate) const BAREST: usize = 0;
/// How the error of such a child starts.
pub(crate) const NOT_STARTED: &str = "not started";

/// An error keeps this much more, since it has to give the cause and to warn of writes.
const ERROR_EXTRA: usize = 256;

const MARKER_OPENS: &str = "[… ";
const BEFORE_HANDLE: &str = " bytes in all, set aside as ";
/// The most that a [`marker`] takes.
pub(crate) const MARKER_BYTES: usize = 80;

/// The words that follow the start of a text which was set aside as `blob`.
pub(crate) fn marker(blob: &Blob) -> String {
    format!("{MARKER_OPENS}{}{BEFORE_HANDLE}{}]", blob.text.len(), blob.handle)
}

/// The [`marker`] with which `text` ends, and its handle.
pub(crate) fn marker_of(text: &str) -> Option<(&str, ResultHandle)> {
    let marker = Some(&text[text.rfind(MARKER_OPENS)?..]).filter(|marker| marker.len() <= MARKER_BYTES)?;
    Some((marker, marker.strip_suffix(']')?.split_once(BEFORE_HANDLE)?.1.parse().ok()?))
}

/// `text` in `cap` bytes. One that was set aside keeps its handle.
fn cut_result(text: &str, cap: usize) -> String {
    match marker_of(text).filter(|_| text.len() > cap) {
        Some((marker, _)) => format!("{}{marker}", &text[..text.floor_char_boundary(cap.saturating_sub(marker.len()))]),
        None => text::cut(text, cap).into_owned(),
    }
}

/// The `Output` that a result is, or those that it lists.
pub(crate) fn outputs_in(result: &ToolResult) -> Vec<Wire<'static>> {
    let outputs = match result.content.as_bytes().first() {
        _ if !result.is_delegation => return Vec::new(),
        Some(b'[') => serde_json::from_str(&result.content),
        _ => serde_json::from_str(&result.content).map(|output| vec![output]),
    };
    outputs.unwrap_or_default()
}

/// The content of `result` with each of its `Output`s as `write` gives it. `None` if it has no `Output`.
pub(crate) fn map_outputs(result: &ToolResult, write: impl FnMut(Wire<'static>) -> String) -> Option<String> {
    let outputs = outputs_in(result).into_iter().map(write).collect::<Vec<_>>().join(",");
    (!outputs.is_empty()).then(|| if result.content.starts_with('[') { format!("[{outputs}]") } else { outputs })
}

fn last_outputs(transcript: &[Message]) -> impl Iterator<Item = Wire<'static>> {
    let results = transcript.iter().rev().map_while(|message| match message {
        Message::Tool(result) => Some(result),
        _ => None,
    });
    results.flat_map(outputs_in)
}

fn is_unstarted(output: &Wire<'_>) -> bool {
    output.status == Status::Partial && output.error.starts_with(NOT_STARTED)
}

/// Whether the last turn has a child that never started.
pub(crate) fn has_unstarted(transcript: &[Message]) -> bool {
    last_outputs(transcript).any(|output| is_unstarted(&output))
}

/// The lengths of the last turn's results and errors that could be cut.
pub(crate) fn lengths(transcript: &[Message]) -> Vec<usize> {
    let lengths = |output: Wire<'_>| [output.result.len(), output.error.len().saturating_sub(ERROR_EXTRA)];
    last_outputs(transcript).flat_map(lengths).filter(|&length| length > SHORTEST).collect()
}

/// The greatest cap that saves `bytes`, so that short results stay whole and long ones share the rest.
pub(crate) fn cap_that_saves(lengths: &[usize], bytes: usize) -> usize {
    let saved = |cap: usize| lengths.iter().map(|length| length.saturating_sub(cap)).sum::<usize>();
    let (mut enough, mut too_high) = (SHORTEST, lengths.iter().copied().max().unwrap_or(0));
    while enough + 1 < too_high {
        let middle = enough.midpoint(too_high);
        *(if saved(middle) >= bytes { &mut enough } else { &mut too_high }) = middle;
    }
    enough
}

/// Cuts the `Result` and the `Error` of each of the last turn's children to `cap` bytes.
pub(crate) fn cut_results(transcript: &mut [Message], cap: usize) {
    for message in transcript.iter_mut().rev() {
        let Message::Tool(result) = message else { break };
        let is_list = result.content.starts_with('[');
        let cut = |mut output: Wire<'_>| {
            if cap == BAREST && is_unstarted(&output) {
                return output.to_bare_json(NOT_STARTED, is_list);
            }
            let cap = cap.max(SHORTEST);
            output.result = cut_result(&output.result, cap).into();
            output.error = text::cut(&output.error, cap.saturating_add(ERROR_EXTRA)).into_owned().into();
            output.to_json()
        };
        if let Some(content) = map_outputs(result, cut) {
            result.content = content;
        }
    }
}

#[cfg(test)]
mod tests {
    use depute_messages::SessionId;
    use depute_messages::output::Output;

    use super::*;

    fn child(status: Status, result: &str, error: &str) -> Message {
        let mut output = Output::of(SessionId::random(), "worker".into(), Default::default(), 1, status);
        (output.result, output.error) = (result.to_owned(), error.to_owned());
        Message::Tool(ToolResult::delegation(Wire::of(&output, usize::MAX).to_json(), false))
    }

    fn content(message: &Message) -> &str {
        if let Message::Tool(result) = message { &result.content } else { "" }
    }

    #[test]
    fn the_cap_spares_short_results_and_saves_no_more_than_it_must() {
        let last_turn = [child(Status::Success, &"x".repeat(96), ""), child(Status::Error, "", &"x".repeat(656))];
        let earlier = [child(Status::Success, &"x".repeat(500), ""), Message::assistant("so")];
        assert_eq!(lengths(&[earlier, last_turn].concat()), [400]);
        let caps = [100, 800, 9000].map(|bytes| cap_that_saves(&[200, 600, 1000], bytes));
        assert_eq!(caps, [900, 400, SHORTEST]);
    }

    #[test]
    fn a_result_that_was_set_aside_keeps_its_handle_when_it_is_cut() {
        let marker = marker(&Blob::new("whole"));
        let text = format!("{}{marker}", "x".repeat(100));
        assert_eq!(cut_result(&text, text.len()), text);
        assert_eq!(cut_result(&text, marker.len() + 3), format!("xxx{marker}"));
    }

    #[test]
    fn only_a_child_that_never_started_is_ever_told_of_without_its_keys() {
        let others = [child(Status::Partial, "", "out of tokens"), child(Status::Error, "", NOT_STARTED)];
        let all = [&others[..], &[child(Status::Partial, "", NOT_STARTED)]].concat();
        assert!(has_unstarted(&all) && !has_unstarted(&others));
        for (cap, expected) in [(SHORTEST, [true, true, true]), (BAREST, [true, true, false])] {
            let mut cut = all.clone();
            cut_results(&mut cut, cap);
            assert_eq!(Vec::from_iter(cut.iter().map(|it| content(it).contains("TokensUsed"))), expected);
        }
    }

    #[test]
    fn a_tools_result_is_no_output_whatever_it_looks_like() {
        let lookalike = ToolResult::ok(content(&child(Status::Success, "so", "")).to_owned());
        assert!(outputs_in(&lookalike).is_empty());
    }
}
