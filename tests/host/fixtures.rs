//! The host's side of these tests: a tenant, a notebook for callbacks, and an approver.

use std::future::pending;
use std::sync::Arc;

use depute::*;
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::cast::*;

#[derive(Debug)]
pub(crate) struct Tenant(pub(crate) &'static str);

/// What callbacks saw, in order. Clones share it.
#[derive(Clone)]
pub(crate) struct Notes<T>(Arc<Mutex<Vec<T>>>);

impl<T: Clone> Notes<T> {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    pub(crate) fn add(&self, note: T) {
        self.0.lock().push(note);
    }

    pub(crate) fn all(&self) -> Vec<T> {
        self.0.lock().clone()
    }
}

/// Builds the runtime with a sink that takes so long to note each report.
pub(crate) fn with_sink(runtime: RuntimeBuilder, seconds: u64) -> (Runtime, Notes<Report>) {
    let bills = Notes::new();
    let books = bills.clone();
    let runtime = runtime.on_finish(move |report| {
        let books = books.clone();
        async move {
            sleep(secs(seconds)).await;
            books.add(report);
        }
    });
    (runtime.build().unwrap(), bills)
}

/// Notes each approval, and gives the verdict that its `say` argument asks for.
pub(crate) struct Obliging(pub(crate) Notes<Approval>);

impl Approver for Obliging {
    async fn approve(&self, approval: &Approval) -> Result<(), Veto> {
        self.0.add(approval.clone());
        match approval.arguments["say"].as_str() {
            Some("no") => Err("too dear".into()),
            Some("nothing") => pending().await,
            Some("panic") => panic!("out of ink"),
            _ => Ok(()),
        }
    }
}

/// A call that [`Obliging`] answers with `verdict`.
pub(crate) fn pay(verdict: &str) -> ToolCall {
    ToolCall::new("pay", serde_json::json!({"say": verdict}))
}

/// Has the host delegate each task to a `worker`.
pub(crate) fn ask_all<T: Into<Task>>(runtime: &Runtime, tasks: impl IntoIterator<Item = T>) -> RunBuilder {
    runtime.delegate_all(tasks.into_iter().map(|task| Delegation::new("worker", task)))
}

/// Why middleware denied the host's first delegation.
#[track_caller]
pub(crate) fn denial(report: &Report) -> &str {
    match &report.delegated[0] {
        Err(Refusal::Denied(why)) => why,
        other => panic!("not denied: {other:?}"),
    }
}

/// Starts the runs, in order.
pub(crate) async fn start_all(runs: impl IntoIterator<Item = RunBuilder>) -> Vec<Run> {
    futures_util::future::try_join_all(runs.into_iter().map(RunBuilder::start)).await.unwrap()
}
