//! A session's history: a log of steps, from which its transcript and its next step both follow.

mod actor;
mod entry;
mod log;
#[cfg(test)]
mod log_tests;
pub(crate) mod shorten;

pub use actor::{HistoryActor, HistoryMessage, Keepsake};
pub use entry::{Ending, Entry};
pub use log::{InputBound, Log, Step};
