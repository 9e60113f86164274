//! A run's state, which is a fold of its facts.
//!
//! [`TreeState::apply`] is the only way that the state changes, and has no I/O and no clock. A running run calls it
//! through its [`Recorder`], which journals the fact in the same step. A resume, `show` and the owner of a pool's
//! job apply stored or relayed facts with the same function.
//!
//! This module imports no other module of the crate.

mod children;
mod digest;
mod entry;
mod fact;
mod handles;
mod inbox;
mod log;
#[cfg(test)]
mod log_tests;
mod record;
mod recorder;
mod repeat;
mod report;
mod session;
pub(crate) mod shorten;
mod tree;
#[cfg(test)]
mod tree_tests;
mod view;

pub use children::{NamedChild, NamedChildren};
pub use digest::RequestDigest;
pub use entry::{Edit, Ending, Entry, Flaw, Summary};
pub use fact::{ChainEnd, Earlier, Fact, Hit, Relayed, RunSpec, Work};
pub use handles::Handles;
pub use inbox::{Inbox, Raised};
pub use log::{Log, Step};
pub use record::{Record, check_nesting};
pub use recorder::{Clock, Closed, FactSink, Observer, Recorder, Transaction};
pub use session::{Progress, SessionState, headline};
pub use tree::TreeState;
pub use view::{InputBound, Size, View};
pub(crate) use view::{bound_of, bytes_of};
