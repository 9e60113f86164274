//! A reply as it arrives, whatever its format, and the judgement of whether it is whole.

use depute_messages::TokenUsage;
use depute_messages::chat::{Finish, Reply, ToolCall};
use depute_messages::model::Progress;
use serde_json::Value;

use super::Prompt;
use super::layout::{Layout, Slot};
use crate::provider::failure::Failure;

pub(in crate::provider) struct Draft<'a> {
    progress: Progress<'a>,
    text: String,
    pub(super) calls: Vec<ToolCall>,
    pub(super) layout: Layout,
    /// The bill, if one came with or after the last output.
    usage: Option<TokenUsage>,
    /// Whether the bill is one of a series of running totals, and so no sign that the reply is over.
    is_running_total: bool,
    pub(super) finish: Option<Finish>,
    /// The model's words, if it declined to answer.
    pub(super) refusal: String,
    /// The reason with which the server gave up on the reply.
    pub(super) abandoned: Option<String>,
    /// Whether anything that is billed has arrived.
    pub(in crate::provider) had_output: bool,
    /// Whether the stream reached its end marker.
    pub(in crate::provider) closed: bool,
}

impl<'a> Draft<'a> {
    pub(in crate::provider) fn new(progress: Progress<'a>) -> Self {
        Self {
            progress,
            text: String::new(),
            calls: Vec::new(),
            layout: Layout::default(),
            usage: None,
            is_running_total: false,
            finish: None,
            refusal: String::new(),
            abandoned: None,
            had_output: false,
            closed: false,
        }
    }

    /// Starts a text that is not to be joined to the one before it.
    pub(super) fn open_text(&mut self, marks: Value) {
        self.layout.slots.push(Slot::Text(0, marks));
    }

    pub(super) fn say(&mut self, more: &str) {
        if more.is_empty() {
            return;
        }
        match self.layout.slots.last_mut() {
            Some(Slot::Text(bytes, _)) => *bytes += more.len(),
            _ => self.layout.slots.push(Slot::Text(more.len(), Value::Null)),
        }
        self.grow(more.len());
        self.text.push_str(more);
        self.progress.text(more);
    }

    /// Notes output that is billed, but is not text.
    pub(super) fn hear(&mut self, bytes: usize) {
        self.grow(bytes);
        self.progress.other(bytes);
    }

    /// More output makes an earlier bill stale.
    fn grow(&mut self, bytes: usize) {
        self.had_output = true;
        if bytes > 0 && self.usage.take().is_some() {
            self.is_running_total = true;
        }
    }

    /// Takes the bill of a frame, once the frame's output has been added.
    pub(super) fn bill(&mut self, usage: Option<TokenUsage>) {
        // One that follows another with no output between them closes the series.
        if usage.is_some_and(|usage| self.usage.replace(usage).is_some()) {
            self.is_running_total = false;
        }
    }

    /// Adds a call, and returns its position among the calls.
    pub(super) fn call(&mut self, call: ToolCall, marks: Value) -> usize {
        self.layout.slots.push(Slot::Call(marks));
        self.calls.push(call);
        self.calls.len() - 1
    }

    pub(super) fn keep(&mut self, reasoning: Value) {
        self.layout.slots.push(Slot::Reasoning(reasoning));
    }

    /// The reply, given how the stream `ended`.
    pub(in crate::provider) fn conclude(
        mut self,
        prompt: &Prompt<'_>,
        ended: Result<(), Failure>,
    ) -> Result<Reply, Failure> {
        if let Some(reason) = self.abandoned {
            return Err(Failure::Cut(format!("its finish reason is `{reason}`")));
        }
        let finish = match (ended, self.finish) {
            // After a finish reason the reply is whole and paid for. At worst its usage is lost.
            (Ok(()) | Err(Failure::Cut(_)), Some(finish)) => finish,
            (Err(failure), _) => return Err(failure),
            (Ok(()), None) if self.usage.is_some_and(|usage| usage.output >= prompt.output_limit()) => Finish::Length,
            (Ok(()), None) if self.usage.is_some() && !self.is_running_total => Finish::Complete,
            // A gateway may add the end marker to a stream that broke behind it, but it will have no final bill.
            (Ok(()), None) => return Err(Failure::Cut("it ended with no finish reason".to_owned())),
        };
        let finish = if self.refusal.is_empty() { finish } else { Finish::Refused(self.refusal) };
        self.calls.iter_mut().for_each(|call| prompt.restore_name(&mut call.name));
        let mut reply = Reply::text(self.text).and_calls(self.calls).finish(finish);
        reply.usage = self.usage;
        Ok(match self.layout.stored() {
            Some(layout) => reply.replay(prompt.name, layout),
            None => reply,
        })
    }
}
