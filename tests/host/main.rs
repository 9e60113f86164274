//! What a server that embeds depute relies on, through the public API, on a paused clock.

#[path = "../core/cast.rs"]
#[allow(dead_code, reason = "the core's tests use the rest")]
mod cast;
mod fixtures;

mod accounts;
mod approver;
mod back_pressure;
mod hooks;
mod middleware;
mod open;
mod panics;
mod ready_made;
mod shutdown;
mod sink;
mod tenants;
mod tools;
