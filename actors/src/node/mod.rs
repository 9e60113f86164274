//! A node as its session and its tasks see it. The node's actor is in the supervisor.

mod context;
mod pause;
mod spending;
mod task;
mod wait;

pub(crate) use context::Place;
pub use context::{NodeContext, RunShared, Services, Streamed};
pub use pause::Pausing;
pub use spending::Spending;
pub use task::{SessionNode, TaskGuard, paced, spawn_in_order};
pub use wait::Waiting;
