//! Tools: functions that a model may call.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{self, BoxFuture};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::rule::{Access, Scoping};
use crate::{Caller, Funds, Name};

/// What calling a tool does to the world. It decides what may be cached, dropped and run again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Effect {
    /// It changes nothing. It is dropped on cancel, and its results may be cached.
    Read,
    /// It changes something, but twice does no more than once. If interrupted, it runs again.
    Idempotent,
    /// It changes something. If interrupted, its outcome is unknown and it does not run again.
    #[default]
    Write,
}

/// A tool as a model sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ToolSpec {
    /// Its name.
    pub name: Name,
    /// What it does.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
}

impl ToolSpec {
    #[doc(hidden)]
    pub fn new(name: impl Into<Name>, description: impl Into<String>, parameters: Value) -> Self {
        Self { name: name.into(), description: description.into(), parameters }
    }
}

/// Why a tool failed. The model reads it. Any error or string converts into one, so `?` works.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolError {
    message: String,
    reach: Reach,
}

/// How far a call that failed had got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Reach {
    Untouched,
    Failed,
    Unknown,
    Pending,
}

impl ToolError {
    /// An error from before the tool changed anything, so that the call is not listed as a write.
    pub fn rejected(why: impl fmt::Display) -> Self {
        Self { message: why.to_string(), reach: Reach::Untouched }
    }

    /// An error for a request that was sent and never answered, so that a write is listed as "outcome unknown".
    pub fn unanswered(why: impl fmt::Display) -> Self {
        Self { message: why.to_string(), reach: Reach::Unknown }
    }

    /// Says that the result will come later, as from a webhook. The call waits in the journal's inbox as a question with
    /// this text, and the reply to that is its result. The tool is not run again. With no journal, the call fails.
    pub fn pending(question: impl fmt::Display) -> Self {
        Self { message: question.to_string(), reach: Reach::Pending }
    }

    #[doc(hidden)]
    pub fn is_pending(&self) -> bool {
        self.reach == Reach::Pending
    }

    #[doc(hidden)]
    pub fn is_unanswered(&self) -> bool {
        self.reach == Reach::Unknown
    }

    #[doc(hidden)]
    pub fn is_rejection(&self) -> bool {
        self.reach == Reach::Untouched
    }
}

impl<E: Into<Box<dyn std::error::Error + Send + Sync>>> From<E> for ToolError {
    fn from(error: E) -> Self {
        Self { message: error.into().to_string(), reach: Reach::Failed }
    }
}

impl fmt::Display for ToolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// What a tool returns to the model.
pub type Returned = Result<String, ToolError>;

/// The code of a tool.
#[derive(Clone)]
pub enum Body {
    /// It runs on the async threads.
    Async(Arc<dyn Fn(Value, Caller) -> BoxFuture<'static, Returned> + Send + Sync>),
    /// It needs a thread to itself.
    Blocking(Arc<dyn Fn(Value, Caller) -> Returned + Send + Sync>),
}

/// All that a [`Tool`] is.
#[derive(Clone)]
#[expect(missing_docs, reason = "each is documented at the method of `Tool` that sets it")]
pub struct Parts {
    pub spec: Arc<ToolSpec>,
    pub body: Body,
    pub effect: Effect,
    pub timeout: Option<Duration>,
    pub max_concurrency: Option<usize>,
    pub only_if_named: bool,
    pub price: Option<Funds>,
    /// What gives rules on its arguments their meaning.
    pub scoping: Option<Arc<dyn Scoping>>,
    /// Whether a model gets only the start and the end of a long result, with a handle for all of it.
    pub shows_ends: bool,
}

impl Parts {
    /// What a call does when a session with `access` makes it.
    pub fn effect_under(&self, access: &Access) -> Effect {
        self.scoping.as_ref().and_then(|scoping| scoping.effect(access)).unwrap_or(self.effect)
    }
}

/// A function that a model may call. It counts as a write until it says otherwise.
///
/// Its argument type gives the schema, and the doc comments of that type describe the fields to
/// the model. A string result is passed as it is, and any other as JSON.
///
/// ```
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Order {
///     /// The number on the receipt.
///     id: u32,
/// }
///
/// let track = async |order: Order| Ok(format!("Order {} left on Monday.", order.id));
/// let tool = depute::Tool::new("track", "Says where an order is", track).read_only();
/// assert_eq!(tool.spec().parameters["properties"]["id"]["description"], "The number on the receipt.");
/// ```
#[derive(Clone)]
#[must_use]
pub struct Tool(Parts);

impl Tool {
    /// A tool from an async function. An async closure must capture nothing: see [`with_state`](Self::with_state).
    pub fn new<A, R, F>(name: &str, description: &str, run: impl Fn(A) -> F + Send + Sync + 'static) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        R: Serialize,
        F: Future<Output = Result<R, ToolError>> + Send + 'static,
    {
        Self::with_caller(name, description, move |arguments, _| run(arguments))
    }

    /// A tool from an async function that also wants the [`Caller`], and so the host's data.
    pub fn with_caller<A, R, F>(
        name: &str,
        description: &str,
        run: impl Fn(A, Caller) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        R: Serialize,
        F: Future<Output = Result<R, ToolError>> + Send + 'static,
    {
        let body = Body::Async(Arc::new(move |arguments, caller| match decode(arguments) {
            Ok(arguments) => {
                let running = run(arguments, caller);
                Box::pin(async { encode(running.await?) })
            }
            Err(error) => Box::pin(future::ready(Err(error))),
        }));
        Self::from_body::<A>(name, description, body)
    }

    /// As [`with_caller`](Self::with_caller), but each call also gets a clone of `state`, such as a database pool.
    ///
    /// An async closure cannot capture that itself, since it would then not be an [`Fn`].
    pub fn with_state<A, S, R, F>(
        name: &str,
        description: &str,
        state: S,
        run: impl Fn(A, Caller, S) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        S: Clone + Send + Sync + 'static,
        R: Serialize,
        F: Future<Output = Result<R, ToolError>> + Send + 'static,
    {
        Self::with_caller(name, description, move |arguments, caller| run(arguments, caller, state.clone()))
    }

    /// A tool from a function that blocks its thread. It runs off the async threads.
    ///
    /// A thread cannot be stopped from outside: on cancel or timeout it is left to finish, so a
    /// long one should poll [`Caller::is_stopping`].
    pub fn blocking<A, R>(
        name: &str,
        description: &str,
        run: impl Fn(A, Caller) -> Result<R, ToolError> + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        R: Serialize,
    {
        let body = Body::Blocking(Arc::new(move |arguments, caller| encode(run(decode(arguments)?, caller)?)));
        Self::from_body::<A>(name, description, body)
    }

    /// The tool `ask_user {question}`, which only a posture that names it may call. `ask` gives the answer, or
    /// [`ToolError::pending`] to leave the question in the inbox.
    pub fn ask_user<F>(ask: impl Fn(String, Caller) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Returned> + Send + 'static,
    {
        #[derive(Deserialize, JsonSchema)]
        struct Arguments {
            question: String,
        }
        let purpose =
            "Asks the user, and waits for the answer. It may take long, so ask only what you cannot find out.";
        let mut tool = Self::with_caller("ask_user", purpose, move |it: Arguments, caller| ask(it.question, caller));
        tool.0.only_if_named = true;
        tool.read_only()
    }

    fn from_body<A: JsonSchema>(name: &str, description: &str, body: Body) -> Self {
        let spec = Arc::new(ToolSpec::new(name, description, parameters_of::<A>()));
        Self(Parts {
            spec,
            body,
            effect: Effect::Write,
            timeout: None,
            max_concurrency: None,
            only_if_named: false,
            price: None,
            scoping: None,
            shows_ends: false,
        })
    }

    /// Replaces the schema, for a tool that takes a `serde_json::Value` of a shape known only at run time.
    pub fn parameters(mut self, schema: Value) -> Self {
        Arc::make_mut(&mut self.0.spec).parameters = schema;
        self
    }

    /// Declares what it does to the world.
    pub fn effect(mut self, effect: Effect) -> Self {
        self.0.effect = effect;
        self
    }

    /// Declares that it changes nothing: short for `effect(Effect::Read)`.
    pub fn read_only(self) -> Self {
        self.effect(Effect::Read)
    }

    /// Gives up on a call after so long. Time spent waiting for its turn does not count.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.0.timeout = Some(timeout);
        self
    }

    /// Limits how many calls run at once, across all runs, which take turns.
    pub fn max_concurrency(mut self, calls: usize) -> Self {
        self.0.max_concurrency = Some(calls);
        self
    }

    /// Charges each call this much money, or tokens, or both. A call that cannot be paid for does not run, and one that the tool
    /// [rejects](ToolError::rejected) is free. For a cost that varies, see [`Caller::hold`].
    pub fn price(mut self, price: impl Into<Funds>) -> Self {
        self.0.price = Some(price.into()).filter(|price| *price != Funds::default());
        self
    }

    /// What a model sees of it.
    pub fn spec(&self) -> &ToolSpec {
        &self.0.spec
    }

    #[doc(hidden)]
    pub fn from_parts(parts: Parts) -> Self {
        Self(parts)
    }

    #[doc(hidden)]
    pub fn into_parts(self) -> Parts {
        self.0
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tool").field("name", &self.0.spec.name).field("effect", &self.0.effect).finish_non_exhaustive()
    }
}

/// Providers want the type and the properties of a tool's arguments, even if it takes any.
fn parameters_of<A: JsonSchema>() -> Value {
    let mut schema = crate::schema::of::<A>();
    let keys = schema.ensure_object();
    if keys.entry("type").or_insert("object".into()) == "object" {
        keys.entry("properties").or_insert(Value::Object(Default::default()));
    }
    schema.to_value()
}

fn decode<A: DeserializeOwned>(arguments: Value) -> Result<A, ToolError> {
    serde_path_to_error::deserialize(arguments).map_err(|error| ToolError::rejected(format!("bad arguments: {error}")))
}

fn encode(result: impl Serialize) -> Returned {
    Ok(match serde_json::to_value(result)? {
        Value::String(text) => text,
        Value::Null => "ok".to_owned(),
        other => other.to_string(),
    })
}
