//! What a message broker does for pools.

use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;

use super::{Frame, JobId};

/// Why the way to the pools cannot be set up or used. It holds no credentials.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PoolError {
    /// A setting is wrong or missing, so to try again will not help.
    #[error("{0}")]
    BadSetting(String),
    /// The server cannot be reached, or it refused.
    #[error("{0}")]
    Unavailable(String),
    /// A frame has more than so many bytes.
    #[error("it is over the limit of {} MiB for a frame", .0 >> 20)]
    TooLarge(usize),
}

/// One end of a job's conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    /// The node in the parent's tree.
    Owner,
    /// Whoever has drawn the job.
    Worker,
}

/// What comes to a [`Side`].
#[derive(Debug)]
pub enum Heard {
    /// A frame that is well formed.
    Frame(Frame),
    /// Nobody listened to a frame that this side sent.
    Nobody,
}

/// All that comes to one side of one job. To drop it is to stop listening.
pub type Inbox = BoxStream<'static, Heard>;

/// A job that a worker has drawn. Unless it is settled, the queue gives it out again.
pub trait Offer: Send + Sync {
    /// Which job.
    fn job(&self) -> JobId;

    /// Takes it off the queue if that is `done` with it, and else gives it back.
    fn settle(&self, done: bool) -> BoxFuture<'_, ()>;
}

/// A worker's place at a pool, which counts as staffed until this is dropped.
pub trait Queue: Send + Sync {
    /// Draws at `most` so many jobs. It ends within a few seconds, even with none.
    fn draw(&self, most: usize) -> BoxStream<'_, Box<dyn Offer>>;
}

/// Carries jobs and frames. It is internal: users take the one that depute has.
pub trait Transport: Send + Sync + 'static {
    /// Puts `job` into the queue of `pool`, unless it is there.
    fn offer<'a>(&'a self, pool: &'a str, job: JobId) -> BoxFuture<'a, Result<(), PoolError>>;

    /// Whether `pool` has a worker, busy or not.
    fn is_staffed<'a>(&'a self, pool: &'a str) -> BoxFuture<'a, bool>;

    /// Becomes a worker of `pool`.
    fn join<'a>(&'a self, pool: &'a str) -> BoxFuture<'a, Result<Box<dyn Queue>, PoolError>>;

    /// Listens as this `side` of `job`.
    fn listen(&self, job: JobId, side: Side) -> BoxFuture<'_, Result<Inbox, PoolError>>;

    /// Sends `frame` to the other side. It may be lost, but it does not overtake an earlier one.
    fn send(&self, job: JobId, from: Side, frame: Frame) -> BoxFuture<'_, Result<(), PoolError>>;

    /// Keeps a worker's last `frame` for an owner that is away.
    fn leave(&self, job: JobId, frame: Frame) -> BoxFuture<'_, Result<(), PoolError>>;

    /// What a worker has left for the owner of `job`.
    fn collect(&self, job: JobId) -> BoxFuture<'_, Option<Frame>>;
}
