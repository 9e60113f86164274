//! The provider against scripted and strict servers on loopback.
#![cfg(feature = "providers")]

mod amendments;
mod caching;
mod connections;
mod counting;
mod endings;
mod failures;
mod formats;
mod replies;
mod requests;
mod schemas;
mod server;
mod session;
mod settings;
mod strict;
mod unseen;
