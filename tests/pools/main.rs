//! Children in pools, over a broker in memory and under a paused clock.

mod broker;
#[path = "../core/cast.rs"]
#[allow(dead_code, reason = "the core's tests use the rest")]
mod cast;
#[path = "../journal/disk.rs"]
#[allow(dead_code, reason = "the journal's tests use the rest")]
mod disk;
mod world;

mod budget;
mod faults;
mod gate;
mod resume;
mod storm;
mod tree;
