//! The handle of a run in progress.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use depute_messages::output::{Output, Status};
use depute_messages::{Report, RunId};
use tokio::sync::oneshot;

use crate::live::Root;

/// A run in progress. Await it for its [`Report`], which comes once the whole tree has stopped.
///
/// Dropping it cancels the run. The `on_finish` sink gets the report all the same.
#[must_use = "dropping a run cancels it"]
pub struct Run {
    pub(crate) root: Arc<Root>,
    pub(crate) report: oneshot::Receiver<Report>,
}

impl Run {
    /// The run's id.
    pub fn id(&self) -> RunId {
        self.root.caller.run()
    }

    /// Cancels the run. Nothing new starts from now on; await the run to know that it has stopped.
    pub fn cancel(&self) {
        self.root.cancel();
    }
}

impl Future for Run {
    type Output = Report;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Report> {
        Poll::Ready(ready!(Pin::new(&mut self.report).poll(context)).unwrap_or_else(|_| {
            let mut output = Output::empty(&self.root.caller, Default::default(), Status::Error);
            output.error = "the tokio runtime shut down under the run, and its bill is lost".to_owned();
            Report::new(&self.root.caller, output, Default::default())
        }))
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if !self.root.caller.is_stopping() {
            self.cancel();
        }
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").field("id", &self.id()).finish_non_exhaustive()
    }
}
