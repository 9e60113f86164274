//! The object store: frames that are too large for a message, and those that are left for an owner who is away.

use std::time::Duration;

use async_nats::jetstream::object_store::{Config, ObjectMetadata, ObjectStore};
use async_nats::jetstream::stream;
use async_nats::{Client, jetstream};
use depute_messages::remote::{Frame, PoolError};
use tokio::io::AsyncReadExt;
use tokio::time::timeout;

use super::envelope::{self, Content};
use super::sizes::{self, Share};
use super::unavailable;

const BUCKET: &str = "depute";
/// The stream that holds the bucket.
const STREAM: &str = "OBJ_depute";
const SHARE: Share = Share { parts: 2, most_bytes: 8 * envelope::LIMIT as i64 };
/// How long an ending waits for a parent to be resumed.
const KEPT: Duration = Duration::from_secs(7 * 24 * 3600);
/// A job hears nothing else while it waits for chunks, which the server may have lost.
const FETCH: Duration = Duration::from_secs(30);
const CHUNK_BYTES: usize = 128 * 1024;
/// More than the server stores beside a chunk, or as an object's description.
const OVERHEAD_BYTES: usize = 512;

#[derive(Clone)]
pub(super) struct FrameStore {
    client: Client,
    jetstream: jetstream::Context,
    store: ObjectStore,
}

/// A bucket that an operator has made, with replicas say, is taken as it is.
async fn bucket(jetstream: &jetstream::Context) -> Result<ObjectStore, PoolError> {
    if let Ok(store) = jetstream.get_object_store(BUCKET).await {
        return Ok(store);
    }
    let config = Config { bucket: BUCKET.to_owned(), max_age: KEPT, ..Config::default() };
    match jetstream.create_object_store(config).await {
        Err(error) if sizes::is_demanded(&error) => sized_bucket(jetstream).await,
        store => store.map_err(unavailable("cannot make the object store")),
    }
}

/// Makes the bucket's stream as the client would, except that the client's refuses what is new when it is full.
async fn sized_bucket(jetstream: &jetstream::Context) -> Result<ObjectStore, PoolError> {
    let config = stream::Config {
        name: STREAM.to_owned(),
        subjects: vec![format!("$O.{BUCKET}.C.>"), format!("$O.{BUCKET}.M.>")],
        max_age: KEPT,
        allow_rollup: true,
        allow_direct: true,
        ..Default::default()
    };
    sizes::make(jetstream, config, SHARE).await?;
    jetstream.get_object_store(BUCKET).await.map_err(unavailable("cannot make the object store"))
}

impl FrameStore {
    pub(super) async fn open(client: Client, jetstream: &jetstream::Context) -> Result<Self, PoolError> {
        Ok(Self { client, store: bucket(jetstream).await?, jetstream: jetstream.clone() })
    }

    /// The payload of a message that carries `frame`.
    pub(super) async fn wrap(&self, frame: Frame) -> Result<Vec<u8>, PoolError> {
        let bytes = envelope::seal(&Content::Frame(frame))?;
        if bytes.len() <= self.client.max_payload() {
            return Ok(bytes);
        }
        let name = format!("parcel-{:032x}", fastrand::u128(..));
        self.put(&name, &bytes).await?;
        envelope::seal(&Content::Stored(name))
    }

    /// The frame that a message carries. One that is malformed is logged.
    pub(super) async fn unwrap(&self, payload: &[u8]) -> Option<Frame> {
        match opened(payload)? {
            Content::Frame(frame) => Some(frame),
            Content::Stored(name) => {
                let frame = self.get(&name).await;
                if frame.is_none() {
                    tracing::warn!("cannot fetch a large frame from the object store");
                }
                // If that fails, it ages out.
                let store = self.store.clone();
                tokio::spawn(async move { store.delete(name).await });
                frame
            }
        }
    }

    pub(super) async fn put(&self, name: &str, mut bytes: &[u8]) -> Result<(), PoolError> {
        let chunk_size = CHUNK_BYTES.min(self.client.max_payload());
        self.must_fit(bytes.len() + (bytes.len().div_ceil(chunk_size) + 1) * OVERHEAD_BYTES).await?;
        let object = ObjectMetadata { name: name.to_owned(), chunk_size: Some(chunk_size), ..Default::default() };
        // Looked up each time, since the server may have come back without its data.
        bucket(&self.jetstream)
            .await?
            .put(object, &mut bytes)
            .await
            .map(drop)
            .map_err(unavailable("cannot use the object store"))
    }

    /// An object that is larger than the bucket would push out all the others, and then its own start.
    async fn must_fit(&self, bytes: usize) -> Result<(), PoolError> {
        match self.jetstream.get_stream(STREAM).await.map(|stream| stream.cached_info().config.max_bytes) {
            Ok(most @ 1..) if bytes as i64 > most => Err(PoolError::Unavailable(format!(
                "a frame needs {bytes} bytes, and the object store has {most}; raise max_bytes of the stream {STREAM}"
            ))),
            _ => Ok(()),
        }
    }

    pub(super) async fn get(&self, name: &str) -> Option<Frame> {
        let mut bytes = Vec::new();
        let mut object = self.store.get(name).await.ok()?.take(envelope::LIMIT as u64);
        timeout(FETCH, object.read_to_end(&mut bytes)).await.ok()?.ok()?;
        if let Content::Frame(frame) = opened(&bytes)? { Some(frame) } else { None }
    }
}

pub(super) fn opened(bytes: &[u8]) -> Option<Content> {
    envelope::open(bytes).inspect_err(|why| tracing::warn!(%why, bytes = bytes.len(), "refusing a frame")).ok()
}
