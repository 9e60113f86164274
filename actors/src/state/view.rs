//! A session's transcript as its model is sent it, which compaction edits. No I/O and no clock.

use std::sync::Arc;

use depute_messages::chat::Message;

use super::entry::{Edit, Summary};
use super::shorten;

/// The cheap upper bound of a request's input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct InputBound {
    /// The provider's last count for this session, which covers the preamble.
    pub counted: Option<u64>,
    /// The bound of the messages since then.
    pub since: u64,
}

/// What is known of a transcript's likely size. Unlike the bound, it outlasts a resume, so that a resumed session is
/// compacted at the same turn as it would have been.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    /// Its bytes, with the framing of each message.
    pub bytes: u64,
    /// The tokens of the last request that the provider counted, and the bytes that the transcript had then.
    pub measured: Option<(u64, u64)>,
    /// The context window that a server has named in a refusal.
    pub window: Option<u64>,
    /// How many summaries in a row could not be had.
    pub failed_summaries: u32,
    /// Its bytes when the last of them was asked for.
    pub failed_at: u64,
}

/// The messages that a model is sent.
#[derive(Clone, Debug, Default)]
pub struct View {
    /// Requests share these, and are dropped before the next entry, so appending copies nothing.
    pub messages: Arc<Vec<Message>>,
    /// The bound of their tokens.
    pub bound: InputBound,
    /// Their likely size.
    pub size: Size,
    /// The position of the session's task.
    pub task: usize,
    /// The position of the latest summary.
    pub summary: Option<usize>,
    /// The messages that the session has been sent since its task, which a summary keeps.
    pub told: Vec<Message>,
    /// Whether compaction has changed any.
    pub is_compacted: bool,
    /// How many of them the count in the `bound` covers, if it has one.
    pub counted_messages: usize,
    /// Whether any has the marker of an attachment.
    pub has_attachments: bool,
    record: Record,
}

/// The transcript with each message as it first was. A running run leaves that to its journal.
#[derive(Clone, Debug, Default)]
enum Record {
    #[default]
    NotKept,
    /// It is to be kept, and is the same as the view so far.
    Same,
    Apart(Vec<Message>),
}

/// The bytes of `messages`, with their framing and a usual size for each attachment.
pub(crate) fn bytes_of(messages: &[Message]) -> u64 {
    messages.iter().map(Message::size).sum()
}

/// The bound of the tokens of `messages`, without their attachments.
pub(crate) fn bound_of(messages: &[Message]) -> u64 {
    messages.iter().map(Message::token_bound).sum()
}

impl View {
    pub(super) fn new(opening: Vec<Message>) -> Self {
        let mut view = Self { task: opening.len().saturating_sub(1), messages: Arc::new(opening), ..Self::default() };
        view.recount();
        view
    }

    pub(super) fn keep_record(&mut self) {
        self.record = Record::Same;
    }

    /// Forgets the provider's count, which was of other messages or by another model.
    pub(super) fn recount(&mut self) {
        self.size.bytes = bytes_of(&self.messages);
        self.bound = InputBound { counted: None, since: bound_of(&self.messages) };
        self.has_attachments = self.size.bytes > self.bound.since;
    }

    /// Notes that the provider counted so many `tokens` for the messages as they are.
    pub(super) fn counted(&mut self, tokens: u64) {
        self.bound = InputBound { counted: Some(tokens), since: 0 };
        (self.size.measured, self.counted_messages) = (Some((tokens, self.size.bytes)), self.messages.len());
    }

    pub(super) fn push(&mut self, message: Message) {
        let (bound, bytes) = (message.token_bound(), message.size());
        (self.bound.since, self.size.bytes) = (self.bound.since + bound, self.size.bytes + bytes);
        self.has_attachments |= bytes > bound;
        if let Record::Apart(record) = &mut self.record {
            record.push(message.clone());
        }
        Arc::make_mut(&mut self.messages).push(message);
    }

    fn messages_mut(&mut self) -> &mut Vec<Message> {
        if let Record::Same = self.record {
            self.record = Record::Apart(self.messages.to_vec());
        }
        Arc::make_mut(&mut self.messages)
    }

    /// Cuts the results of the last turn's children to `cap` bytes.
    pub(super) fn cut_results(&mut self, cap: usize) {
        shorten::cut_results(self.messages_mut(), cap);
        self.size.bytes = bytes_of(&self.messages);
    }

    /// Whether `edit` is of these messages. One from a damaged journal may not be.
    pub(super) fn takes(&self, edit: &Edit) -> bool {
        match edit {
            Edit::SetAside(results) | Edit::Cleared(results) => {
                results.iter().all(|&(position, _)| matches!(self.messages.get(position), Some(Message::Tool(_))))
            }
            &Edit::Summarised(Summary { replaced, ref by, task, summary }) => {
                replaced <= self.messages.len()
                    && summary < by.len()
                    && task < by.len() + self.messages.len() - replaced
            }
        }
    }

    pub(super) fn compact(&mut self, edit: Edit) {
        let messages = self.messages_mut();
        match edit {
            Edit::SetAside(results) | Edit::Cleared(results) => {
                for (position, content) in results {
                    if let Message::Tool(result) = &mut messages[position] {
                        result.content = content;
                    }
                }
            }
            Edit::Summarised(Summary { replaced, by, task, summary }) => {
                messages.splice(..replaced, by);
                (self.task, self.summary, self.size.failed_summaries) = (task, Some(summary), 0);
            }
        }
        self.is_compacted = true;
        self.recount();
    }

    /// The messages, and if the record is kept and wanted `whole`, each as it first was.
    pub(super) fn into_messages(self, whole: bool) -> Vec<Message> {
        match self.record {
            Record::Apart(record) if whole => record,
            _ => Arc::unwrap_or_clone(self.messages),
        }
    }
}
