//! `depute run`, driven as a user drives it, against a scripted model on loopback.

mod endings;
mod models;
mod money;
mod output;
mod settings;
mod world;
