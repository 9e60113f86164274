//! A run in progress, which its owner awaits.

use std::fmt;
use std::ops::Deref;
use std::pin::Pin;
use std::task::{Context, Poll};

use depute_messages::output::{Output, Status};
use depute_messages::{Caller, Report};
use tokio::sync::oneshot;

use super::RunHandle;

/// A run in progress. Await it for its [`Report`], which comes once the whole tree has stopped.
/// It dereferences to a [`RunHandle`], to watch and steer it with.
///
/// Dropping it cancels the run, unless it only attached to one. The `on_finish` sink gets the report all the same.
#[must_use = "dropping a run cancels it"]
pub struct Run {
    handle: RunHandle,
    /// The root, with the host's data.
    caller: Caller,
    report: oneshot::Receiver<Report>,
}

impl Run {
    pub(super) fn new(handle: RunHandle, caller: Caller, report: oneshot::Receiver<Report>) -> Self {
        Self { handle, caller, report }
    }

    /// A handle for another task, which does not keep the run going.
    pub fn handle(&self) -> RunHandle {
        self.handle.clone()
    }
}

/// The report of a run whose own report cannot be had, for the reason `why`.
pub(super) fn lost(root: &Caller, why: String) -> Report {
    let mut output = Output::empty(root, Default::default(), Status::Error);
    output.error = why;
    Report::new(root, output, Default::default())
}

impl Deref for Run {
    type Target = RunHandle;

    fn deref(&self) -> &RunHandle {
        &self.handle
    }
}

impl Future for Run {
    type Output = Report;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Report> {
        let why = || "the tokio runtime shut down under the run, and its bill is lost".to_owned();
        Pin::new(&mut self.report).poll(context).map(|report| report.unwrap_or_else(|_| lost(&self.caller, why())))
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if !self.is_attached() && !self.caller.is_stopping() {
            self.cancel();
        }
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").field("id", &self.id()).finish_non_exhaustive()
    }
}
