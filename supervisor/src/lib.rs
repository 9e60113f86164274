//! The supervision tree: the runtime, its runs, their nodes, and the gateway between a parent and a child.
//!
//! Imports run one way: `api` → `durable`, `pools` → `tree` → `catalog` → `error`.
//!
//! This crate is internal to depute and may change in any release. Depend on `depute`.

mod api;
mod catalog;
mod durable;
mod error;
mod pools;
mod tree;

pub use api::{
    Difference, ExtractError, Load, Map, MapBuilder, MapHandle, MapItem, MapProgress, Replay, Run, RunBuilder,
    RunHandle, Runtime, RuntimeBuilder, Worker,
};
pub use catalog::survey::{Obstacle, RefusedRoutes, Standing, Survey};
pub use depute_actors::Events;
pub use depute_actors::budget::Account;
pub use depute_actors::fault::{Checkpoint, Fault};
pub use depute_messages::Wait;
pub use durable::map::MapResult;
pub use durable::{GroupBy, Journal, Recording, RunSummary, Settlement, Span, SpanKind, StoredRun, StoredSession};
pub use error::{BuildError, StartError};
pub use tree::RestartPolicy;
