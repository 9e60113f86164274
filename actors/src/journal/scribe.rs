//! Where a run's facts go.

use depute_messages::SessionId;
use depute_messages::store::StoreError;
use futures_util::future::BoxFuture;

use super::Fact;

/// Hears whether all was stored, once the run has been let go.
pub type Closed = Box<dyn FnOnce(Result<(), StoreError>) + Send>;

/// Takes down a run's facts, in order: for a store, or on a worker, for the owner of the job.
pub trait Scribe: Send + Sync {
    /// The run's running time, in milliseconds.
    fn now(&self) -> u64;

    /// Adds a fact, and does not wait for it.
    fn record(&self, of: SessionId, fact: Fact);

    /// Adds facts of which all are stored, or none.
    fn record_all(&self, facts: Vec<(SessionId, Fact)>);

    /// Waits until all that is recorded so far is stored, under a lease that still holds. If it
    /// cannot be, this never returns: the run is being stopped.
    fn stored(&self) -> BoxFuture<'_, ()>;

    /// Adds the `last` fact of the root, if it has ended, and lets the run go.
    fn close(&self, last: Option<Fact>, summary: String, closed: Closed);
}
