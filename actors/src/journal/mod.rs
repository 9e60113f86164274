//! A run's journal: the records that it is made of, and the task that commits them.

mod record;
mod scribe;
mod wait;
mod writer;

pub use record::{Charter, Fact, Hit, Record, Relayed, Work};
pub use scribe::{Closed, Scribe};
pub use wait::{Wait, Waiting};
pub use writer::{Tenure, Writer};
