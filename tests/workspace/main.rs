//! Rules on arguments, the file tools among siblings, and commands. The tests in `sandbox` need bubblewrap.
#![cfg(unix)]

#[path = "../support/mod.rs"]
mod support;

mod commands;
mod order;
mod rules;
#[cfg(target_os = "linux")]
mod sandbox;
mod world;

use support::{broker, cast, disk};
