//! What a host's `tracing` subscriber and `metrics` recorder see.
//!
//! A binary of its own, because a subscriber that sees every thread is process-wide.

#[path = "../core/cast.rs"]
#[allow(dead_code, reason = "the core's tests use the rest")]
mod cast;
mod subscriber;

mod measures;
mod spans;
