//! The workers of a run: its budget actor, each node's session and history, and the state that they share.
//!
//! Each actor is a thin shell around a plain struct that makes the decisions. No handler awaits. Whatever takes
//! time runs as a task that belongs to the node, and so outlives a crashed session.
//!
//! This crate is internal to depute and may change in any release. Depend on `depute`.

pub mod budget;
mod events;
pub mod fault;
pub mod history;
pub mod limits;
pub mod node;
pub mod session;
mod spawn;
pub mod state;
pub mod telemetry;
mod untrusted;

pub use events::{Bus, Events};
pub use spawn::spawn_now;
pub use untrusted::{contain, run_hooks};
