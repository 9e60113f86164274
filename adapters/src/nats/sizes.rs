//! Makes streams on an account that demands a `max_bytes` for each, as hosted ones do.
//!
//! That size is reserved, so a stream takes only a share of what the account has free. When it is full it drops what
//! is oldest. Refusing what is new would let offers and frames that nobody wants any more stop every pool for days.

use std::collections::HashMap;
use std::error::Error;
use std::future::ready;

use async_nats::jetstream::context::{CreateStreamError, CreateStreamErrorKind};
use async_nats::jetstream::stream::{Config, DiscardPolicy, StorageType, Stream};
use async_nats::jetstream::{Context, ErrorCode};
use depute_messages::remote::PoolError;
use futures_util::TryStreamExt;
use serde::Deserialize;

use super::unavailable;

/// No stream is made smaller than this.
const LEAST_BYTES: i64 = 4 << 10;
/// How the server refuses a size: for the account, for one stream, for its disk, and for a cluster's disks.
const NO_ROOM: [ErrorCode; 5] = [
    ErrorCode::ACCOUNT_RESOURCES_EXCEEDED,
    ErrorCode::STREAM_MAX_STREAM_BYTES_EXCEEDED,
    ErrorCode::STORAGE_RESOURCES_EXCEEDED,
    ErrorCode::INSUFFICIENT_RESOURCES,
    ErrorCode::CLUSTER_NO_PEERS,
];

/// A stream takes one part in `parts` of the account's free storage, up to `most_bytes`.
pub(super) struct Share {
    pub(super) parts: i64,
    pub(super) most_bytes: i64,
}

/// The client's own type cannot read what a server of version 2.9 says of an account.
#[derive(Deserialize)]
struct Account {
    limits: Limits,
    /// Limits by the number of replicas, which replace the others.
    #[serde(default)]
    tiers: HashMap<String, Account>,
}

/// One that is not positive is no limit.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Limits {
    max_storage: i64,
    storage_max_stream_bytes: i64,
}

fn code(error: &(dyn Error + 'static)) -> Option<ErrorCode> {
    match error.downcast_ref::<CreateStreamError>().map(CreateStreamError::kind) {
        Some(CreateStreamErrorKind::JetStream(error)) => Some(error.error_code()),
        _ => code(error.source()?),
    }
}

/// Whether a stream was refused for its lack of a size.
pub(super) fn is_demanded(error: &(dyn Error + 'static)) -> bool {
    code(error) == Some(ErrorCode::STREAM_MAX_BYTES_REQUIRED)
}

/// The size that the account's limits allow, if this user may read them.
async fn allowed(jetstream: &Context, share: &Share) -> Option<i64> {
    let account: Account = jetstream.request("INFO", &()).await.ok()?;
    let tier = account.tiers.get("R1");
    let limits = &tier.unwrap_or(&account).limits;
    let reserved = jetstream.streams().try_fold(0_i64, |sum, stream| {
        let Config { storage, num_replicas, max_bytes, .. } = stream.config;
        let counts = storage == StorageType::File && (tier.is_none() || num_replicas == 1);
        let bytes = max_bytes.max(stream.state.bytes as i64).saturating_mul(num_replicas as i64);
        ready(Ok(if counts { sum.saturating_add(bytes) } else { sum }))
    });
    let or_none = |limit| if limit > 0 { limit } else { i64::MAX };
    let free = or_none(limits.max_storage) - reserved.await.unwrap_or(0);
    Some((free / share.parts).min(or_none(limits.storage_max_stream_bytes)))
}

/// Makes the stream with a size that fits, unless another process makes it first.
pub(super) async fn make(jetstream: &Context, config: Config, share: Share) -> Result<Stream, PoolError> {
    let name = &config.name;
    let mut max_bytes = allowed(jetstream, &share).await.unwrap_or(i64::MAX).clamp(LEAST_BYTES, share.most_bytes);
    loop {
        let sized = Config { max_bytes, discard: DiscardPolicy::Old, ..config.clone() };
        let error = match jetstream.create_stream(sized).await {
            Ok(stream) => return Ok(stream),
            Err(error) => error,
        };
        if let Ok(stream) = jetstream.get_stream(name).await {
            return Ok(stream);
        }
        if !code(&error).is_some_and(|code| NO_ROOM.contains(&code)) {
            return Err(unavailable(&format!("cannot make the stream {name}"))(error));
        }
        if max_bytes == LEAST_BYTES {
            let what = format!("NATS has no room for the stream {name}; free some of the account's storage");
            return Err(unavailable(&what)(error));
        }
        // The server's own limit is not told to an account, and is found only by trying.
        max_bytes = (max_bytes / share.parts).max(LEAST_BYTES);
    }
}
