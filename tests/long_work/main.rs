//! Compaction, handles and closing answers, through the public API, on a paused clock.

#[path = "../support/mod.rs"]
mod support;

mod closing;
mod compaction;
mod handles;
mod journal;
mod world;

use support::{broker, cast, disk};
