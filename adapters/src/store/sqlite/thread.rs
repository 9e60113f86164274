//! A thread with a connection. It does all the jobs that are waiting in one transaction, so that
//! however many runs there are, they share one flush to the disk.

use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};

use depute_messages::store::{StoreError, StoreFuture};
use rusqlite::{Connection, Transaction, TransactionBehavior};
use tokio::sync::oneshot;

use super::Failure;
use super::owners::Owners;

/// Gives a job's caller its result, unless the transaction failed.
type Answer = Box<dyn FnOnce(Option<StoreError>)>;
type Job = Box<dyn FnOnce(Result<(&mut Transaction<'_>, &mut Owners), StoreError>) -> Answer + Send>;

pub(super) struct ConnectionThread {
    path: PathBuf,
    thread: Option<(mpsc::Sender<Job>, JoinHandle<()>)>,
}

impl ConnectionThread {
    pub(super) fn start(connection: Connection, path: &Path, behavior: TransactionBehavior) -> std::io::Result<Self> {
        let ((jobs, inbox), own_path) = (mpsc::channel(), path.to_owned());
        let work = move || serve(connection, &own_path, behavior, &inbox);
        let thread = thread::Builder::new().name("depute-sqlite".to_owned()).spawn(work)?;
        Ok(Self { path: path.to_owned(), thread: Some((jobs, thread)) })
    }

    /// Does all of `work` or none of it, and answers once that is committed.
    pub(super) fn transact<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection, &mut Owners) -> Result<T, Failure> + Send + 'static,
    ) -> StoreFuture<'_, T> {
        let (sender, receiver) = oneshot::channel();
        let job: Job = Box::new(move |context| {
            let result = context.map_err(Failure::from).and_then(|(transaction, owners)| {
                let savepoint = transaction.savepoint()?;
                let value = work(&savepoint, owners)?;
                savepoint.commit()?;
                Ok(value)
            });
            Box::new(move |lost| {
                _ = sender.send(result.and_then(|value| lost.map_or(Ok(value), |lost| Err(lost.into()))))
            })
        });
        Box::pin(async move {
            if let Some((jobs, _)) = &self.thread {
                let _ = jobs.send(job);
            }
            let gone = |_| Err(std::io::Error::other("its thread has stopped").into());
            receiver.await.unwrap_or_else(gone).map_err(|failure| failure.at(&self.path))
        })
    }
}

fn serve(mut connection: Connection, path: &Path, behavior: TransactionBehavior, inbox: &mpsc::Receiver<Job>) {
    let mut owners = Owners::of(path);
    let named = |error: rusqlite::Error| Failure::from(error).at(path);
    while let Ok(first) = inbox.recv() {
        let mut transaction = connection.transaction_with_behavior(behavior).map_err(named);
        let jobs: Vec<Job> = [first].into_iter().chain(inbox.try_iter()).collect();
        let mut answers = Vec::new();
        for job in jobs {
            // A full disk makes SQLite roll back by itself, after which a savepoint would commit alone.
            if transaction.as_ref().is_ok_and(|transaction| transaction.is_autocommit()) {
                transaction = Err(Failure::from(std::io::Error::other("a commit failed; is the disk full?")).at(path));
            }
            answers.push(job(transaction.as_mut().map(|it| (it, &mut owners)).map_err(|error| error.clone())));
        }
        let lost = transaction.and_then(|transaction| transaction.commit().map_err(named)).err();
        answers.into_iter().for_each(|answer| answer(lost.clone()));
    }
}

impl Drop for ConnectionThread {
    /// Waits for the connection to close, which leaves the whole journal in its one file.
    fn drop(&mut self) {
        if let Some((jobs, thread)) = self.thread.take() {
            drop(jobs);
            let _ = thread.join();
        }
    }
}
