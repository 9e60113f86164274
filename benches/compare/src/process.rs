//! What the operating system says that a process has used.

use std::fs;

use anyhow::{Context, Result};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

/// User and system time of all threads of this process.
pub fn cpu_us() -> Result<f64> {
    cpu_us_of(UsageWho::RUSAGE_SELF)
}

/// User and system time of the child processes that have been waited for.
pub fn children_cpu_us() -> Result<f64> {
    cpu_us_of(UsageWho::RUSAGE_CHILDREN)
}

fn cpu_us_of(who: UsageWho) -> Result<f64> {
    let usage = getrusage(who)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64)
}

pub fn resident_kib() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status").context("memory is read from /proc, so it needs Linux")?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next());
    Ok(kib.context("/proc/self/status has no VmRSS")?.parse()?)
}
