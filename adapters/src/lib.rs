//! The outside world, a cargo feature each: models, posture files, tools, stores and NATS. Middleware and test doubles
//! need none.
//!
//! This crate is internal to depute and may change in any release. Depend on `depute`.

#[cfg(feature = "commands")]
pub mod commands;
#[cfg(feature = "files")]
pub mod files;
#[cfg(any(feature = "local", feature = "mcp", feature = "providers"))]
mod fingerprint;
#[cfg(feature = "local")]
pub mod local;
#[cfg(feature = "mcp")]
pub mod mcp;
#[cfg(any(feature = "mcp", feature = "postures"))]
mod mcp_names;
pub mod middleware;
#[cfg(feature = "nats")]
pub mod nats;
#[cfg(feature = "postures")]
pub mod postures;
#[cfg(feature = "providers")]
pub mod provider;
#[cfg(any(feature = "mcp", feature = "providers"))]
mod secrets;
#[cfg(any(feature = "sqlite", feature = "postgres"))]
pub mod store;
pub mod testing;
#[cfg(any(feature = "mcp", feature = "providers"))]
mod variables;
#[cfg(any(feature = "commands", feature = "mcp"))]
mod watchdog;
