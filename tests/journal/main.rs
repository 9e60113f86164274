//! Runs that outlive their process, through the public API.

#[path = "../support/mod.rs"]
mod support;

mod accounts;
mod conversations;
mod crashes;
mod draining;
mod ids;
mod memory;
mod owners;
mod records;
mod replay;
mod resume;
mod sqlite;
mod timeline;
mod withdrawn;

use support::{cast, disk};
