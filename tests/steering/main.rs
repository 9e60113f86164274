//! Children in the background, as a parent's model and the host steer them, on a paused clock.

#[path = "../support/mod.rs"]
mod support;

mod script;

mod cancelling;
mod continuing;
mod host;
mod resuming;
mod starting;
mod survival;
mod waiting;

use support::{cast, disk};
