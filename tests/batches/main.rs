//! Maps, the problems of a report, and stored runs by their labels, through the public API.

#[path = "../support/mod.rs"]
mod support;

mod map;
mod problems;
mod stored;

use support::{broker, cast, disk};
