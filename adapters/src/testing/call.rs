//! What a tool, a hook, a middleware or an approver is called with, for a unit test that has no run.

use std::fmt;
use std::sync::Arc;

use depute_messages::call::{CallServices, Hold, SpendError};
use depute_messages::chat::Message;
use depute_messages::middleware::{Gate, Next, Outcome};
use depute_messages::model::{Preamble, Request};
use depute_messages::output::{Output, Status};
use depute_messages::rule::Access;
use depute_messages::tool::{Body, Tool, ToolError};
use depute_messages::{
    Approval, Attachment, CallKey, Caller, Delegation, Funds, HostData, Name, Refusal, RunId, SessionId, Task,
};
use futures_util::future::{BoxFuture, ready};
use parking_lot::Mutex;
use serde_json::Value;

type Script = dyn Fn(&Task) -> Result<String, String> + Send + Sync;

/// A session that exists only for a test, at the root of a run of its own.
///
/// A tool that it calls gets every hold that it asks for. That tool's delegations are refused.
#[derive(Debug)]
pub struct TestSession {
    ids: (RunId, SessionId),
    posture: Name,
    data: HostData,
    books: Arc<Books>,
}

impl TestSession {
    /// A session of this posture.
    pub fn new(posture: &str) -> Self {
        Self {
            ids: (RunId::random(), SessionId::random()),
            posture: posture.into(),
            data: HostData::default(),
            books: Arc::default(),
        }
    }

    /// Attaches a value for [`Caller::data`].
    #[must_use]
    pub fn data<T: Send + Sync + 'static>(mut self, value: T) -> Self {
        self.data.insert(value);
        self
    }

    /// The session, as a tool or a hook gets it.
    pub fn caller(&self) -> Caller {
        let root = Caller::root(self.ids.0, self.ids.1, self.posture.clone(), self.data.clone());
        root.calling(CallKey { turn: 0, index: 0 }).served_by(self.books.clone())
    }

    /// A request of the session, for a hook or a model.
    pub fn request(&self, system: &str, messages: impl IntoIterator<Item = Message>) -> Request {
        let messages = Vec::from_iter(messages);
        let turn = messages.iter().filter(|message| matches!(message, Message::Assistant(_))).count() as u32;
        let preamble = Preamble { posture: self.posture.clone(), system: system.into(), ..Preamble::default() };
        let mut request = Request::new(Arc::new(preamble), Arc::new(messages), self.ids.1, turn);
        request.output_limit = 8192;
        request
    }

    /// Its wish to call `tool`, for an approver.
    pub fn approval(&self, tool: &str, arguments: Value) -> Approval {
        Approval::new(self.caller(), tool.into(), arguments)
    }

    /// Runs the code of `tool`, with none of a run's checks.
    pub async fn call(&self, tool: &Tool, arguments: Value) -> Result<String, ToolError> {
        match tool.clone().into_parts().body {
            Body::Async(run) => run(arguments, self.caller()).await,
            Body::Blocking(run) => run(arguments, self.caller()),
        }
    }

    /// What its tools have settled their holds for.
    pub fn settled(&self) -> Vec<Funds> {
        self.books.settled.lock().clone()
    }

    /// A child of the posture `route`, for a middleware. `script` gives its result or its error for each task.
    pub fn child(
        &self,
        route: &str,
        script: impl Fn(&Task) -> Result<String, String> + Send + Sync + 'static,
    ) -> ScriptedChild {
        ScriptedChild { caller: self.caller(), route: route.into(), script: Box::new(script), tasks: Mutex::default() }
    }
}

#[derive(Debug, Default)]
struct Books {
    settled: Arc<Mutex<Vec<Funds>>>,
}

impl CallServices for Books {
    fn hold(&self, _: Funds) -> BoxFuture<'_, Result<Hold, SpendError>> {
        let settled = self.settled.clone();
        Box::pin(ready(Ok(Hold::new(move |spent| settled.lock().push(spent)))))
    }

    fn delegate(&self, _: Delegation) -> BoxFuture<'_, Result<Output, Refusal>> {
        Box::pin(ready(Err(Refusal::Denied("a `TestSession` has no children".to_owned()))))
    }

    fn progress(&self, _: String) {}

    fn attach(&self, _: Attachment) {}

    fn access(&self) -> Arc<Access> {
        Arc::default()
    }

    fn last_seen(&self, _: &str) -> Option<u64> {
        None
    }

    fn saw(&self, _: Name, _: u64) {}
}

/// Stands for the gateway and the child behind a middleware. [`TestSession::child`] makes one.
pub struct ScriptedChild {
    caller: Caller,
    route: Name,
    script: Box<Script>,
    tasks: Mutex<Vec<Task>>,
}

impl ScriptedChild {
    /// What to pass to [`Middleware::handle`](depute_messages::middleware::Middleware::handle).
    pub fn next(&self) -> Next<'_> {
        Next::new(&[], self)
    }

    /// The task of each attempt so far.
    pub fn tasks(&self) -> Vec<Task> {
        self.tasks.lock().clone()
    }
}

#[doc(hidden)]
impl Gate for ScriptedChild {
    fn caller(&self) -> &Caller {
        &self.caller
    }

    fn route(&self) -> &str {
        &self.route
    }

    fn attempt(&self, task: Task, _: bool) -> BoxFuture<'_, Result<Outcome, Refusal>> {
        let mut output = Output::of(SessionId::random(), self.route.clone(), Default::default(), 1, Status::Success);
        match (self.script)(&task) {
            Ok(result) => output.result = result,
            Err(error) => (output.status, output.error) = (Status::Error, error),
        }
        self.tasks.lock().push(task);
        Box::pin(ready(Ok(Outcome::new(output, false))))
    }
}

impl fmt::Debug for ScriptedChild {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScriptedChild").field("route", &self.route).finish_non_exhaustive()
    }
}
