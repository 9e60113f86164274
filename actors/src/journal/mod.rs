//! A run's journal: the records that it is made of, and the task that commits them.

mod record;
mod writer;

pub use record::{Charter, Fact, Record, Work};
pub use writer::{Tenure, Writer};
