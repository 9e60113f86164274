//! One call of a Python function, which Python runs as a task on the loop of the run.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use depute::{Output, Refusal};
use pyo3::prelude::*;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use crate::caller::Caller;
use crate::failure::Failure;
use crate::model::Request;
use crate::port::{Operation, Port, Queue};
use crate::wire::{self, TaskSpec};

/// The number by which Python knows a run's functions, data and context variables. It is the run's host data.
#[derive(Clone)]
pub(crate) struct Scope(Arc<Address>);

struct Address {
    queue: Arc<Queue>,
    number: u64,
}

impl Drop for Address {
    fn drop(&mut self) {
        self.queue.send("release", self.number, ());
    }
}

/// A function's place among those of its scope.
pub(crate) type Function = usize;

/// What a function is called with.
#[derive(Default)]
pub(crate) struct Arguments {
    pub(crate) json: Value,
    pub(crate) caller: Option<depute::Caller>,
    pub(crate) request: Option<depute::Request>,
}

/// What a function says before it returns, or returns.
pub(crate) enum Said {
    /// A piece of a model's reply.
    Text(String),
    /// A middleware's call of the rest.
    Next(Attempt, oneshot::Sender<Result<Output, Refusal>>),
    Returned(Vec<u8>),
    Raised(Raised),
}

#[derive(Deserialize)]
pub(crate) struct Attempt {
    pub(crate) task: TaskSpec,
    pub(crate) despite_writes: bool,
}

/// An exception, and a word for what it means.
pub(crate) struct Raised {
    pub(crate) kind: String,
    pub(crate) message: String,
}

impl Raised {
    fn lost(why: impl ToString) -> Self {
        Self { kind: "lost".to_owned(), message: why.to_string() }
    }
}

impl Scope {
    pub(crate) fn new(queue: &Arc<Queue>, number: u64) -> Self {
        Self(Arc::new(Address { queue: queue.clone(), number }))
    }

    /// Another scope on the same loop.
    pub(crate) fn beside(&self, number: u64) -> Self {
        Self::new(&self.0.queue, number)
    }

    pub(crate) fn call(&self, function: Function, Arguments { json, caller, request }: Arguments) -> Calling {
        static CALLS: AtomicU64 = AtomicU64::new(0);
        let (number, (tell, said)) = (CALLS.fetch_add(1, Ordering::Relaxed), mpsc::unbounded_channel());
        let call = Call { scope: self.0.number, function, json: json.to_string(), caller, request, tell };
        self.0.queue.send("call", number, call);
        Calling { said, unfinished: Some((self.clone(), number)) }
    }

    /// Calls `function` in the scope of `caller`'s run.
    pub(crate) fn call_for(
        caller: &depute::Caller,
        function: Function,
        json: Value,
        request: Option<&depute::Request>,
    ) -> Calling {
        match caller.data::<Self>() {
            Some(scope) => {
                scope.call(function, Arguments { json, caller: Some(caller.clone()), request: request.cloned() })
            }
            None => Calling { said: mpsc::unbounded_channel().1, unfinished: None },
        }
    }
}

/// A call in progress. To drop it cancels its Python task.
pub(crate) struct Calling {
    said: mpsc::UnboundedReceiver<Said>,
    unfinished: Option<(Scope, u64)>,
}

impl Calling {
    pub(crate) async fn next(&mut self) -> Said {
        let said = self.said.recv().await;
        let said = said.unwrap_or_else(|| {
            Said::Raised(Raised::lost("its Python task was cancelled, or its event loop has closed"))
        });
        self.unfinished.take_if(|_| matches!(said, Said::Returned(_) | Said::Raised(_)));
        said
    }

    /// Waits for its result, and passes on the text that comes before.
    pub(crate) async fn streamed<T: DeserializeOwned>(mut self, hear: impl Fn(&str)) -> Result<T, Raised> {
        loop {
            match self.next().await {
                Said::Text(text) => hear(&text),
                Said::Next(..) => {}
                Said::Returned(json) => return serde_json::from_slice(&json).map_err(Raised::lost),
                Said::Raised(raised) => return Err(raised),
            }
        }
    }

    pub(crate) async fn result<T: DeserializeOwned>(self) -> Result<T, Raised> {
        self.streamed(|_| {}).await
    }
}

impl Drop for Calling {
    fn drop(&mut self) {
        if let Some((scope, number)) = self.unfinished.take() {
            scope.0.queue.send("cancel", number, ());
        }
    }
}

/// Python's end of a call.
#[pyclass(frozen, module = "depute._core")]
pub(crate) struct Call {
    #[pyo3(get)]
    scope: u64,
    #[pyo3(get)]
    function: Function,
    #[pyo3(get)]
    json: String,
    caller: Option<depute::Caller>,
    request: Option<depute::Request>,
    tell: mpsc::UnboundedSender<Said>,
}

#[pymethods]
impl Call {
    fn caller(&self) -> PyResult<Caller> {
        Ok(Caller(self.caller.clone().ok_or_else(|| Failure::other("this call has no caller"))?.into()))
    }

    fn request(&self) -> PyResult<Request> {
        Ok(Request(self.request.clone().ok_or_else(|| Failure::other("this call has no request"))?))
    }

    fn stream(&self, text: String) {
        let _ = self.tell.send(Said::Text(text));
    }

    fn returned(&self, json: &[u8]) {
        let _ = self.tell.send(Said::Returned(json.to_vec()));
    }

    fn raised(&self, kind: String, message: String) {
        let _ = self.tell.send(Said::Raised(Raised { kind, message }));
    }

    /// For a middleware, makes one attempt.
    fn ask(&self, port: &Port, number: u64, json: &[u8]) -> PyResult<Operation> {
        let (tell, output) = oneshot::channel();
        let _ = self.tell.send(Said::Next(wire::read(json)?, tell));
        port.start(number, async { wire::write(output.await.unwrap_or(Err(Refusal::Stopping))?) })
    }
}
