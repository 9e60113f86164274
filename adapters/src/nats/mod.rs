//! Pools over NATS. JetStream queues and balances the jobs and keeps what is large; a job's own
//! frames go as plain messages, since its two ends repeat whatever is lost.

mod builder;
mod envelope;
#[cfg(test)]
mod envelope_tests;
mod frame_store;
mod presence;
mod queue;
mod sizes;

use std::fmt;
use std::sync::Arc;

use async_nats::connection::State;
use async_nats::{Client, StatusCode, jetstream};
use depute_messages::remote::{Frame, Heard, Inbox, JobId, PoolError, Queue, Side, Transport};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::Semaphore;

pub use self::builder::NatsBuilder;
use self::envelope::Content;
use self::frame_store::FrameStore;
use self::presence::PresenceProbes;
use self::queue::PoolConsumer;

/// How many offers are under way at once. The frames of running jobs share the connection, and would wait behind more.
const OFFERS: usize = 8;

/// A connection to a NATS server with JetStream, for a runtime's builder. Clones share it, and it
/// connects again by itself.
#[derive(Clone)]
pub struct Nats {
    client: Client,
    jetstream: jetstream::Context,
    frame_store: FrameStore,
    probes: Arc<PresenceProbes>,
    offering: Arc<Semaphore>,
}

impl Nats {
    /// Connects to `nats://HOST:PORT` or `tls://HOST:PORT`, or to several with commas between
    /// them. A URL may hold `user:password@` or `token@`.
    pub async fn connect(urls: impl Into<String>) -> Result<Self, PoolError> {
        Self::builder(urls).connect().await
    }

    /// As [`connect`](Self::connect), with credentials or certificates.
    pub fn builder(urls: impl Into<String>) -> NatsBuilder {
        NatsBuilder::new(urls.into())
    }

    async fn over(client: Client) -> Result<Self, PoolError> {
        let jetstream = jetstream::new(client.clone());
        queue::stream(&jetstream).await?;
        let frame_store = FrameStore::open(client.clone(), &jetstream).await?;
        Ok(Self { client, jetstream, frame_store, probes: Arc::default(), offering: Arc::new(Semaphore::new(OFFERS)) })
    }
}

fn unavailable<E: fmt::Display>(what: &str) -> impl Fn(E) -> PoolError {
    move |error| PoolError::Unavailable(format!("{what}: {error}"))
}

fn subject(job: JobId, side: Side) -> String {
    format!("depute.job.{job}.{}", if side == Side::Owner { "owner" } else { "worker" })
}

fn left_for(job: JobId) -> String {
    format!("ending-{job}")
}

impl Transport for Nats {
    fn offer<'a>(&'a self, pool: &'a str, job: JobId) -> BoxFuture<'a, Result<(), PoolError>> {
        Box::pin(async move {
            let _turn = self.offering.acquire().await;
            queue::offer(&self.jetstream, pool, job).await
        })
    }

    fn is_staffed<'a>(&'a self, pool: &'a str) -> BoxFuture<'a, bool> {
        self.probes.is_staffed(&self.client, pool).boxed()
    }

    fn join<'a>(&'a self, pool: &'a str) -> BoxFuture<'a, Result<Box<dyn Queue>, PoolError>> {
        Box::pin(async move { Ok(Box::new(PoolConsumer::join(self.jetstream.clone(), pool).await?) as _) })
    }

    fn listen(&self, job: JobId, side: Side) -> BoxFuture<'_, Result<Inbox, PoolError>> {
        Box::pin(async move {
            let messages = self.client.subscribe(subject(job, side)).await.map_err(unavailable("cannot subscribe"))?;
            let frame_store = self.frame_store.clone();
            let heard = messages.filter_map(move |message| {
                let frame_store = frame_store.clone();
                // Boxed, so that a job that waits does not keep room for the object store's client.
                Box::pin(async move {
                    match message.status {
                        Some(StatusCode::NO_RESPONDERS) => Some(Heard::Nobody),
                        _ => frame_store.unwrap(&message.payload).await.map(Heard::Frame),
                    }
                })
            });
            Ok(heard.boxed())
        })
    }

    fn send(&self, job: JobId, from: Side, frame: Frame) -> BoxFuture<'_, Result<(), PoolError>> {
        Box::pin(async move {
            let to = if from == Side::Owner { Side::Worker } else { Side::Owner };
            let (may_be_last, payload) = (matches!(frame, Frame::Down(_)), self.frame_store.wrap(frame).await?);
            // With a subject to reply to, the server says if nobody listens.
            let sent = self.client.publish_with_reply(subject(job, to), subject(job, from), payload.into()).await;
            sent.map_err(unavailable("cannot send"))?;
            // The client only queues it, and an owner's process may exit next. In an outage a flush would wait it out.
            if may_be_last && self.client.connection_state() == State::Connected {
                self.client.flush().await.map_err(unavailable("cannot send"))?;
            }
            Ok(())
        })
    }

    fn leave(&self, job: JobId, frame: Frame) -> BoxFuture<'_, Result<(), PoolError>> {
        Box::pin(async move { self.frame_store.put(&left_for(job), &envelope::seal(&Content::Frame(frame))?).await })
    }

    fn collect(&self, job: JobId) -> BoxFuture<'_, Option<Frame>> {
        Box::pin(async move { self.frame_store.get(&left_for(job)).await })
    }
}

impl fmt::Debug for Nats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Nats").field("state", &self.client.connection_state()).finish_non_exhaustive()
    }
}
