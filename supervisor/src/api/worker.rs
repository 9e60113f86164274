//! A runtime that works for a pool.

use std::fmt;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use depute_actors::contain;
use depute_messages::Name;
use depute_messages::hook::Veto;
use depute_messages::output::Output;
use depute_messages::remote::{PoolError, Queue};
use depute_messages::text::is_plain_name;
use futures_util::StreamExt;
use futures_util::future::{BoxFuture, join};
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::launch::start_job;
use super::{RunBuilder, Runtime};
use crate::error::StartError;
use crate::pools::job::{self, Job};
use crate::pools::{ForWorkers, Terms, relay};

/// How often a worker that has no room looks again.
const POLL: Duration = Duration::from_millis(100);

type Prepare = Box<dyn Fn(Value, RunBuilder) -> BoxFuture<'static, Result<RunBuilder, Veto>> + Send + Sync>;

/// Takes the jobs of one pool, and runs them with a runtime's own models, tools, postures and hooks.
#[must_use = "a worker does nothing until it is run"]
pub struct Worker {
    runtime: Runtime,
    pool: Name,
    prepare: Option<Prepare>,
    max_jobs: usize,
}

impl Runtime {
    /// A worker for `pool`. The runtime needs [a way to the pools](crate::RuntimeBuilder::pools).
    pub fn worker(&self, pool: impl AsRef<str>) -> Worker {
        Worker { runtime: self.clone(), pool: pool.as_ref().into(), prepare: None, max_jobs: 32 }
    }
}

impl Worker {
    /// Limits the jobs at a time (default: 32). A job's own children count as part of it, and one
    /// that has delegated to another pool no longer counts.
    pub fn max_jobs(self, max_jobs: usize) -> Self {
        Self { max_jobs, ..self }
    }

    /// Sets what readies each job, or refuses it. It gets what the host gave to
    /// [`tell_workers`](RunBuilder::tell_workers), or null.
    ///
    /// It may give the job host data, models and a cache scope. A budget or capabilities can only
    /// narrow those of the job, to which the runtime's default budget does not apply. The builder's
    /// other settings have no effect.
    pub fn prepare<F>(self, prepare: impl Fn(Value, RunBuilder) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<RunBuilder, Veto>> + Send + 'static,
    {
        Self { prepare: Some(Box::new(move |note, run| Box::pin(prepare(note, run)))), ..self }
    }

    /// Takes jobs until `drain` completes or the runtime [shuts down](Runtime::shutdown), and
    /// returns once those that it has taken have ended. It outlasts a restart of the server.
    ///
    /// To drop the future is as if the process died: the owners give its jobs up after their lease.
    pub async fn run_until(self, drain: impl Future<Output = ()>) -> Result<(), PoolError> {
        let bad = |why: &str| Err(PoolError::BadSetting(why.to_owned()));
        let (worker, mut jobs, mut drain) = (Arc::new(self), JoinSet::new(), pin!(drain));
        let Some(pools) = &worker.runtime.0.pools else {
            return bad("the runtime has no way to the pools; give one to its builder");
        };
        if !is_plain_name(&worker.pool) {
            return bad("the name of a pool is 1 to 64 ASCII letters, digits, `_` or `-`");
        }
        if worker.max_jobs == 0 {
            return bad("max_jobs is 0, so no job could ever run");
        }
        let queue = tokio::select! {
            queue = pools.transport.join(&worker.pool) => queue?,
            () = &mut drain => return Ok(()),
        };
        tokio::select! {
            () = worker.take(&*queue, &mut jobs) => {}
            () = drain => {}
        }
        drop(queue);
        while jobs.join_next().await.is_some() {}
        Ok(())
    }

    /// Runs one job, and gives its `Output` once all its events have been passed on.
    async fn work(&self, job: Job, mut terms: Terms) -> Result<Option<Output>, String> {
        let (link, note, mut builder) = (job.link.clone(), terms.note.take(), self.runtime.open());
        if let Some(prepare) = &self.prepare {
            builder = tokio::select! {
                prepared = contain(async { prepare(note.clone(), builder).await }) => {
                    prepared.map_err(|panic| format!("`prepare` panicked: {panic}"))?.map_err(|veto| veto.to_string())?
                }
                _ = link.stopped() => return Err("it was stopped".to_owned()),
            };
        }
        let mut events = builder.events();
        let Some(mut run) = start_job(builder.data(ForWorkers(note)).launch, job, terms)? else { return Ok(None) };
        let handle = run.handle();
        let running = async {
            tokio::select! {
                biased;
                report = &mut run => return report,
                cause = link.stopped() => handle.stop(cause),
            }
            link.hang_up();
            run.await
        };
        let relaying = async {
            while let Some(event) = events.next().await {
                link.tell(relay::note(event, handle.caller().depth()));
            }
        };
        Ok(Some(join(running, relaying).await.0.output))
    }

    /// Draws no more jobs than it can start at once, so that the rest stay there for other workers.
    async fn take(self: &Arc<Self>, queue: &dyn Queue, jobs: &mut JoinSet<()>) {
        let (live, slots) = (&self.runtime.0.live, Arc::new(Semaphore::new(self.max_jobs.min(Semaphore::MAX_PERMITS))));
        loop {
            while jobs.try_join_next().is_some() {}
            match live.room() {
                Err(StartError::ShuttingDown) => return,
                Err(_) => sleep(POLL).await,
                Ok(_) if timeout(POLL, slots.acquire()).await.is_err() => {}
                Ok(room) => {
                    let mut offers = queue.draw(slots.available_permits().min(room));
                    while let Some(offer) = offers.next().await {
                        let (Ok(slot), Ok(_)) = (slots.clone().try_acquire_owned(), live.room()) else {
                            offer.settle(false).await;
                            continue;
                        };
                        let worker = self.clone();
                        jobs.spawn(async move {
                            if let Some(pools) = &worker.runtime.0.pools {
                                job::serve(pools, &worker.pool, offer, slot, |job, terms| worker.work(job, terms))
                                    .await;
                            }
                        });
                    }
                }
            }
        }
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker").field("pool", &self.pool).field("max_jobs", &self.max_jobs).finish_non_exhaustive()
    }
}
