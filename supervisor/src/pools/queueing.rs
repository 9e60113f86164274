//! A job that no worker has yet: it stays on offer for as long as its pool has workers.

use depute_messages::remote::{Frame, Heard, Inbox, JobId, PoolError, Side, Up};
use futures_util::StreamExt;
use tokio::time::{Instant, sleep};

use super::recall::Start;
use super::{Pools, Terms};
use crate::tree::node::Node;

/// How many times in each `worker_timeout` a queued job checks its pool.
const CHECKS: u32 = 5;

/// The first words of a worker that has begun the job, or why none will.
///
/// Each worker that asks is told the terms. None can act on them until it is answered again, and only one will be.
pub(super) async fn first_words(
    node: &Node,
    pools: &Pools,
    pool: &str,
    job: JobId,
    inbox: &mut Inbox,
) -> Result<Up, String> {
    let start = Start::of(node).await.map_err(|error| error.to_string())?;
    let hearing = async {
        let mut failing_since = None;
        while let Some(heard) = inbox.next().await {
            match heard {
                Heard::Frame(Frame::Up(up)) => return Ok(up),
                Heard::Frame(Frame::Hello { worker, stamp }) if !node.context.is_stopping_or_late() => {
                    let terms = serde_json::to_string(&Terms::of(node, start.clone(), pools.worker_timeout));
                    let terms = terms.expect("the terms have no map with keys that are not strings");
                    let sent = pools.transport.send(job, Side::Owner, Frame::Job { worker, stamp, terms }).await;
                    failing_since = sent.is_err().then(|| failing_since.unwrap_or_else(Instant::now));
                    let is_lasting = failing_since.is_some_and(|since| since.elapsed() >= pools.worker_timeout);
                    if let Some(error) = sent.err().filter(|it| is_lasting || matches!(it, PoolError::TooLarge(_))) {
                        return Err(format!("the job cannot be sent to a worker: {error}"));
                    }
                }
                _ => {}
            }
        }
        Err("the connection to the pools has closed".to_owned())
    };
    tokio::select! {
        biased;
        heard = hearing => heard,
        why = keep_on_offer(pools, pool, job) => Err(why),
        why = deserted(pools, pool) => Err(why),
    }
}

/// Returns only once offers have failed for `worker_timeout`.
async fn keep_on_offer(Pools { transport, worker_timeout }: &Pools, pool: &str, job: JobId) -> String {
    let mut failing_since = None;
    loop {
        match transport.offer(pool, job).await {
            // Again, since a worker that found nobody here, or died at once, may have taken it off the queue.
            Ok(()) => {
                failing_since = None;
                sleep(*worker_timeout).await;
            }
            Err(why) if failing_since.get_or_insert_with(Instant::now).elapsed() >= *worker_timeout => {
                return format!("the job could not be queued for the pool `{pool}`: {why}");
            }
            Err(_) => sleep(*worker_timeout / CHECKS).await,
        }
    }
}

/// Returns only once no worker of the pool has answered for `worker_timeout`.
async fn deserted(Pools { transport, worker_timeout }: &Pools, pool: &str) -> String {
    let mut staffed = Instant::now();
    while staffed.elapsed() < *worker_timeout {
        sleep(*worker_timeout / CHECKS).await;
        if transport.is_staffed(pool).await {
            staffed = Instant::now();
        }
    }
    format!("the pool `{pool}` has had no worker for {worker_timeout:?}, or is out of reach, so the job never started")
}
