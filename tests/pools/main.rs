//! Children in pools, over a broker in memory and under a paused clock.

#[path = "../support/mod.rs"]
mod support;

mod world;

mod budget;
mod faults;
mod gate;
mod resume;
mod storm;
mod tree;

use support::{broker, cast, disk};
