//! Children that run in a pool, on other machines.
//!
//! Here such a child is a node with no session, whose one flight *owns* the job. On the worker it
//! is a run, whose journal and account are that owner. So the owner's ledger holds each request,
//! and its journal has each record, before the worker acts on it.

mod follow;
mod job;
mod mirror;
mod owner;
mod questions;
mod queueing;
mod relay;
mod terms;
mod worker;

use std::sync::Arc;
use std::time::Duration;

use depute_messages::remote::Transport;

pub(crate) use job::Job;
pub(crate) use owner::{Errand, launch};
pub(crate) use terms::{ForWorkers, Terms};
pub use worker::Worker;

/// A runtime's way to its pools.
pub(crate) struct Pools {
    pub(crate) transport: Arc<dyn Transport>,
    /// How long an owner goes without a word from a worker before it gives the job up.
    pub(crate) lease: Duration,
}

impl Pools {
    pub(crate) const LEASE: Duration = Duration::from_secs(15);
    pub(crate) const SHORTEST: Duration = Duration::from_secs(1);
    pub(crate) const LONGEST: Duration = Duration::from_secs(3600);
}

/// How often a worker speaks at least.
fn beat(lease: Duration) -> Duration {
    lease / 10
}

/// How long a worker goes on without a word from the owner. The rest of the lease is for its writes to end.
fn patience(lease: Duration) -> Duration {
    lease - lease / 3
}
