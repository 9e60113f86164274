//! A reply as it arrives, whatever its format, and the judgement of whether it is whole.

use depute_messages::chat::{Finish, Reply, ToolCall};
use depute_messages::model::Progress;
use depute_messages::{Cost, TokenUsage};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::Prompt;
use super::layout::{Layout, Slot};
use super::think::Think;
use crate::provider::failure::Failure;

/// The longest token of common vocabularies, which is a run of spaces.
const BYTES_A_TOKEN: usize = 128;
/// Text and reasoning may pass what the output limit could hold by this much, since some providers bill reasoning outside it.
const SPARE_TEXT: usize = 256 << 10;
/// The same for all of a reply. It leaves room for a turn of 100,000 calls.
const SPARE_OUTPUT: usize = 16 << 20;
/// What each part counts for besides its content, so that empty parts cannot fill the memory.
const PART_BYTES: usize = 64;

pub(in crate::provider) struct Draft<'a> {
    progress: Progress<'a>,
    text: String,
    think: Think,
    /// The bytes of output so far, and an allowance for each part.
    size: usize,
    /// The bytes of readable reasoning that came apart from the text.
    reasoning: usize,
    pub(super) calls: Vec<ToolCall>,
    pub(super) layout: Layout,
    /// The bill, if one came with or after the last output.
    usage: Option<TokenUsage>,
    /// Whether the bill is one of a series of running totals, and so no sign that the reply is over.
    is_running_total: bool,
    /// The cost that the provider stated with or after the last output.
    cost: Option<Cost>,
    finish: Option<Finish>,
    /// The model's words, if it declined to answer.
    pub(super) refusal: String,
    /// The reason with which the server gave up on the reply.
    pub(super) abandoned: Option<String>,
    /// Whether anything that is billed has arrived.
    pub(in crate::provider) had_output: bool,
    /// Whether the stream reached its end marker.
    pub(in crate::provider) closed: bool,
    /// Whether the reply came as one body in place of a stream, and so needs no finish reason.
    pub(in crate::provider) came_whole: bool,
}

impl<'a> Draft<'a> {
    pub(in crate::provider) fn new(progress: Progress<'a>) -> Self {
        Self {
            progress,
            text: String::new(),
            think: Think::default(),
            size: 0,
            reasoning: 0,
            cost: None,
            calls: Vec::new(),
            layout: Layout::default(),
            usage: None,
            is_running_total: false,
            finish: None,
            refusal: String::new(),
            abandoned: None,
            had_output: false,
            closed: false,
            came_whole: false,
        }
    }

    /// Starts a text that is not to be joined to the one before it.
    pub(super) fn open_text(&mut self, marks: Value) {
        self.add_part();
        self.layout.slots.push(Slot::Text(0, marks));
    }

    pub(super) fn say(&mut self, more: &str) {
        if more.is_empty() {
            return;
        }
        let thought = self.think.block.len();
        let answer = self.think.push(more);
        self.hear(self.think.block.len().saturating_sub(thought));
        self.grow(answer.len());
        self.answer(&answer);
    }

    fn answer(&mut self, more: &str) {
        if more.is_empty() {
            return;
        }
        match self.layout.slots.last_mut() {
            Some(Slot::Text(bytes, _)) => *bytes += more.len(),
            _ => self.layout.slots.push(Slot::Text(more.len(), Value::Null)),
        }
        self.text.push_str(more);
        self.progress.text(more);
    }

    /// Notes output that is billed, but is not text.
    pub(super) fn hear(&mut self, bytes: usize) {
        self.grow(bytes);
        self.progress.other(bytes);
    }

    /// Notes readable reasoning, which has the same bound as text.
    pub(super) fn reason(&mut self, bytes: usize) {
        self.reasoning += bytes;
        self.hear(bytes);
    }

    /// Counts bytes that are kept but not billed, such as a signature, toward the size of the reply.
    pub(super) fn add_bytes(&mut self, bytes: usize) {
        self.size += bytes;
    }

    /// More output makes an earlier bill stale.
    fn grow(&mut self, bytes: usize) {
        self.had_output = true;
        self.size += bytes;
        if bytes > 0 {
            self.cost = None;
            self.is_running_total |= self.usage.take().is_some();
        }
    }

    /// Counts one more part toward the size of the reply.
    pub(super) fn add_part(&mut self) {
        self.size += PART_BYTES;
    }

    /// Whether it is far larger than a reply of `limit` tokens could be.
    pub(in crate::provider) fn is_past(&self, limit: u64) -> bool {
        let most = usize::try_from(limit).unwrap_or(usize::MAX).saturating_mul(BYTES_A_TOKEN);
        (self.text.len() + self.think.block.len() + self.reasoning).saturating_sub(SPARE_TEXT) > most
            || self.size.saturating_sub(SPARE_OUTPUT) > most
    }

    /// Notes why the reply stopped. A later reason cannot make a reply complete that was not.
    pub(in crate::provider) fn stop(&mut self, finish: Finish) {
        if finish != Finish::Complete || self.finish.is_none() {
            self.finish = Some(finish);
        }
    }

    /// Takes the cost that a frame states, once the frame's output has been added.
    pub(super) fn charge(&mut self, cost: Option<Cost>) {
        self.cost = cost.or(self.cost);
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
        self.add_part();
        self.layout.slots.push(Slot::Call(marks));
        self.calls.push(call);
        self.calls.len() - 1
    }

    pub(super) fn keep(&mut self, reasoning: Value) {
        self.add_part();
        self.add_bytes(reasoning.to_string().len());
        self.layout.slots.push(Slot::Reasoning(reasoning));
    }

    /// The reply, given how the stream `ended`.
    pub(in crate::provider) fn conclude(
        mut self,
        prompt: &Prompt<'_>,
        ended: Result<(), Failure>,
    ) -> Result<Reply, Failure> {
        let held_back = self.think.end();
        self.answer(&held_back);
        let finish = match self.judge(prompt, ended) {
            Ok(finish) => finish,
            Err(failure) => return self.failed(prompt, failure),
        };
        self.layout.think = self.think.block;
        let finish = if self.refusal.is_empty() { finish } else { Finish::Refused(self.refusal) };
        for call in &mut self.calls {
            prompt.restore_name(&mut call.name);
            drop_placeholders(&mut call.arguments);
        }
        let mut reply = Reply::text(self.text).and_calls(self.calls).finish(finish);
        (reply.usage, reply.cost) = (self.usage, self.cost);
        Ok(match self.layout.stored() {
            Some(layout) => reply.replay(prompt.name, layout),
            None => reply,
        })
    }

    /// Why the reply stopped, if it is whole.
    fn judge(&mut self, prompt: &Prompt<'_>, ended: Result<(), Failure>) -> Result<Finish, Failure> {
        if let Some(why) = ended.as_ref().err().and_then(Failure::bad_call) {
            return Ok(Finish::BadCall(why));
        }
        if let Some(reason) = &self.abandoned {
            return Err(Failure::Cut(format!("its finish reason is `{reason}`")));
        }
        match (ended, self.finish.take()) {
            // After a finish reason the reply is whole and paid for. At worst its usage is lost.
            (Ok(()) | Err(Failure::Cut(_)), Some(finish)) => Ok(finish),
            (Err(failure), _) => Err(failure),
            (Ok(()), None) if self.usage.is_some_and(|usage| usage.output >= prompt.output_limit()) => {
                Ok(Finish::Length)
            }
            (Ok(()), None) if self.came_whole || (self.usage.is_some() && !self.is_running_total) => {
                Ok(Finish::Complete)
            }
            // A gateway may add the end marker to a stream that broke behind it, but it will have no final bill.
            (Ok(()), None) => Err(Failure::Cut("it ended with no finish reason".to_owned())),
        }
    }

    /// An error cannot carry a bill, so a failure whose cost was stated becomes a refused reply with no calls.
    fn failed(self, prompt: &Prompt<'_>, failure: Failure) -> Result<Reply, Failure> {
        let is_billed = self.cost.is_some_and(|cost| match failure {
            // A refusal that cost nothing may be retried or amended.
            Failure::Status { .. } | Failure::NoStream(_) => cost.micros() > 0,
            // The server may have gone on after the cut.
            Failure::Cut(_) => self.abandoned.is_some() || !self.is_running_total,
            _ => true,
        });
        if !is_billed {
            if self.abandoned.is_some() || matches!(failure, Failure::Reported(_)) {
                self.progress.given_up();
            }
            return Err(failure);
        }
        let why = failure.explain(prompt.endpoint, prompt.model).to_string();
        let mut reply = Reply::text(self.text).finish(Finish::Refused(why));
        (reply.usage, reply.cost) = (self.usage, self.cost);
        Ok(reply)
    }
}

/// Some servers stream `{}`, with or without white space, before or after a call's real arguments.
fn drop_placeholders(arguments: &mut String) {
    let trimmed = arguments.trim();
    let is_object = |text: &&str| text.starts_with('{') && serde_json::from_str::<IgnoredAny>(text).is_ok();
    let mut rest = trimmed;
    while let Some(after) = rest.strip_prefix('{').and_then(|it| it.trim_start().strip_prefix('}')) {
        rest = after.trim_start();
    }
    let mut inner = rest;
    while let Some(before) = inner.strip_suffix('}').and_then(|it| it.trim_end().strip_suffix('{')) {
        inner = before.trim_end();
    }
    if inner.len() == trimmed.len() {
        return;
    }
    let real = [rest, inner].into_iter().find(is_object);
    if let Some(real) = real.or(rest.is_empty().then_some("{}")) {
        *arguments = real.to_owned();
    }
}
