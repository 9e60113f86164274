//! What a parent and a worker say to each other, and what carries it.
//!
//! A *job* is one delegation to a pool. Its *owner* is the node that stands for the child in the
//! parent's tree. The queue holds only the job's id: the worker that draws it asks the owner for the
//! rest, so a job whose owner no longer wants it never starts.

mod frame;
mod transport;

pub use frame::{Answer, Down, Frame, JobId, Lineage, Note, Question, Up, Worst};
pub use transport::{Heard, Inbox, Offer, PoolError, Queue, Side, Transport};
