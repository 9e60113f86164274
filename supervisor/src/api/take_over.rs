//! Resumes the runs whose owner has gone.

use std::collections::HashSet;

use depute_messages::store::{Query, RunState};

use super::{RunBuilder, Runtime};
use crate::durable::StoredRun;
use crate::error::StartError;

impl Runtime {
    /// Resumes each run of the journal that has lost its owner, until the runtime shuts down. Spawn
    /// it on every replica. The reports go to the `on_finish` sink. A run that was
    /// [opened](Self::open) is left for its host to resume, as a [map](Self::map) is, since nothing else would drive it.
    ///
    /// A run that is waiting is left alone until one of its items is answered or expires, or it is sent a message.
    ///
    /// `prepare` gives a run what is not stored, or returns `None` to leave it for now.
    pub async fn take_over<F>(&self, prepare: impl Fn(StoredRun, RunBuilder) -> F) -> Result<(), StartError>
    where
        F: Future<Output = Option<RunBuilder>>,
    {
        let journal = self.0.journal.as_ref().ok_or(StartError::NoJournal)?;
        // Remembered while they are listed, so that each is read once.
        let mut opened = HashSet::new();
        while self.0.live.has_room() != Err(StartError::ShuttingDown) {
            let orphans = journal.runs(Query::default().state(RunState::Interrupted)).await;
            let orphans = orphans.inspect_err(|error| tracing::warn!(%error, "cannot list the interrupted runs"));
            let (known, orphans): (Vec<_>, _) = orphans
                .iter()
                .flatten()
                .rev()
                .filter(|run| run.items.is_none())
                .map(|run| run.id)
                .partition(|id| opened.contains(id));
            opened = known.into_iter().collect();
            for id in orphans.into_iter().take_while(|_| self.0.live.has_room().is_ok()) {
                let resumed = async {
                    let Some(stored) = journal.read(id).await? else { return Ok(()) };
                    if stored.is_open {
                        opened.insert(id);
                        return Ok(());
                    }
                    let Some(run) = prepare(stored, self.resume(id)).await else { return Ok(()) };
                    run.start().await.map(|run| drop(tokio::spawn(run)))
                };
                match resumed.await {
                    Ok(()) | Err(StartError::InProgress(_)) => {}
                    Err(error) => tracing::warn!(run = %id, %error, "cannot take over a run"),
                }
            }
            tokio::time::sleep(journal.0.heartbeat()).await;
        }
        Ok(())
    }
}
