//! Hooks: the host's say on each model request, reply, tool call and tool result, at every depth.

use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::Value;

use crate::Caller;
use crate::chat::{Reply, ToolCall, ToolResult};
use crate::model::Request;

/// A no from a [`Hook`] or an [`Approver`](crate::Approver), with its reason. A string converts into one.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Veto(String, Option<Instead>);

/// What an approver wants in place of a plain no.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Instead {
    /// The call is to wait in the inbox, perhaps for only so long.
    Defer(Option<Duration>),
    /// The call is to have these arguments.
    Edit(Value),
}

impl Veto {
    pub(crate) fn with(reason: &str, instead: Instead) -> Self {
        Self(reason.to_owned(), Some(instead))
    }

    #[doc(hidden)]
    pub fn instead(&self) -> Option<&Instead> {
        self.1.as_ref()
    }
}

impl From<String> for Veto {
    fn from(reason: String) -> Self {
        Self(reason, None)
    }
}

impl From<&str> for Veto {
    fn from(reason: &str) -> Self {
        Self(reason.to_owned(), None)
    }
}

/// Rewrites or vetoes what sessions do. Hooks run in the order they were added; one that panics vetoes.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # use depute::*;
/// # let model = testing::ScriptedModel::new(|request| Reply::text(request.system()));
/// struct InFrench;
///
/// impl Hook for InFrench {
///     async fn before_request(&self, _: &Caller, request: &mut Request) -> Result<(), Veto> {
///         request.set_system(format!("{} Answer in French.", request.system()));
///         Ok(())
///     }
/// }
///
/// let runtime = Runtime::builder().model(model).hook(InFrench).posture(Posture::new("clerk")).build()?;
/// # assert!(runtime.run("clerk", "hello").await?.output.result.contains("French"));
/// # Ok(()) }
/// ```
pub trait Hook: Send + Sync + 'static {
    /// `before:llm.request`. It runs before the budget is asked. A veto ends the session as an error.
    fn before_request(&self, caller: &Caller, request: &mut Request) -> impl Future<Output = Result<(), Veto>> + Send {
        let _ = (caller, request);
        async { Ok(()) }
    }

    /// It runs on each whole reply, before that enters the history or becomes the answer. A veto ends the session as an error.
    ///
    /// The reply has been paid for, and its text has been published as it streamed, unless the hook
    /// [withholds that](Self::withholds_stream). If the hook changes or vetoes the text, `llm.withdrawn` follows.
    fn before_reply(
        &self,
        caller: &Caller,
        request: &Request,
        reply: &mut Reply,
    ) -> impl Future<Output = Result<(), Veto>> + Send {
        let _ = (caller, request, reply);
        async { Ok(()) }
    }

    /// Whether no text of a reply is to get out before [`before_reply`](Self::before_reply) has passed it. There is then no
    /// `llm.delta`, `llm.response` has no text, and the start of a reply that was cut off is in no `Output`.
    fn withholds_stream(&self) -> bool {
        false
    }

    /// `before:tool.invoke`, for delegations too. The call is authorised and approved as the hooks
    /// left it. A veto is its result.
    fn before_call(&self, caller: &Caller, call: &mut ToolCall) -> impl Future<Output = Result<(), Veto>> + Send {
        let _ = (caller, call);
        async { Ok(()) }
    }

    /// `before:tool.result`, for delegations too. After a veto the model reads the reason, and not the result.
    fn before_result(
        &self,
        caller: &Caller,
        call: &ToolCall,
        result: &mut ToolResult,
    ) -> impl Future<Output = Result<(), Veto>> + Send {
        let _ = (caller, call, result);
        async { Ok(()) }
    }
}

/// What a hook is asked about.
pub enum Subject<'a> {
    /// A request about to be sent.
    Request(&'a mut Request),
    /// A reply about to be used.
    Reply(&'a Request, &'a mut Reply),
    /// A call about to be authorised.
    Call(&'a mut ToolCall),
    /// A result about to enter the history.
    Result(&'a ToolCall, &'a mut ToolResult),
}

/// [`Hook`], as a trait object.
pub trait DynHook: Send + Sync {
    /// Calls the method for `subject`, from inside the future, so that one `catch_unwind` covers it.
    fn before<'a>(&'a self, caller: &'a Caller, subject: &'a mut Subject<'_>) -> BoxFuture<'a, Result<(), Veto>>;

    /// [`Hook::withholds_stream`].
    fn withholds_stream(&self) -> bool;
}

impl<H: Hook> DynHook for H {
    fn withholds_stream(&self) -> bool {
        Hook::withholds_stream(self)
    }

    fn before<'a>(&'a self, caller: &'a Caller, subject: &'a mut Subject<'_>) -> BoxFuture<'a, Result<(), Veto>> {
        Box::pin(async move {
            match subject {
                Subject::Request(request) => self.before_request(caller, request).await,
                Subject::Reply(request, reply) => self.before_reply(caller, request, reply).await,
                Subject::Call(call) => self.before_call(caller, call).await,
                Subject::Result(call, result) => self.before_result(caller, call, result).await,
            }
        })
    }
}
