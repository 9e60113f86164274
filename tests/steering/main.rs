//! Children in the background, as a parent's model and the host steer them, on a paused clock.

#[path = "../core/cast.rs"]
#[allow(dead_code, reason = "the core's tests use the rest")]
mod cast;
#[path = "../journal/disk.rs"]
#[allow(dead_code, reason = "the journal's tests use the rest")]
mod disk;
mod script;

mod cancelling;
mod continuing;
mod host;
mod resuming;
mod starting;
mod survival;
mod waiting;
