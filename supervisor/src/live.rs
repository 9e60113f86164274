//! The runs in progress: the top of the tree, which admits them, delivers their reports and shuts them down.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use depute_actors::contain;
use depute_messages::{Caller, Report, RunId, Stop};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use ractor::ActorRef;
use tokio::sync::{Notify, oneshot};
use tokio::time::timeout;

use crate::StartError;
use crate::node::{self, NodeMessage};

/// The host's `on_finish`.
pub(crate) type Sink = Box<dyn Fn(Report) -> BoxFuture<'static, ()> + Send + Sync>;

/// The way to a run's root.
pub(crate) struct Root {
    pub(crate) caller: Caller,
    node: OnceLock<ActorRef<NodeMessage>>,
}

pub(crate) struct Live {
    runs: Mutex<Runs>,
    idle: Notify,
    max_runs: usize,
    sink: Option<Sink>,
    /// How long a report waits for the sink before the run's handle gets it anyway.
    patience: Duration,
}

#[derive(Default)]
struct Runs {
    roots: HashMap<RunId, Arc<Root>>,
    closed: bool,
}

/// A run's place among the live ones, until its report has been to the sink.
struct Place(Arc<Live>, Arc<Root>);

/// Takes a run's one report to the sink and to its handle.
pub(crate) struct Delivery {
    place: Place,
    handle: oneshot::Sender<Report>,
}

impl Root {
    pub(crate) fn cancel(&self) {
        // Marked first: if the node is not known yet, it will see the mark when it starts.
        self.caller.mark(Stop::Cancelled);
        node::stop(&self.caller, self.node.get(), Stop::Cancelled);
    }
}

impl Live {
    pub(crate) fn new(max_runs: usize, sink: Option<Sink>, patience: Duration) -> Arc<Self> {
        Arc::new(Self { runs: Mutex::default(), idle: Notify::new(), max_runs, sink, patience })
    }

    pub(crate) fn count(&self) -> usize {
        self.runs.lock().roots.len()
    }

    pub(crate) fn admit(
        self: &Arc<Self>,
        caller: Caller,
    ) -> Result<(Arc<Root>, Delivery, oneshot::Receiver<Report>), StartError> {
        let root = Arc::new(Root { caller, node: OnceLock::new() });
        {
            let mut runs = self.runs.lock();
            if runs.closed {
                return Err(StartError::ShuttingDown);
            }
            if runs.roots.len() >= self.max_runs {
                return Err(StartError::Overloaded { max_runs: self.max_runs });
            }
            runs.roots.insert(root.caller.run(), root.clone());
        }
        let (handle, report) = oneshot::channel();
        Ok((root.clone(), Delivery { place: Place(self.clone(), root), handle }, report))
    }

    pub(crate) async fn shutdown(&self, grace: Duration) {
        self.runs.lock().closed = true;
        if timeout(grace, self.until_idle()).await.is_err() {
            self.runs.lock().roots.values().for_each(|root| root.cancel());
            self.until_idle().await;
        }
    }

    async fn until_idle(&self) {
        let idle = self.idle.notified();
        if self.count() > 0 {
            idle.await;
        }
    }
}

impl Delivery {
    pub(crate) fn root_is(&self, node: ActorRef<NodeMessage>) {
        self.place.1.node.get_or_init(|| node);
    }

    pub(crate) fn deliver(self, report: Report) {
        let Self { place, handle } = self;
        let Some(tokio) = place.0.sink.as_ref().and_then(|_| tokio::runtime::Handle::try_current().ok()) else {
            // The place goes first, so that whoever gets this report has room for their next run.
            drop(place);
            return drop(handle.send(report));
        };
        let (patience, copy) = (place.0.patience, report.clone());
        let sunk = tokio.spawn(async move {
            let Place(live, root) = &place;
            if let Some(sink) = &live.sink
                && let Err(panic) = contain(async { sink(copy).await }).await
            {
                tracing::error!(run = %root.caller.run(), panic, "the on_finish sink panicked");
            }
        });
        tokio.spawn(async move {
            let _ = timeout(patience, sunk).await;
            let _ = handle.send(report);
        });
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut runs = self.0.runs.lock();
        runs.roots.remove(&self.1.caller.run());
        if runs.closed && runs.roots.is_empty() {
            self.0.idle.notify_waiters();
        }
    }
}
