//! The trait that connects depute to a language model.

mod any;
mod named;
mod request;
mod settings;

use std::num::NonZeroU32;
use std::time::Duration;

pub use self::any::AnyModel;
pub use self::named::{DynModel, NamedModel};
pub use self::request::{Preamble, Purpose, Request};
pub use self::settings::{Caveat, ModelSettings, ReasoningEffort};
use crate::chat::Reply;
use crate::{Attachment, Price, Tokens};

/// A language model. depute does the budgeting, queueing and retrying; a model sends one request.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// use depute::{Model, ModelError, Posture, Progress, Reply, Request, Runtime, TokenUsage};
///
/// struct Echo;
///
/// impl Model for Echo {
///     fn name(&self) -> &str {
///         "echo"
///     }
///
///     async fn complete(&self, request: &Request, _: Progress<'_>) -> Result<Reply, ModelError> {
///         Ok(Reply::text(request.task()).usage(TokenUsage::new(5, 5)))
///     }
/// }
///
/// let runtime = Runtime::builder().model(Echo).posture(Posture::new("parrot")).build()?;
/// let report = runtime.run("parrot", "hello").await?;
/// assert_eq!((&*report.output.result, report.usage.tokens.get()), ("hello", 10));
/// # Ok(()) }
/// ```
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

    /// Whether [`count_tokens`](Self::count_tokens) gives counts. If so, a parent keeps back less to read its
    /// children's results with.
    fn can_count_tokens(&self) -> bool {
        false
    }

    /// The most input that `request` can be billed, if the model knows. It is held whenever it is above the bound of a token a byte.
    fn input_bound(&self, request: &Request) -> Option<Tokens> {
        let _ = request;
        None
    }

    /// The most tokens that `attachment` can be billed, if the model takes it. It is then among the request's
    /// [attachments](Request::attachments_of). By default a model takes none, and reads a note in the place of each.
    fn attachment_bound(&self, attachment: &Attachment) -> Option<Tokens> {
        let _ = attachment;
        None
    }

    /// How much one request may have attached. Past that, the oldest make way for notes.
    fn attachment_limits(&self) -> AttachmentLimits {
        AttachmentLimits::new(20, 28 << 20)
    }

    /// What it cannot do of `settings`, and how its bills could pass a limit. It is asked before a run starts.
    ///
    /// By default it warns that each setting has no effect. A model that applies [`Request::settings`] overrides this.
    fn caveats(&self, settings: &ModelSettings) -> Vec<Caveat> {
        let unread = |name| Caveat::Adjusted(format!("`{name}` has no effect, since this model does not read it"));
        settings.names().map(unread).collect()
    }

    /// The output limit for a posture that sets none, if 8,192 tokens would not suit it with these `settings`.
    fn default_max_output_tokens(&self, settings: &ModelSettings) -> Option<Tokens> {
        let _ = settings;
        None
    }

    /// Its context window, if it knows. A posture's `context_window` comes first.
    fn context_window(&self) -> Option<Tokens> {
        None
    }

    /// Whether each input of a session is the one before it, with the new messages added. If so, the last bill
    /// helps to bound the next input, and holds are smaller. A model that lays out each prompt afresh must not say yes.
    fn only_appends(&self) -> bool {
        false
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

/// How much one request may have attached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AttachmentLimits {
    /// How many attachments.
    pub count: usize,
    /// Their bytes together, in base64.
    pub bytes: usize,
}

impl AttachmentLimits {
    /// So many attachments, and so many bytes of base64.
    pub fn new(count: usize, bytes: usize) -> Self {
        Self { count, bytes }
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
    /// The request does not fit the model's context window. Free. The session is compacted, or else ends as `partial`.
    #[error("{0}")]
    ContextFull(String),
    /// The request was taken, and its reply is lost or cut. Charged its whole hold, since the provider may have gone
    /// on, and tried again.
    #[error("{0}")]
    Interrupted(String),
    /// The request was taken, and what came back is no reply, nor would be another time. Charged an estimate, and not
    /// tried again.
    #[error("{0}")]
    Unreadable(String),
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

    /// The provider has said that it gave up on the reply. If the request then ends as [`ModelError::Interrupted`],
    /// it is charged an estimate, and not its whole hold.
    pub fn given_up(&self) {
        self.0.given_up();
    }
}

/// What stands behind a [`Progress`].
pub trait Listener: Sync {
    /// `bytes` of output arrived, of which `text` is the visible part.
    fn heard(&self, text: &str, bytes: usize);

    /// More may be billed than arrives.
    fn unseen(&self) {}

    /// The provider makes no more output.
    fn given_up(&self) {}
}

impl std::fmt::Debug for Progress<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Progress").finish_non_exhaustive()
    }
}
