//! The runs in progress: the top of the tree, which admits them, delivers their reports and shuts them down.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use depute_actors::contain;
use depute_messages::{Caller, Report, RunId, SessionId, Stop};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::timeout;

use super::RunHandle;
use crate::error::StartError;

/// The host's `on_finish`.
pub(crate) type Sink = Box<dyn Fn(Report) -> BoxFuture<'static, ()> + Send + Sync>;

pub(crate) struct Live {
    runs: Mutex<Runs>,
    idle: Notify,
    max_runs: usize,
    sink: Option<Sink>,
    /// How long a report waits for the sink before the run's handle gets it anyway.
    patience: Duration,
}

/// A run, and for one of its jobs, the job's child.
type Key = (RunId, Option<SessionId>);

fn key(root: &RunHandle) -> Key {
    (root.id(), root.caller().parent().map(|_| root.caller().session()))
}

#[derive(Default)]
struct Runs {
    roots: HashMap<Key, RunHandle>,
    /// How many places are kept for runs that are starting.
    reserved: usize,
    closed: bool,
}

/// A place among the live runs, for one that is starting.
pub(crate) struct Place(Option<Arc<Live>>);

impl Drop for Place {
    fn drop(&mut self) {
        self.0.iter().for_each(|live| live.runs.lock().reserved -= 1);
    }
}

/// A run's entry among the live ones, until its report has been to the sink.
struct Registration(Arc<Live>, RunHandle);

/// Takes a run's one report to the sink and to its handle.
pub(crate) struct Delivery {
    registration: Registration,
    handle: oneshot::Sender<Report>,
}

impl Live {
    pub(crate) fn new(max_runs: usize, sink: Option<Sink>, patience: Duration) -> Arc<Self> {
        Arc::new(Self { runs: Mutex::default(), idle: Notify::new(), max_runs, sink, patience })
    }

    pub(crate) fn count(&self) -> usize {
        self.runs.lock().roots.len()
    }

    pub(crate) fn has_room(&self) -> Result<(), StartError> {
        self.room().map(drop)
    }

    /// How many more runs it would admit.
    pub(crate) fn room(&self) -> Result<usize, StartError> {
        self.room_in(&self.runs.lock())
    }

    fn room_in(&self, runs: &Runs) -> Result<usize, StartError> {
        let taken = runs.roots.len() + runs.reserved;
        match runs.closed {
            true => Err(StartError::ShuttingDown),
            false if taken >= self.max_runs => Err(StartError::Overloaded { max_runs: self.max_runs }),
            false => Ok(self.max_runs - taken),
        }
    }

    pub(crate) fn reserve(self: &Arc<Self>) -> Result<Place, StartError> {
        let mut runs = self.runs.lock();
        self.room_in(&runs)?;
        runs.reserved += 1;
        Ok(Place(Some(self.clone())))
    }

    /// Registers a run, in its `place` if it has one.
    pub(crate) fn admit(
        self: &Arc<Self>,
        caller: &Caller,
        place: Option<Place>,
    ) -> Result<(RunHandle, Delivery, oneshot::Receiver<Report>), StartError> {
        let root = RunHandle::new(caller);
        {
            let mut runs = self.runs.lock();
            runs.reserved -= usize::from(place.and_then(|mut place| place.0.take()).is_some());
            self.room_in(&runs)?;
            let Entry::Vacant(registration) = runs.roots.entry(key(&root)) else {
                return Err(StartError::InProgress(root.id()));
            };
            registration.insert(root.clone());
        }
        let (handle, report) = oneshot::channel();
        Ok((root.clone(), Delivery { registration: Registration(self.clone(), root), handle }, report))
    }

    pub(crate) async fn shutdown(&self, grace: Duration, cause: Stop) {
        self.runs.lock().closed = true;
        if timeout(grace, self.until_idle()).await.is_err() {
            self.runs.lock().roots.values().for_each(|root| root.stop(cause));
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
    pub(crate) fn deliver(self, report: Report) {
        let Self { registration, handle } = self;
        // A job's bill is in the report of the run that it is a job of.
        let sink = registration.0.sink.as_ref().filter(|_| !report.resumable && key(&registration.1).1.is_none());
        let Some(tokio) = sink.and_then(|_| tokio::runtime::Handle::try_current().ok()) else {
            // The registration goes first, so that whoever gets this report has room for their next run.
            drop(registration);
            return drop(handle.send(report));
        };
        let (patience, copy) = (registration.0.patience, report.clone());
        let sunk = tokio.spawn(async move {
            let Registration(live, root) = &registration;
            if let Some(sink) = &live.sink
                && let Err(panic) = contain(async { sink(copy).await }).await
            {
                tracing::error!(run = %root.id(), panic, "the on_finish sink panicked");
            }
        });
        tokio.spawn(async move {
            let _ = timeout(patience, sunk).await;
            let _ = handle.send(report);
        });
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let mut runs = self.0.runs.lock();
        runs.roots.remove(&key(&self.1));
        if runs.closed && runs.roots.is_empty() {
            self.0.idle.notify_waiters();
        }
    }
}
