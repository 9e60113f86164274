//! The provider against scripted and strict servers on loopback.
#![cfg(feature = "providers")]

mod amendments;
mod attachments;
mod bodies;
mod caching;
mod connections;
mod costs;
mod counting;
mod endings;
mod failures;
mod formats;
mod headers;
mod long_work;
mod model_settings;
mod replies;
mod requests;
mod schemas;
mod server;
mod session;
mod settings;
mod strict;
mod unseen;
