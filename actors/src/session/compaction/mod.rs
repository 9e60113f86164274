//! Keeps a session's requests within its working size and its window, in the cheapest way that is enough.
//!
//! Each edit voids the provider's cache from there on, so one is made only when the limit is reached, and then frees
//! most of the room. The room is what the limit leaves beside the preamble, the task and what a summary keeps
//! word for word.

mod gauge;
mod results;
mod room;
mod summary;

use std::collections::BTreeSet;

use depute_messages::chat::{Message, ToolResult};
use depute_messages::model::{ModelSettings, NamedModel, Preamble, Purpose};
use depute_messages::{Blob, CallKey, CompactionKind, LongWork, ResultHandle, Tokens};

pub(super) use self::gauge::{Gauge, Refused};
use self::results::Shortened;
use self::room::Room;
use self::summary::Verbatim;
pub use self::summary::earlier_messages;
use super::side::Question;
use super::{RequestTemplate, SessionSetup, fit};
use crate::budget::Want;
use crate::node::{NodeContext, SessionNode};
use crate::state::{Edit, Ending, Entry, View, bytes_of, shorten};

/// A short budget lowers the working size no further than this, since below it summaries cost more than they save.
const LEAST_WHEN_SHORT: u64 = 8000;

/// The working size of a session, before its budget is looked at.
fn usual_size(node: &impl SessionNode, template: &RequestTemplate, model: &NamedModel) -> u64 {
    let stated = template.preamble.settings.context_window.or(model.context_window).map(Tokens::get);
    let named = node.context().read(|session| session.progress().log.view().size.window);
    gauge::working_size(node.long_work(), stated.into_iter().chain(named).min()).max(LongWork::LEAST_SIZE)
}

/// How many bytes of a text a session reads in one call: about an eighth of its working size.
pub fn page_bytes(node: &impl SessionNode, template: &RequestTemplate, model: &NamedModel) -> usize {
    room::page(usual_size(node, template, model))
}

/// Sets aside the `result` of the call `key` if it is above about a twelfth of the working size. Of a child's `Output`,
/// it sets aside a `Result` that is above `result_bytes`, and leaves that much.
pub fn set_aside(
    node: &impl SessionNode,
    (template, model): (&RequestTemplate, &NamedModel),
    key: CallKey,
    result: &mut ToolResult,
    result_bytes: usize,
) {
    let start = match result.is_delegation {
        true => (result.content.len() > result_bytes).then_some(result_bytes),
        false => room::start_of_result(result.content.len(), usual_size(node, template, model)),
    };
    let Some(start) = start else { return };
    let mut shortened = Shortened::new(node.context());
    shortened.add(0, result, start);
    let Shortened { mut contents, blobs, freed, .. } = shortened;
    if let Some((_, content)) = contents.pop() {
        let whole = blobs.first().filter(|_| !result.is_delegation).map(|blob| blob.handle);
        node.context().compacted(CompactionKind::SetAside, blobs, freed);
        node.context().record_step(Entry::SetAside { key, whole, freed });
        result.content = content;
    }
}

/// Leaves the start and the end of a long `result` of the call `key`, and a handle for all of it.
pub fn keep_ends(session: &NodeContext, key: CallKey, result: &mut ToolResult) {
    const START: usize = 2 << 10;
    /// A build or a test says how it went at its end.
    const END: usize = 5 << 10;
    let text = &result.content;
    if text.len() <= START + END + 1024 {
        return;
    }
    let (start, end) = (text.floor_char_boundary(START), text.ceil_char_boundary(text.len() - END));
    let blob = Blob::new(text.as_str());
    let (marker, whole) = (shorten::marker(&blob), Some(blob.handle));
    let content = format!("{}\n[… {} bytes left out …]\n{}\n{marker}", &text[..start], end - start, &text[end..]);
    let freed = (text.len() - content.len()) as u64;
    session.compacted(CompactionKind::SetAside, vec![blob], freed);
    session.record_step(Entry::SetAside { key, whole, freed });
    result.content = content;
}

/// Whether to look at the transcript before a request is sent. A hook may shorten the request itself, so a session
/// that has hooks is rescued only once its request has been refused.
pub(super) fn may_be_due<N: SessionNode>(session: &SessionSetup<N>) -> bool {
    session.node.long_work().compaction.unwrap_or_else(|| {
        session.node.context().run.services.hooks.is_empty() && {
            let gauge = Gauge::of(session);
            gauge.window.is_some_and(|window| gauge.likely() > window)
        }
    })
}

/// The entry of one compaction ahead of the request of `turn`, if that is too large or has been `refused`.
pub(super) async fn attempt<N: SessionNode>(
    session: &SessionSetup<N>,
    turn: u32,
    refused: Option<Refused>,
) -> Option<Entry> {
    let (context, long_work, gauge) = (session.node.context(), session.node.long_work(), Gauge::of(session));
    if long_work.compaction == Some(false) {
        return None;
    }
    let (bytes, named) = (gauge.size.bytes, refused.and_then(|refused| refused.window));
    let window = gauge.window.into_iter().chain(named).min();
    let mut most = window.map_or(u64::MAX, |window| gauge.capacity(window));
    most = most.min(refused.map_or(u64::MAX, |_| bytes / 8 * 7));
    let task = context.read(|it| it.progress().log.opening().last().map_or(0, Message::size));
    let mut wanted = most;
    if long_work.compacts() {
        let size = gauge::working_size(long_work, window).min(affordable_size(session, turn).await);
        // A long prompt or task cannot be compacted, and must not leave the rest no room.
        wanted = wanted.min(gauge.capacity(size).max(task + gauge.bytes(size / 2)));
    }
    if bytes <= wanted {
        return None;
    }
    let (view, writes) =
        (context.read(|it| it.progress().log.view().clone()), context.run.recorder.lock().write_lines(context.index));
    let left = wanted.checked_sub(task)?;
    let verbatim = Verbatim::of(&view, writes, left);
    let room = Room { bytes: left.saturating_sub(verbatim.bytes), is_full: bytes > most };
    Compactor { session, view, verbatim, turn, room, most, named }.run().await
}

/// The working size that the budget pays for, if the session takes as many turns again as it has had.
async fn affordable_size<N: SessionNode>(session: &SessionSetup<N>, turn: u32) -> u64 {
    let context = session.node.context();
    let mut left = context.run.budget.room(context.member.payer).await;
    // What a crash cost does not count here, so that a resumed session is compacted where it would have been.
    let lost = context.read(|it| it.progress().lost);
    (left.tokens, left.micros) =
        (left.tokens.saturating_add(lost.tokens.get()), left.micros.saturating_add(lost.cost.micros()));
    let rate = Want { input: 1_000_000, output: 0, min_output: 0, price: session.model.model.price(Tokens::default()) };
    let tokens =
        left.tokens.min(left.micros.saturating_mul(1_000_000).checked_div(rate.amount(0).micros).unwrap_or(u64::MAX));
    let turns = session.max_turns.saturating_sub(turn).clamp(1, turn.saturating_add(8));
    // Requests are about two thirds of the working size on average.
    (tokens / u64::from(turns)).saturating_mul(3).div_euclid(2).max(LEAST_WHEN_SHORT)
}

/// One compaction of a transcript that is too long. All sizes are bytes.
struct Compactor<'a, N> {
    session: &'a SessionSetup<N>,
    view: View,
    verbatim: Verbatim,
    turn: u32,
    room: Room,
    /// What the window takes of a whole transcript.
    most: u64,
    /// The window that the server has just named.
    named: Option<u64>,
}

impl<N: SessionNode> Compactor<'_, N> {
    async fn run(&self) -> Option<Entry> {
        let (messages, room) = (self.view.messages.as_slice(), self.room);
        let context = self.session.node.context();
        let newest = messages.len() - fit::turns(messages).next_back()?.len();
        let newest_bytes = if newest == self.view.task { 0 } else { bytes_of(&messages[newest..]) };
        if let excess @ 1.. = room.excess(newest_bytes)
            && let Some(entry) =
                self.edit(Edit::SetAside, Shortened::new(context).by(messages, newest..messages.len(), excess))
        {
            return Some(entry);
        }

        let first_kept = room.first_kept(&self.view, newest, newest_bytes);
        let cleared = Shortened::new(context).cleared(messages, 0..first_kept);
        let replaced = if room.summarises_newest(newest_bytes) { messages.len() } else { first_kept };
        let old = self.old_bytes(replaced).saturating_sub(cleared.freed);
        if room.needs_summary(old, cleared.freed) && room.may_summarise(self.view.size, cleared.freed) {
            match self.summarise(replaced, &cleared).await {
                None => context.record_step(Entry::SummaryFailed),
                entry => return entry,
            }
        }
        room.is_worth_clearing(cleared.freed).then(|| self.edit(Edit::Cleared, cleared))?
    }

    /// The bytes of the first `count` messages, without the task and what is kept word for word.
    fn old_bytes(&self, count: usize) -> u64 {
        let old = &self.view.messages[..count];
        bytes_of(old).saturating_sub(old.get(self.view.task).map_or(0, Message::size) + self.verbatim.bytes)
    }

    fn edit(&self, edit: fn(Vec<(usize, String)>) -> Edit, shortened: Shortened<'_>) -> Option<Entry> {
        (shortened.freed > 0).then(|| self.entry(edit(shortened.contents), shortened.blobs, shortened.freed))
    }

    fn entry(&self, edit: Edit, blobs: Vec<Blob>, freed: u64) -> Entry {
        self.session.node.context().compacted(edit.how(), blobs, freed);
        Entry::Compacted { turn: self.turn, edit, freed, window: self.named }
    }

    /// Replaces the first messages by a summary, or ends the session if that frees too little. `None` if no model gave one.
    async fn summarise(&self, replaced: usize, cleared: &Shortened<'_>) -> Option<Entry> {
        let text = self.ask_for_summary(replaced, cleared).await?;
        // The request may have shown handles in place of results, and the summary may name them.
        let named = BTreeSet::from_iter(ResultHandle::all_in(&text));
        self.session.node.context().keep_all(cleared.blobs.iter().filter(|it| named.contains(&it.handle)).cloned());
        let (summary, blob) = summary::start(&self.view, replaced, &text, &self.verbatim);
        let freed = bytes_of(&self.view.messages[..replaced]).saturating_sub(bytes_of(&summary.by));
        let left = self.old_bytes(self.view.messages.len()).saturating_sub(freed);
        if self.room.freed_too_little(freed, self.old_bytes(replaced), left) {
            return Some(Entry::Closed(
                Ending::partial("the context is full, and a summary freed too little of it"),
                text,
            ));
        }
        Some(self.entry(Edit::Summarised(summary), vec![blob], freed))
    }

    /// Asks the model that has the role for it, and else the session's own.
    async fn ask_for_summary(&self, replaced: usize, cleared: &Shortened<'_>) -> Option<String> {
        let (SessionSetup { node, template, model, summariser, .. }, pinned) = (self.session, fit::pinned(&self.view));
        // As they were last sent if they fit, since the provider has those in its cache.
        let (mut messages, allowed) = (self.view.messages[..replaced].to_vec(), self.most / 8 * 7);
        if bytes_of(&messages) > allowed {
            for (position, content) in &cleared.contents {
                if let Message::Tool(result) = &mut messages[*position] {
                    result.content.clone_from(content);
                }
            }
        }
        let words = summary::question(self.room.summary_bytes());
        if bytes_of(&messages) > allowed {
            messages.push(Message::user(&words));
            messages = fit::within(&messages, &pinned, allowed.max(fit::LEAST_BYTES));
            messages.pop();
        }
        let question = Question { purpose: Purpose::Summary, turn: self.turn, messages, pinned: &pinned, bound: None };
        if let Some(summariser) = summariser {
            // The posture's settings are for its own model.
            let own = Preamble::clone(&template.preamble);
            let mut plain =
                template.with_preamble(Preamble { temperature: None, settings: ModelSettings::default(), ..own });
            (plain.max_output_tokens, plain.is_optional) = (None, true);
            if let Some(summary) = question.clone().ask(&**node, &plain, summariser, &words).await {
                return Some(summary);
            }
        }
        question.ask(&**node, template, model, &words).await
    }
}
