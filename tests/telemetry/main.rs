//! What a host's `tracing` subscriber and `metrics` recorder see.
//!
//! A binary of its own, because a subscriber that sees every thread is process-wide.

#[path = "../support/mod.rs"]
mod support;

mod subscriber;

mod measures;
mod spans;

use support::cast;
