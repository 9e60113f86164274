//! Replaces the texts of results by their starts and their handles.

use std::ops::Range;

use depute_messages::chat::{ATTACHMENT_SIZE, Message, ToolResult};
use depute_messages::output::Wire;
use depute_messages::{Blob, ResultHandle, attachment, text};

use crate::node::NodeContext;
use crate::state::shorten::{self, MARKER_BYTES};

/// A text stays unless it would be shorter by this much.
const LEAST_SAVING: usize = 64;

/// Results in a shorter form, and the texts that were taken out of them.
pub(super) struct Shortened<'a> {
    session: &'a NodeContext,
    /// The new content of each, with its position.
    pub(super) contents: Vec<(usize, String)>,
    pub(super) blobs: Vec<Blob>,
    pub(super) freed: u64,
}

impl<'a> Shortened<'a> {
    pub(super) fn new(session: &'a NodeContext) -> Self {
        Self { session, contents: Vec::new(), blobs: Vec::new(), freed: 0 }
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
        for (position, result) in results(messages, positions) {
            match Vec::from_iter(messages[position].attachment_handles()) {
                handles if handles.is_empty() => self.add(position, result, 0),
                handles => self.clear_attachments(position, result, &handles),
            }
        }
        self
    }

    /// Leaves so many bytes of the `start` of `result`. A child's `Output` keeps its keys, and only its `Result` is cut.
    /// Attachments stay.
    pub(super) fn add(&mut self, position: usize, result: &ToolResult, start: usize) {
        let mut is_changed = false;
        let session = self.session;
        let mut shorter =
            |text: &str, whole: Option<String>| self.shorter(text, whole, start).inspect(|_| is_changed = true);
        let outputs = shorten::map_outputs(result, |mut output| {
            output.result = shorter(&output.result, uncut(session, &output)).map_or(output.result, Into::into);
            output.to_json()
        });
        let plain = || {
            shorter(&result.content, None).map(|short| attachment::markers_cut_from(&result.content, &short) + &short)
        };
        if let Some(content) = outputs.or_else(plain).filter(|_| is_changed) {
            self.freed += result.content.len().saturating_sub(content.len()) as u64;
            self.contents.push((position, content));
        }
    }

    /// Clears a result that shows the attachments of these `handles`.
    fn clear_attachments(&mut self, position: usize, result: &ToolResult, handles: &[ResultHandle]) {
        let why = "it was cleared to save room; read_result shows it again";
        let noted =
            || handles.iter().fold(result.content.clone(), |text, &handle| attachment::withhold(&text, handle, why));
        let content = self.shorter(&result.content, None, 0).unwrap_or_else(noted);
        let before = result.content.len() as u64 + handles.len() as u64 * ATTACHMENT_SIZE;
        self.freed += before.saturating_sub(content.len() as u64);
        self.contents.push((position, content));
    }

    /// The start of `text` and a handle for it, or for the `whole` that it was cut from.
    fn shorter(&mut self, text: &str, whole: Option<String>, start: usize) -> Option<String> {
        if text.len() < start.saturating_add(MARKER_BYTES + LEAST_SAVING) {
            return None;
        }
        let kept = &text[..text.floor_char_boundary(start)];
        let is_held = |handle| self.session.read(|it| it.progress().handles.get(handle).is_some());
        if let Some((marker, _)) = shorten::marker_of(text).filter(|&(_, handle)| is_held(handle)) {
            return Some(format!("{kept}{marker}"));
        }
        let blob = Blob::new(whole.as_deref().unwrap_or(text));
        let short = format!("{kept}{}", shorten::marker(&blob));
        self.blobs.push(blob);
        Some(short)
    }
}

/// The whole `Result` of a child, if `output` has it cut to `max_result_bytes`. A hook has seen only the start, so
/// with hooks the rest stays out of reach.
fn uncut(parent: &NodeContext, output: &Wire<'_>) -> Option<String> {
    let state = parent.run.services.hooks.is_empty().then(|| parent.run.recorder.lock())?;
    let child = &state.sessions[state.index_of(output.session.parse().ok()?)?];
    let whole = &child.ended.as_ref().filter(|_| child.parent.is_some_and(|(index, _)| index == parent.index))?.result;
    // The cut is moved to the start of a character, and so may be up to three bytes short of its cap.
    let is_cut = (output.result.len()..output.result.len() + 4).any(|cap| text::cut(whole, cap) == output.result);
    is_cut.then(|| whole.clone())
}

fn results(messages: &[Message], positions: Range<usize>) -> impl Iterator<Item = (usize, &ToolResult)> {
    positions.filter_map(|at| if let Message::Tool(result) = &messages[at] { Some((at, result)) } else { None })
}
