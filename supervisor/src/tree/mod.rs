//! A run while this process runs it: its nodes, the gateway between them, and their calls.
//!
//! This module knows nothing of stores, transports or the public handles. It reaches pools through the traits of
//! `remote`, and the journal through the run's recorder.

pub(crate) mod approval;
mod batch;
pub(crate) mod cache;
mod calls;
pub(crate) mod children;
mod gateway;
mod idle;
pub(crate) mod node;
mod remote;
mod restart;
mod run;
mod settings;

pub(crate) use self::remote::{JobOwner, JobRunner};
pub use self::restart::RestartPolicy;
pub(crate) use self::run::{RunContext, check_context, check_posture};
pub(crate) use self::settings::{DEFAULT_TOKENS, Settings};
