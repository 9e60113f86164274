//! Middleware: the host's code around each delegation, outside the gateway's checks.

use std::ops::Deref;

use futures_util::future::BoxFuture;

use crate::output::Output;
use crate::{Caller, Refusal, Task};

/// Runs around every delegation, whoever asks for it. The first one added is outermost.
///
/// It may deny, observe, change the task or its context, or try again. It cannot change the route
/// or the parent, skip a check, or make up an [`Outcome`]. A panic denies the delegation.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # use depute::*;
/// # let model = testing::ScriptedModel::new(|_| Reply::text("Done."));
/// use depute::middleware::{Middleware, Next, Outcome};
///
/// struct ShortTasks;
///
/// impl Middleware for ShortTasks {
///     async fn handle(&self, task: Task, next: Next<'_>) -> Result<Outcome, Refusal> {
///         if task.text.len() > 1000 {
///             return Err(Refusal::Denied("say it in fewer words".to_owned()));
///         }
///         next.run(task).await
///     }
/// }
///
/// let runtime = Runtime::builder().model(model).middleware(ShortTasks).posture(Posture::new("clerk")).build()?;
/// let report = runtime.delegate(Delegation::new("clerk", "and so on, ".repeat(100))).await?;
/// assert!(matches!(report.delegated[0], Err(Refusal::Denied(_))));
/// # Ok(()) }
/// ```
pub trait Middleware: Send + Sync + 'static {
    /// Passes `task` on with [`Next::run`], or returns a [`Refusal::Denied`].
    fn handle(&self, task: Task, next: Next<'_>) -> impl Future<Output = Result<Outcome, Refusal>> + Send;
}

/// How one attempt ended. It dereferences to the child's [`Output`].
#[derive(Debug)]
pub struct Outcome {
    output: Output,
    wrote: bool,
}

impl Outcome {
    #[doc(hidden)]
    pub fn new(output: Output, wrote: bool) -> Self {
        Self { output, wrote }
    }

    #[doc(hidden)]
    pub fn into_output(self) -> Output {
        self.output
    }

    /// Whether the child's subtree called a tool that is not read-only.
    pub fn may_have_written(&self) -> bool {
        self.wrote
    }
}

impl Deref for Outcome {
    type Target = Output;

    fn deref(&self) -> &Output {
        &self.output
    }
}

/// The rest of the middleware, and then the gateway's checks and the child.
#[derive(Clone, Copy)]
pub struct Next<'a> {
    rest: &'a [Box<dyn DynMiddleware>],
    gate: &'a dyn Gate,
    despite_writes: bool,
}

impl<'a> Next<'a> {
    #[doc(hidden)]
    pub fn new(rest: &'a [Box<dyn DynMiddleware>], gate: &'a dyn Gate) -> Self {
        Self { rest, gate, despite_writes: false }
    }

    /// The session that delegates.
    pub fn caller(&self) -> &'a Caller {
        self.gate.caller()
    }

    /// The route: the name of the posture, or of the child route.
    pub fn route(&self) -> &'a str {
        self.gate.route()
    }

    /// Makes one attempt, through every check. Dropping the future cancels the child.
    ///
    /// After an attempt that may have written, it is refused with [`Refusal::MayHaveWritten`].
    pub async fn run(self, task: Task) -> Result<Outcome, Refusal> {
        match self.rest.split_first() {
            Some((middleware, rest)) => middleware.handle(task, Self { rest, ..self }).await,
            None => self.gate.attempt(task, self.despite_writes).await,
        }
    }

    /// Says that an attempt may go ahead even if it repeats the writes of an earlier one.
    #[must_use]
    pub fn despite_writes(self) -> Self {
        Self { despite_writes: true, ..self }
    }
}

/// The gateway, as the last middleware sees it.
pub trait Gate: Sync {
    /// The session that delegates.
    fn caller(&self) -> &Caller;
    /// The name of the route.
    fn route(&self) -> &str;
    /// Runs the checks, and then the child.
    fn attempt(&self, task: Task, despite_writes: bool) -> BoxFuture<'_, Result<Outcome, Refusal>>;
}

/// [`Middleware`], as a trait object.
pub trait DynMiddleware: Send + Sync {
    /// [`Middleware::handle`].
    fn handle<'a>(&'a self, task: Task, next: Next<'a>) -> BoxFuture<'a, Result<Outcome, Refusal>>;
}

impl<M: Middleware> DynMiddleware for M {
    fn handle<'a>(&'a self, task: Task, next: Next<'a>) -> BoxFuture<'a, Result<Outcome, Refusal>> {
        Box::pin(Middleware::handle(self, task, next))
    }
}

impl std::fmt::Debug for Next<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Next").field("route", &self.route()).finish_non_exhaustive()
    }
}
