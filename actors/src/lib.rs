//! The workers of a run: its budget actor, and each node's session and history.
//!
//! Each actor is a thin shell around a plain struct that makes the decisions. No handler awaits:
//! whatever takes time is a *flight*, a task that belongs to the node and outlives a crashed session.
//!
//! This crate is internal to depute and may change in any release. Depend on `depute`.

pub mod budget;
mod desk;
mod events;
pub mod fault;
mod flight;
pub mod history;
pub mod journal;
mod meter;
mod pauses;
mod permits;
mod quotas;
pub mod session;
mod spawn;
mod surcharges;
pub mod telemetry;
mod untrusted;
pub mod uplink;

pub use desk::{Desk, RunShared, Services};
pub use events::{Bus, Events};
pub use flight::{Flight, Node};
pub use meter::Meter;
pub use permits::Permits;
pub use spawn::spawn_now;
pub use untrusted::{contain, run_hooks};
