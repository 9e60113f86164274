//! Whether a pool has workers. The queue cannot tell, since a busy worker draws nothing.

use std::collections::HashMap;
use std::time::Duration;

use async_nats::Client;
use depute_messages::remote::PoolError;
use futures_util::future::{BoxFuture, Shared};
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio::task::AbortHandle;
use tokio::time::{Instant, timeout};

use super::unavailable;

/// How long an answer is waited for, and how long it serves all the jobs that wait for that pool.
const PROBE: Duration = Duration::from_millis(500);

fn subject(pool: &str) -> String {
    format!("depute.pool.{pool}")
}

/// Answers for a pool, until it is dropped.
pub(super) struct Presence(AbortHandle);

impl Presence {
    pub(super) async fn show(client: Client, pool: &str) -> Result<Self, PoolError> {
        let mut calls = client.subscribe(subject(pool)).await.map_err(unavailable("cannot join the pool"))?;
        let answering = tokio::spawn(async move {
            while let Some(call) = calls.next().await {
                if let Some(reply) = call.reply {
                    let _ = client.publish(reply, Default::default()).await;
                }
            }
        });
        Ok(Self(answering.abort_handle()))
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.0.abort();
    }
}

type Answer = Shared<BoxFuture<'static, bool>>;

/// For each pool, the last probe of whether it has a worker.
#[derive(Default)]
pub(super) struct PresenceProbes(Mutex<HashMap<String, (Instant, Answer)>>);

impl PresenceProbes {
    pub(super) fn is_staffed(&self, client: &Client, pool: &str) -> Answer {
        let calls = &mut *self.0.lock();
        calls.retain(|_, (made, _)| made.elapsed() < PROBE);
        let call = || {
            let (client, subject) = (client.clone(), subject(pool));
            let answered = async move { timeout(PROBE, client.request(subject, Default::default())).await };
            (Instant::now(), answered.map(|answer| matches!(answer, Ok(Ok(_)))).boxed().shared())
        };
        calls.entry(pool.to_owned()).or_insert_with(call).1.clone()
    }
}
