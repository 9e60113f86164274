//! What a server that embeds depute relies on, through the public API, on a paused clock.

#[path = "../support/mod.rs"]
mod support;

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

use support::cast;
