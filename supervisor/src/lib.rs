//! The supervision tree: the runtime, its runs, their nodes, and the gateway between a parent and a child.
//!
//! This crate is internal to depute and may change in any release. Depend on `depute`.

mod builder;
mod cache;
mod catalog;
mod error;
mod extract;
mod gateway;
mod handle;
mod journal;
mod launch;
mod live;
mod models;
mod node;
mod registry;
mod remote;
mod restart;
mod run;
mod run_builder;
mod runtime;
mod seat;
mod settings;
mod steering;
mod survey;

pub use builder::RuntimeBuilder;
pub use depute_actors::Events;
pub use depute_actors::budget::Account;
pub use depute_actors::fault::{Checkpoint, Fault};
pub use depute_actors::journal::Wait;
pub use error::{BuildError, StartError};
pub use extract::ExtractError;
pub use handle::RunHandle;
pub use journal::{Journal, RunSummary, Span, SpanKind, StoredRun, StoredSession};
pub use launch::Settlement;
pub use remote::Worker;
pub use restart::RestartPolicy;
pub use run::Run;
pub use run_builder::RunBuilder;
pub use runtime::{Load, Runtime};
pub use survey::{Obstacle, RefusedRoutes, Standing, Survey};
