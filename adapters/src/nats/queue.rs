//! The queue of jobs: one work-queue stream, a subject in it for each job, and a durable consumer for each pool.

use std::future::ready;
use std::time::Duration;

use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::jetstream::context::PublishErrorKind;
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::stream::{self, RetentionPolicy};
use async_nats::jetstream::{self, AckKind, Message};
use depute_messages::remote::{Frame, JobId, Offer, PoolError, Queue};
use futures_util::future::BoxFuture;
use futures_util::stream::{BoxStream, once};
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::envelope::{self, Content};
use super::frame_store::opened;
use super::presence::Presence;
use super::sizes::{self, Share};
use super::unavailable;

const STREAM: &str = "DEPUTE_JOBS";
/// An owner that still wants a job offers it again.
const KEPT: Duration = Duration::from_secs(24 * 3600);
/// An offer takes about 200 bytes. One that a full queue drops is offered again. The size is not round, so
/// that on a server with a small, round limit it leaves room for the object store.
const SHARE: Share = Share { parts: 16, most_bytes: 15 << 20 };
/// How long a worker has to settle a job that it drew, before another may draw it.
const ACK_WAIT: Duration = Duration::from_secs(5);
/// How long one draw waits for jobs.
const DRAW: Duration = Duration::from_secs(1);
/// How often a job is given out whose owner does not answer, as when it is connecting again.
const DELIVERIES: i64 = 3;

/// A stream that an operator has made, with replicas say, is taken as it is.
pub(super) async fn stream(jetstream: &jetstream::Context) -> Result<stream::Stream, PoolError> {
    let config = stream::Config {
        name: STREAM.to_owned(),
        subjects: vec!["depute.queue.*.*".to_owned()],
        retention: RetentionPolicy::WorkQueue,
        max_age: KEPT,
        ..Default::default()
    };
    match jetstream.get_or_create_stream(config.clone()).await {
        Err(error) if sizes::is_demanded(&error) => sizes::make(jetstream, config, SHARE).await,
        stream => stream.map_err(unavailable("cannot use JetStream; is it on (`-js`)?")),
    }
}

pub(super) async fn offer(jetstream: &jetstream::Context, pool: &str, job: JobId) -> Result<(), PoolError> {
    let payload = envelope::seal(&Content::Frame(Frame::Offer(job)))?;
    let unless_there = PublishMessage::build().payload(payload.into()).expected_last_subject_sequence(0);
    let stored = async { jetstream.send_publish(format!("depute.queue.{pool}.{job}"), unless_there).await?.await };
    match stored.await {
        Err(error) if error.kind() != PublishErrorKind::WrongLastSequence => {
            // The server may have come back without its data.
            if error.kind() == PublishErrorKind::StreamNotFound {
                stream(jetstream).await?;
            }
            Err(unavailable("cannot queue a job")(error))
        }
        _ => Ok(()),
    }
}

/// A worker's consumer of a pool's queue. While it exists, the pool is seen to have a worker.
pub(super) struct PoolConsumer {
    jetstream: jetstream::Context,
    pool: String,
    consumer: Mutex<PullConsumer>,
    _presence: Presence,
}

async fn consumer(jetstream: &jetstream::Context, pool: &str) -> Result<PullConsumer, PoolError> {
    let config = pull::Config {
        durable_name: Some(pool.to_owned()),
        filter_subject: format!("depute.queue.{pool}.*"),
        ack_wait: ACK_WAIT,
        max_ack_pending: -1,
        max_waiting: 16 * 1024,
        ..Default::default()
    };
    stream(jetstream).await?.get_or_create_consumer(pool, config).await.map_err(unavailable("cannot join the pool"))
}

impl PoolConsumer {
    pub(super) async fn join(jetstream: jetstream::Context, pool: &str) -> Result<Self, PoolError> {
        let consumer = Mutex::new(consumer(&jetstream, pool).await?);
        let _presence = Presence::show(jetstream.client(), pool).await?;
        Ok(Self { jetstream, pool: pool.to_owned(), consumer, _presence })
    }

    /// Pauses, and makes the consumer again in case the server has come back without it.
    async fn recover(&self) {
        sleep(DRAW / 4).await;
        if let Ok(Ok(consumer)) = timeout(DRAW, consumer(&self.jetstream, &self.pool)).await {
            *self.consumer.lock() = consumer;
        }
    }
}

impl Queue for PoolConsumer {
    fn draw(&self, most: usize) -> BoxStream<'_, Box<dyn Offer>> {
        let consumer = self.consumer.lock().clone();
        let drawn = once(async move { consumer.batch().max_messages(most).expires(DRAW).messages().await })
            .flat_map(|batch| match batch {
                Ok(messages) => messages.map(Result::ok).left_stream(),
                Err(_) => once(ready(None)).right_stream(),
            })
            // A server that went away, or that has no such consumer, never says that the draw is over.
            .take_until(sleep(DRAW * 2).then(|()| self.recover()));
        let offers = drawn.filter_map(async |message| match message {
            Some(message) => QueuedJob::read(message).await,
            None => self.recover().map(|()| None).await,
        });
        offers.boxed()
    }
}

struct QueuedJob(JobId, Message);

impl QueuedJob {
    async fn read(message: Message) -> Option<Box<dyn Offer>> {
        if let Some(Content::Frame(Frame::Offer(job))) = opened(&message.payload) {
            return Some(Box::new(Self(job, message)));
        }
        // One of a newer version may be for another worker.
        give_back(&message).await;
        None
    }
}

/// An acknowledgement that is lost only makes the job come again, and its owner then says that it is taken.
async fn give_back(message: &Message) {
    let is_spent = message.info().map_or(true, |info| info.delivered >= DELIVERIES);
    let _ = message.ack_with(if is_spent { AckKind::Ack } else { AckKind::Nak(Some(DRAW)) }).await;
}

impl Offer for QueuedJob {
    fn job(&self) -> JobId {
        self.0
    }

    fn settle(&self, done: bool) -> BoxFuture<'_, ()> {
        if done { self.1.ack().map(drop).boxed() } else { give_back(&self.1).boxed() }
    }
}
