//! Pools, with real workers and a real NATS server for each test. `.ci/nats` provides the server.

mod access;
mod endings;
mod model;
mod process;
mod server;
mod site;
mod storm;
mod usage;
mod wire;
