//! The inbox and messages, through the public API, on a paused clock.

#[path = "../support/mod.rs"]
mod support;

mod approvals;
mod crashes;
mod limits;
mod messages;
mod pools;
mod questions;
mod waiting;
mod world;

use support::{broker, cast, disk};
