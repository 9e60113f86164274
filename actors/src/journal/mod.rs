//! A run's journal: the records that it is made of, and the task that commits them.

mod committer;
mod record;
mod scribe;
mod tenure;
mod wait;
mod writer;

pub use record::{Charter, Fact, Hit, Record, Relayed, Work, check_nesting};
pub use scribe::{Closed, Scribe};
pub use tenure::Tenure;
pub use wait::{Wait, Waiting};
pub use writer::Writer;
