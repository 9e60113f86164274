//! The trait that connects depute to a language model.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::Value;

use crate::chat::{Message, Reply};
use crate::tool::ToolSpec;
use crate::{Name, Price, SessionId, Tokens};

/// A language model. depute does the budgeting, queueing and retrying; a model sends one request.
pub trait Model: Send + Sync + 'static {
    /// Names the model in events and in cache keys. Two models that answer differently need two names.
    fn name(&self) -> &str;

    /// Who serves it, for `gen_ai.provider.name` in a span.
    fn provider(&self) -> &str {
        "custom"
    }

    /// What its provider calls it, for `gen_ai.request.model` in a span.
    fn id(&self) -> &str {
        self.name()
    }

    /// Sends `request` once, and bills no more output than it allows. On cancel the future is dropped.
    fn complete(
        &self,
        request: &Request,
        progress: Progress<'_>,
    ) -> impl Future<Output = Result<Reply, ModelError>> + Send;

    /// Counts the input of `request`. It is asked only when the bound of a token a byte does not fit.
    fn count_tokens(&self, request: &Request) -> impl Future<Output = Option<TokenCount>> + Send {
        let _ = request;
        async { None }
    }

    /// Whether each input of a session is the one before it, with the new messages added. If so, the last bill
    /// helps to bound the next input. A model that lays out each prompt afresh must say no.
    fn only_appends(&self) -> bool {
        true
    }

    /// The price of a request with so much `input`. It must not fall as `input` grows.
    fn price(&self, input: Tokens) -> Option<Price> {
        let _ = input;
        None
    }

    /// Models with the same value here are all paused when one of them is rate-limited.
    fn rate_limit_group(&self) -> &str {
        self.name()
    }

    /// How much may be sent in any minute, by all the models of its group that give these limits.
    fn rate_limits(&self) -> RateLimits {
        RateLimits::default()
    }
}

/// Limits on what is sent to a provider in any 60 seconds. Requests past them wait, and runs take turns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[must_use]
pub struct RateLimits {
    /// Requests, the refused ones included.
    pub requests: Option<NonZeroU32>,
    /// Tokens. A request counts as its worst case until it is settled.
    pub tokens: Option<NonZeroU32>,
}

impl RateLimits {
    /// Limits requests a minute. 0 lifts the limit.
    pub fn requests(self, requests: u32) -> Self {
        Self { requests: NonZeroU32::new(requests), ..self }
    }

    /// Limits tokens a minute. 0 lifts the limit.
    pub fn tokens(self, tokens: u32) -> Self {
        Self { tokens: NonZeroU32::new(tokens), ..self }
    }
}

/// A count of a request's input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TokenCount {
    /// What the provider will bill.
    Exact(Tokens),
    /// A tokenizer's count with a margin. A strict runtime ignores it.
    Estimate(Tokens),
}

/// Why a model gave no reply. The kind decides what is charged, and whether it is asked again.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ModelError {
    /// The provider asked for a pause, of at least this length if it said. Free, and tried again; every
    /// session in the model's rate-limit group waits.
    #[error("{0}")]
    RateLimited(String, Option<Duration>),
    /// The provider was not reached, or failed before any output. Free, and tried again.
    #[error("{0}")]
    Unavailable(String),
    /// The provider refused the request for good. Free, and not tried again.
    #[error("{0}")]
    Rejected(String),
    /// The request does not fit the model's context window. Free, and the session ends as `partial`.
    #[error("{0}")]
    ContextFull(String),
    /// The request was taken, and its reply is lost or cut. Charged an estimate, and not tried again.
    #[error("{0}")]
    Interrupted(String),
}

/// Where a model reports output as it arrives, for events and for what is kept if the reply is cut.
#[derive(Clone, Copy)]
pub struct Progress<'a>(#[doc(hidden)] pub &'a dyn Listener);

impl Progress<'_> {
    /// More of the reply's text.
    pub fn text(&self, text: &str) {
        self.0.heard(text, text.len());
    }

    /// More output that is billed but is not text, such as arguments or reasoning.
    pub fn other(&self, bytes: usize) {
        self.0.heard("", bytes);
    }

    /// Output may be billed that never arrives, such as hidden reasoning. Call it before sending: a
    /// request that then ends with no bill is charged its whole output limit.
    pub fn unseen(&self) {
        self.0.unseen();
    }
}

/// What stands behind a [`Progress`].
pub trait Listener: Sync {
    /// `bytes` of output arrived, of which `text` is the visible part.
    fn heard(&self, text: &str, bytes: usize);

    /// More may be billed than arrives.
    fn unseen(&self) {}
}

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
        (FRAMING + self.system.len() + tools + schema) as u64
            + self.examples.iter().map(Message::token_bound).sum::<u64>()
    }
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
    session: SessionId,
    turn: u32,
    rewritten: bool,
}

impl Request {
    #[doc(hidden)]
    pub fn new(preamble: Arc<Preamble>, transcript: Arc<Vec<Message>>, session: SessionId, turn: u32) -> Self {
        Self { preamble, transcript, output_limit: 0, session, turn, rewritten: false }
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

    /// Replaces the system prompt, for this request only.
    pub fn set_system(&mut self, system: impl Into<Name>) {
        self.rewritten = true;
        Arc::make_mut(&mut self.preamble).system = system.into();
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

/// [`Model`], as a trait object.
#[expect(missing_docs, reason = "each method is that of `Model`")]
pub trait DynModel: Send + Sync {
    fn complete<'a>(&'a self, request: &'a Request, progress: Progress<'a>)
    -> BoxFuture<'a, Result<Reply, ModelError>>;
    fn count_tokens<'a>(&'a self, request: &'a Request) -> BoxFuture<'a, Option<TokenCount>>;
    fn price(&self, input: Tokens) -> Option<Price>;
}

impl<M: Model> DynModel for M {
    fn complete<'a>(
        &'a self,
        request: &'a Request,
        progress: Progress<'a>,
    ) -> BoxFuture<'a, Result<Reply, ModelError>> {
        Box::pin(Model::complete(self, request, progress))
    }

    fn count_tokens<'a>(&'a self, request: &'a Request) -> BoxFuture<'a, Option<TokenCount>> {
        Box::pin(Model::count_tokens(self, request))
    }

    fn price(&self, input: Tokens) -> Option<Price> {
        Model::price(self, input)
    }
}

/// A model with its names read once, so that no actor has to call into it for them.
pub struct NamedModel {
    /// [`Model::name`].
    pub name: Name,
    /// [`Model::provider`].
    pub provider: Name,
    /// [`Model::id`].
    pub id: Name,
    /// [`Model::rate_limit_group`].
    pub group: Name,
    /// [`Model::rate_limits`].
    pub rate_limits: RateLimits,
    /// [`Model::only_appends`].
    pub only_appends: bool,
    /// Whether it has a price.
    pub priced: bool,
    /// The model.
    pub model: Box<dyn DynModel>,
    /// Who is asked when this one refuses, or cannot be reached.
    pub fallback: Option<Arc<NamedModel>>,
}

impl NamedModel {
    /// Takes `model` to be shared.
    pub fn new(model: impl Model, fallback: Option<Arc<Self>>) -> Arc<Self> {
        Arc::new(Self {
            name: model.name().into(),
            provider: model.provider().into(),
            id: model.id().into(),
            group: model.rate_limit_group().into(),
            rate_limits: model.rate_limits(),
            only_appends: model.only_appends(),
            priced: model.price(Tokens::default()).is_some(),
            model: Box::new(model),
            fallback,
        })
    }

    /// This model, and then its fallback.
    pub fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |model| model.fallback.as_deref())
    }
}

impl std::fmt::Debug for Progress<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Progress").finish_non_exhaustive()
    }
}
