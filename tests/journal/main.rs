//! Runs that outlive their process, through the public API.

#[path = "../core/cast.rs"]
#[allow(dead_code, reason = "the core's tests use the rest")]
mod cast;
mod disk;

mod crashes;
mod ids;
mod records;
mod resume;
mod sqlite;
mod timeline;
