//! The provider against a scripted server on loopback.
#![cfg(feature = "providers")]

mod counting;
mod failures;
mod replies;
mod requests;
mod server;
mod session;
mod settings;
