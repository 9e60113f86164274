//! What the tree needs of pools, at each end of a job.

use std::collections::BTreeSet;
use std::time::Duration;

use depute_actors::node::TaskGuard;
use depute_messages::{Approval, CallKey, Name};
use futures_util::future::BoxFuture;
use serde_json::Value;

use super::approval::Verdict;
use super::node::Node;

/// Has a node's session run by a worker.
pub(crate) trait JobRunner: Send + Sync {
    /// Starts a task that queues the job in `pool`, follows it, and ends the node.
    fn launch(&self, node: TaskGuard<Node>, pool: Name);

    /// How long a job's worker may be silent before it is given up.
    fn worker_timeout(&self) -> Duration;
}

/// On a worker, the owner of the job that a run is.
pub(crate) trait JobOwner: Send + Sync {
    /// The pool that the worker serves.
    fn pool(&self) -> &Name;

    /// The most grace that the job's writes get, so that they end before the owner gives up.
    fn grace(&self) -> Duration;

    /// Whether the owner has an approver.
    fn approves(&self) -> bool;

    /// The rules for the calls about which the owner need not be asked.
    fn approved(&self) -> &BTreeSet<Name>;

    /// Asks the owner about the call `key`, whose arguments before the hooks were `asked`.
    fn approve<'a>(&'a self, approval: &'a Approval, key: CallKey, asked: &'a Value) -> BoxFuture<'a, Verdict>;

    /// Gives up the job's place among the worker's few, since it now waits for another pool. Pools that wait for
    /// each other would otherwise run out of places.
    fn leave_slot(&self);
}
