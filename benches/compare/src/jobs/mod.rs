//! The workloads, a file each. A job does its work once, checks that all of it was done, and returns one figure.

pub mod binary;
pub mod cancel;
mod crowd;
pub mod fan_out;
pub mod journal;
pub mod long_session;
mod loopback;
pub mod overshoot;
pub mod parked;
pub mod pool;
pub mod round_trip;

use std::time::{Duration, Instant};

/// How long a child's model takes, in the jobs that are timed by the clock.
const LATENCY: Duration = Duration::from_millis(50);

fn ms_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}
