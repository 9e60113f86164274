//! Runs that outlive their process, through the public API.

#[path = "../core/cast.rs"]
#[allow(dead_code, reason = "the core's tests use the rest")]
mod cast;
mod disk;

mod accounts;
mod crashes;
mod ids;
mod memory;
mod owners;
mod records;
mod resume;
mod sqlite;
mod timeline;
mod withdrawn;
