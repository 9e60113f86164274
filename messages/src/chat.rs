//! A transcript, and a model's reply to it.

use std::collections::HashSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Cost, Name, ResultHandle, TokenUsage, attachment};

/// A bound of the tokens that a provider puts around a message or a call.
const FRAMING: usize = 24;
/// The bytes of text that cost about as many tokens as an image does. It is for guesses, and never for a bound.
pub const ATTACHMENT_SIZE: u64 = 6000;

/// One message of a transcript.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Message {
    /// The task, or a later word from whoever set it.
    User(String),
    /// An earlier turn of the model.
    Assistant(Turn),
    /// The result of one call of the turn before it.
    Tool(ToolResult),
}

/// A [`Message`] as an encoder matches on it. It has no room to grow, so no encoder compiles that would drop a new kind.
#[expect(missing_docs, reason = "each is that of `Message`")]
pub enum Role<'a> {
    User(&'a str),
    Assistant(&'a Turn),
    Tool(&'a ToolResult),
}

/// What a model said in one turn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Turn {
    /// Its text.
    pub text: String,
    /// The calls that it asked for.
    pub calls: Arc<[ToolCall]>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    replay: Option<Box<ProviderData>>,
}

/// Opaque data, such as signed reasoning, that is sent back with a turn to the model that made it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct ProviderData {
    model: Name,
    data: String,
    /// The turn's output tokens. Encrypted reasoning may be billed as that much input, however short `data` is.
    tokens: u64,
}

impl Turn {
    /// What the model of this name stored with [`Reply::replay`]. Another model's is of no use to it.
    pub fn replay_for(&self, model: &str) -> Option<&str> {
        self.replay.as_deref().filter(|replay| &*replay.model == model).map(|replay| &*replay.data)
    }

    /// An upper bound of its tokens, without its framing.
    #[doc(hidden)]
    pub fn token_bound(&self) -> u64 {
        let call = |call: &ToolCall| FRAMING + call.id.len() + call.name.len() + call.arguments.len();
        let replay = self.replay.as_ref().map_or(0, |replay| replay.tokens.max(replay.data.len() as u64));
        ((self.text.len() + self.calls.iter().map(call).sum::<usize>()) as u64).saturating_add(replay)
    }
}

/// A call that a model asked for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// The provider's id for it. An empty or repeated one is replaced.
    pub id: String,
    /// The tool or route.
    pub name: String,
    /// The arguments as the model wrote them, which may not be valid JSON.
    pub arguments: String,
}

impl ToolCall {
    /// A call with no id. `arguments` is a JSON value, or text that should be one.
    pub fn new(name: impl Into<String>, arguments: impl ToString) -> Self {
        Self { id: String::new(), name: name.into(), arguments: arguments.to_string() }
    }

    /// A call of the `delegate` tool.
    pub fn delegate(posture: &str, task: &str) -> Self {
        Self::new("delegate", format_args!(r#"{{"posture":{},"task":{}}}"#, Value::from(posture), Value::from(task)))
    }

    /// Sets the provider's id.
    #[must_use]
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: id.into(), ..self }
    }
}

/// What a call returned.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolResult {
    /// The id of the call.
    pub call_id: String,
    /// The result, or why there is none.
    pub content: String,
    /// Whether the call failed or was refused.
    pub is_error: bool,
    /// Whether `content` is the `Output` of a delegation.
    pub is_delegation: bool,
    /// A file that the call read or wrote, and its version. Only the journal's record has it, and no transcript.
    /// It is a field and no record of its own so that a release which predates it still reads the run.
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub saw: Option<Box<(crate::Name, u64)>>,
}

#[doc(hidden)]
impl ToolResult {
    pub fn ok(content: String) -> Self {
        Self { content, ..Self::default() }
    }

    pub fn delegation(content: String, is_error: bool) -> Self {
        Self { content, is_error, is_delegation: true, ..Self::default() }
    }

    pub fn error(why: impl std::fmt::Display) -> Self {
        Self { content: format!("error: {why}"), is_error: true, ..Self::default() }
    }
}

/// Why a model stopped.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Finish {
    /// It had said all that it wanted to.
    #[default]
    Complete,
    /// It reached the output limit.
    Length,
    /// It filled its context window.
    ContextFull,
    /// The provider stopped it for this reason, such as a content filter.
    Refused(String),
    /// It tried to call a tool, and the provider could not read the call. The model is told these words, and asked again.
    BadCall(String),
}

/// A model's whole reply to one request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[must_use]
pub struct Reply {
    /// What it said.
    pub turn: Turn,
    /// Why it stopped.
    pub finish: Finish,
    /// What the provider billed. Without it, an estimate is charged.
    pub usage: Option<TokenUsage>,
    /// What the provider said that it cost. Without it, the cost is worked out from the model's price.
    #[serde(default, rename = "cost_micros", skip_serializing_if = "Option::is_none")]
    pub cost: Option<Cost>,
}

impl Reply {
    /// An answer.
    pub fn text(text: impl Into<String>) -> Self {
        Self { turn: Turn { text: text.into(), ..Turn::default() }, ..Self::default() }
    }

    /// A turn that asks for calls, which will run together.
    pub fn calls(calls: impl IntoIterator<Item = ToolCall>) -> Self {
        Self::default().and_calls(calls)
    }

    /// Adds calls to the text.
    pub fn and_calls(mut self, calls: impl IntoIterator<Item = ToolCall>) -> Self {
        self.turn.calls = calls.into_iter().collect();
        self
    }

    /// Says why the model stopped.
    pub fn finish(self, finish: Finish) -> Self {
        Self { finish, ..self }
    }

    /// Says what the provider billed.
    pub fn usage(self, usage: TokenUsage) -> Self {
        Self { usage: Some(usage), ..self }.sized()
    }

    /// Says what the provider charged, which is then the bill whatever the model's price.
    pub fn cost(self, cost: Cost) -> Self {
        Self { cost: Some(cost), ..self }
    }

    /// Stores `data`, such as signed reasoning, to come back unchanged from [`Turn::replay_for`].
    pub fn replay(mut self, model: &str, data: impl Into<String>) -> Self {
        self.turn.replay = Some(Box::new(ProviderData { model: model.into(), data: data.into(), tokens: 0 }));
        self.sized()
    }

    fn sized(mut self) -> Self {
        if let (Some(replay), Some(usage)) = (&mut self.turn.replay, self.usage) {
            replay.tokens = usage.output.get();
        }
        self
    }
}

impl Message {
    /// What the user said.
    pub fn user(text: impl Into<String>) -> Self {
        Self::User(text.into())
    }

    /// What the model answered.
    pub fn assistant(text: impl Into<String>) -> Self {
        Self::Assistant(Reply::text(text).turn)
    }

    /// The handles of the [attachments](crate::Attachment) whose markers it has. A model's turn and a child's `Output` show none.
    pub fn attachment_handles(&self) -> impl Iterator<Item = ResultHandle> {
        attachment::marked_in(match self {
            Self::User(text) => text,
            Self::Tool(result) if !result.is_delegation => &result.content,
            Self::Assistant(_) | Self::Tool(_) => "",
        })
    }

    #[doc(hidden)]
    pub fn role(&self) -> Role<'_> {
        match self {
            Self::User(text) => Role::User(text),
            Self::Assistant(turn) => Role::Assistant(turn),
            Self::Tool(result) => Role::Tool(result),
        }
    }

    /// Its bytes and its framing, with a usual size for each attachment.
    #[doc(hidden)]
    pub fn size(&self) -> u64 {
        self.token_bound().saturating_add(self.attachment_handles().count() as u64 * ATTACHMENT_SIZE)
    }

    /// An upper bound of its text's tokens: one a byte, and the framing that a provider puts around it.
    #[doc(hidden)]
    pub fn token_bound(&self) -> u64 {
        let content = match self {
            Self::User(text) => text.len() as u64,
            Self::Assistant(turn) => turn.token_bound(),
            Self::Tool(result) => (result.call_id.len() + result.content.len()) as u64,
        };
        content.saturating_add(FRAMING as u64)
    }
}

/// Whether a strict provider would take `messages`: each call has a fresh id, and one result next to it.
pub fn is_valid(messages: &[Message]) -> bool {
    let mut ids = HashSet::new();
    let mut owed = [].iter();
    let mut models_turn = false;
    for message in messages {
        let valid = match (message, owed.next()) {
            (Message::Tool(result), Some(ToolCall { id, .. })) => *id == result.call_id,
            (Message::Tool(_), None) | (_, Some(_)) => false,
            (Message::User(_), None) => true,
            (Message::Assistant(turn), None) => {
                owed = turn.calls.iter();
                models_turn && turn.calls.iter().all(|call| !call.id.is_empty() && ids.insert(&call.id))
            }
        };
        if !valid {
            return false;
        }
        models_turn = !matches!(message, Message::Assistant(_));
    }
    models_turn && owed.next().is_none()
}
