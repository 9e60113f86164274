//! The MCP client, against a stand-in server. `.ci/mcp` adds the tests against real ones.
#![cfg(unix)]

mod calls;
mod config;
mod faults;
mod http;
mod processes;
mod real;
mod stand_in;
mod world;
