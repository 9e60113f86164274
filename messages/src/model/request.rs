//! What a model is asked.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::ModelSettings;
use crate::chat::Message;
use crate::tool::ToolSpec;
use crate::{Attachment, Name, ResultHandle, SessionId, Tokens};

/// What every request of a session starts with. Siblings share one.
#[derive(Clone, Debug, Default)]
pub struct Preamble {
    /// The name of the posture.
    pub posture: Name,
    /// The system prompt.
    pub system: Name,
    /// The tools on offer.
    pub tools: Vec<Arc<ToolSpec>>,
    /// The sampling temperature.
    pub temperature: Option<f64>,
    /// What else the posture asks of the model.
    pub settings: ModelSettings,
    /// The posture's examples, as earlier turns.
    pub examples: Vec<Message>,
    /// The schema of the answer.
    pub output_schema: Option<Arc<Value>>,
}

impl Preamble {
    /// An upper bound of its tokens: one a byte, and the instructions that a provider adds.
    pub fn token_bound(&self) -> u64 {
        const FRAMING: usize = 64;
        const TOOL_INSTRUCTIONS: usize = 600;
        let tool = |tool: &Arc<ToolSpec>| {
            FRAMING + tool.name.len() + tool.description.len() + tool.parameters.to_string().len()
        };
        let tools = self.tools.iter().map(tool).reduce(|a, b| a + b).map_or(0, |bytes| bytes + TOOL_INSTRUCTIONS);
        let schema = self.output_schema.as_ref().map_or(0, |schema| TOOL_INSTRUCTIONS + schema.to_string().len());
        (FRAMING + self.system.len() + tools + schema + self.settings.extra_bytes()) as u64
            + self.examples.iter().map(Message::token_bound).sum::<u64>()
    }
}

/// What a request asks of the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Purpose {
    /// The next turn of the task.
    Turn,
    /// A summary, to stand for the messages of the request. No tool is on offer.
    Summary,
    /// What it found and what is left to do, since the session has reached a limit. No tool is on offer.
    ClosingAnswer,
}

/// One request to a model. Its transcript and tools are shared, so it is cheap to clone.
#[derive(Clone, Debug)]
pub struct Request {
    #[doc(hidden)]
    pub preamble: Arc<Preamble>,
    #[doc(hidden)]
    pub transcript: Arc<Vec<Message>>,
    #[doc(hidden)]
    pub output_limit: u64,
    #[doc(hidden)]
    pub purpose: Purpose,
    /// The attachments that the model is shown.
    #[doc(hidden)]
    pub shown: Option<Arc<BTreeMap<ResultHandle, Attachment>>>,
    session: SessionId,
    turn: u32,
    rewritten: bool,
}

impl Request {
    #[doc(hidden)]
    pub fn new(preamble: Arc<Preamble>, transcript: Arc<Vec<Message>>, session: SessionId, turn: u32) -> Self {
        Self {
            preamble,
            transcript,
            output_limit: 0,
            purpose: Purpose::Turn,
            shown: None,
            session,
            turn,
            rewritten: false,
        }
    }

    /// The session that asks.
    pub fn session(&self) -> SessionId {
        self.session
    }

    /// The name of the session's posture.
    pub fn posture(&self) -> &str {
        &self.preamble.posture
    }

    /// How many turns the model has had in this session.
    pub fn turn(&self) -> u32 {
        self.turn
    }

    /// What it asks for.
    pub fn purpose(&self) -> Purpose {
        self.purpose
    }

    /// The system prompt, which may be empty.
    pub fn system(&self) -> &str {
        &self.preamble.system
    }

    /// The posture's examples: made-up exchanges, to be sent as they are before [`messages`](Self::messages).
    pub fn examples(&self) -> &[Message] {
        &self.preamble.examples
    }

    /// The JSON Schema that a final answer must match. The system prompt states it, and the answer is
    /// checked against it, so a model need only use it where its provider can enforce it.
    pub fn output_schema(&self) -> Option<&Value> {
        self.preamble.output_schema.as_deref()
    }

    /// The transcript.
    pub fn messages(&self) -> &[Message] {
        &self.transcript
    }

    /// The attachments to send with one of its messages, after that message's text. A hook sees none yet.
    pub fn attachments_of<'a>(&'a self, message: &'a Message) -> impl Iterator<Item = &'a Attachment> {
        let is_example = self.examples().as_ptr_range().contains(&std::ptr::from_ref(message));
        self.shown
            .iter()
            .filter(move |_| !is_example)
            .flat_map(|shown| message.attachment_handles().filter_map(|handle| shown.get(&handle)))
    }

    /// The attachments of all its messages, in order. One that is in two messages is sent twice.
    pub fn attachments(&self) -> impl Iterator<Item = &Attachment> {
        self.messages().iter().flat_map(|message| self.attachments_of(message))
    }

    /// The first user message: the task, after its context if it has one.
    pub fn task(&self) -> &str {
        match self.transcript.first() {
            Some(Message::User(task)) => task,
            _ => "",
        }
    }

    /// The results of the last turn's calls, in call order.
    pub fn results(&self) -> impl Iterator<Item = &str> {
        let start = self.transcript.iter().rposition(|message| !matches!(message, Message::Tool(_)));
        self.transcript[start.unwrap_or(0)..].iter().filter_map(|message| match message {
            Message::Tool(result) => Some(result.content.as_str()),
            _ => None,
        })
    }

    /// The tools on offer.
    pub fn tools(&self) -> impl ExactSizeIterator<Item = &ToolSpec> {
        self.declared_tools().take(if self.purpose == Purpose::Turn { usize::MAX } else { 0 })
    }

    /// The session's tools, even if none is on offer. An API that can forbid calls is sent these, to keep its cache.
    #[doc(hidden)]
    pub fn declared_tools(&self) -> impl ExactSizeIterator<Item = &ToolSpec> {
        self.preamble.tools.iter().map(Arc::as_ref)
    }

    /// The most output that may be billed, reasoning included.
    pub fn max_output_tokens(&self) -> Tokens {
        self.output_limit.into()
    }

    /// The sampling temperature, if the posture sets one.
    pub fn temperature(&self) -> Option<f64> {
        self.preamble.temperature
    }

    /// What else the posture asks of the model. A model that applies these says so through
    /// [`caveats`](super::Model::caveats).
    pub fn settings(&self) -> &ModelSettings {
        &self.preamble.settings
    }

    /// Replaces the system prompt, for this request only.
    pub fn set_system(&mut self, system: impl AsRef<str>) {
        self.rewritten = true;
        Arc::make_mut(&mut self.preamble).system = system.as_ref().into();
    }

    /// The transcript, to rewrite for this request only. Each call must keep its result next to it.
    pub fn messages_mut(&mut self) -> &mut Vec<Message> {
        self.rewritten = true;
        Arc::make_mut(&mut self.transcript)
    }

    #[doc(hidden)]
    pub fn is_rewritten(&self) -> bool {
        self.rewritten
    }
}
