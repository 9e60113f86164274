//! Replaces the texts of results by their starts and their handles. No I/O and no clock.

use std::ops::Range;

use depute_messages::chat::{Message, ToolResult};
use depute_messages::{Blob, ResultHandle};

use crate::state::{Handles, shorten};

const OPEN: &str = "[… ";
const MIDDLE: &str = " bytes in all, set aside as ";
/// The most that the words after a start take.
const MARKER_BYTES: usize = 80;
/// A text stays unless it would be shorter by this much.
const LEAST_SAVING: usize = 64;

/// Results in a shorter form, and the texts that were taken out of them.
pub(super) struct Shortened<'a> {
    /// The session's handles, by which it knows a result that is only a start already.
    held: &'a Handles,
    /// The new content of each, with its position.
    pub(super) contents: Vec<(usize, String)>,
    pub(super) blobs: Vec<Blob>,
    pub(super) freed: u64,
}

impl<'a> Shortened<'a> {
    pub(super) fn new(held: &'a Handles) -> Self {
        Self { held, contents: Vec::new(), blobs: Vec::new(), freed: 0 }
    }

    /// Shortens the results at `positions` by about `bytes` in all, the longest first.
    pub(super) fn by(mut self, messages: &[Message], positions: Range<usize>, bytes: u64) -> Self {
        let lengths_of = |result: &ToolResult| match shorten::outputs_in(result).as_slice() {
            [] => vec![result.content.len()],
            outputs => outputs.iter().map(|output| output.result.len()).collect(),
        };
        let lengths: Vec<usize> = results(messages, positions.clone()).flat_map(|(_, it)| lengths_of(it)).collect();
        let start = shorten::cap_that_saves(&lengths, bytes as usize).saturating_sub(MARKER_BYTES);
        let start = if start < MARKER_BYTES { 0 } else { start };
        results(messages, positions).for_each(|(position, result)| self.add(position, result, start));
        self
    }

    /// Leaves only the handles of the results at `positions`.
    pub(super) fn cleared(mut self, messages: &[Message], positions: Range<usize>) -> Self {
        results(messages, positions).for_each(|(position, result)| self.add(position, result, 0));
        self
    }

    /// Leaves so many bytes of the `start` of `result`. A child's `Output` keeps its keys, and only its `Result` is cut.
    pub(super) fn add(&mut self, position: usize, result: &ToolResult, start: usize) {
        let mut is_changed = false;
        let mut shorter = |text: &str| self.shorter(text, start).inspect(|_| is_changed = true);
        let outputs = shorten::map_outputs(result, |mut output| {
            output.result = shorter(&output.result).map_or(output.result, Into::into);
            output.to_json()
        });
        if let Some(content) = outputs.or_else(|| shorter(&result.content)).filter(|_| is_changed) {
            self.freed += result.content.len().saturating_sub(content.len()) as u64;
            self.contents.push((position, content));
        }
    }

    fn shorter(&mut self, text: &str, start: usize) -> Option<String> {
        if text.len() < start.saturating_add(MARKER_BYTES + LEAST_SAVING) {
            return None;
        }
        let kept = &text[..text.floor_char_boundary(start)];
        if let Some(marker) = self.marker_of(text) {
            return Some(format!("{kept}{marker}"));
        }
        let blob = Blob::new(text);
        let short = format!("{kept}{OPEN}{}{MIDDLE}{}]", text.len(), blob.handle);
        self.blobs.push(blob);
        Some(short)
    }

    /// The words with which `text` ends, if it is the start of one that the session has set aside.
    fn marker_of<'t>(&self, text: &'t str) -> Option<&'t str> {
        let marker = &text[text.rfind(OPEN)?..];
        let handle: ResultHandle = marker.strip_suffix(']')?.split_once(MIDDLE)?.1.parse().ok()?;
        self.held.get(handle).filter(|_| marker.len() <= MARKER_BYTES).map(|_| marker)
    }
}

fn results(messages: &[Message], positions: Range<usize>) -> impl Iterator<Item = (usize, &ToolResult)> {
    positions.filter_map(|at| if let Message::Tool(result) = &messages[at] { Some((at, result)) } else { None })
}
