//! The runs of a store, as the host reads and cancels them, and as a runtime claims them.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use depute_actors::state::{Clock, Entry, Fact, Record, TreeState};
use depute_messages::inbox::Mail;
use depute_messages::store::{Claim, Filter, Lease, Query, Store, StoreError};
use depute_messages::{Attachment, Balance, Cost, HostData, ResultHandle, RunId, Tokens};
use tokio::sync::oneshot;

use super::lease::LeaseGuard;
use super::timeline::Timeline;
use super::{RunSummary, StoredAccount, StoredRun, Summary, Writer, history, inbox, map};

/// The runs in a [`Store`]. Give it to a runtime's builder, and keep a clone to read and cancel
/// runs with, whichever process owns them.
#[derive(Clone)]
pub struct Journal(pub(crate) Arc<dyn Store>);

/// A run that has been claimed, with all that it has done.
pub(crate) struct Claimed<S = TreeState> {
    pub(crate) guard: LeaseGuard,
    pub(crate) lease: Lease,
    /// How many records it has.
    pub(crate) stored: u64,
    pub(crate) state: Option<S>,
}

pub(super) fn in_run(run: RunId, error: StoreError) -> StoreError {
    match error {
        StoreError::Unreadable(why) => StoreError::Unreadable(format!("cannot read run {run}: {why}")),
        other => other,
    }
}

impl Journal {
    /// The journal that `store` keeps.
    pub fn new(store: impl Store) -> Self {
        Self(Arc::new(store))
    }

    /// The runs that match, the newest first.
    pub async fn runs(&self, query: Query) -> Result<Vec<RunSummary>, StoreError> {
        Ok(self.0.list(query).await?.into_iter().map(RunSummary::of).collect())
    }

    /// As [`runs`](Self::runs), by label, posture, status, time or the start of an id. SQLite and PostgreSQL have an index for each.
    pub async fn find(&self, filter: Filter) -> Result<Vec<RunSummary>, StoreError> {
        Ok(self.0.find(filter).await?.into_iter().map(RunSummary::of).collect())
    }

    /// One run, whether it has ended or not. Each result in it is whole, even one that was set aside or cleared.
    ///
    /// A map has no sessions of its own. See [`read_map_item`](Self::read_map_item).
    pub async fn read(&self, run: RunId) -> Result<Option<StoredRun>, StoreError> {
        let Some(summary) = self.runs(Query::default().run(run)).await?.pop() else { return Ok(None) };
        if summary.items.is_some() {
            return map::read(self, summary).await.map_err(|error| in_run(run, error));
        }
        // First, since mail is closed only after its record is stored.
        let mail = inbox::mail(&*self.0, run).await?;
        self.stored_run(summary, self.records(run).await?, mail).await
    }

    /// The latest attempt at one item of a map, as a run in which the host made that one delegation.
    pub async fn read_map_item(&self, map: RunId, index: u64) -> Result<Option<StoredRun>, StoreError> {
        let Some(summary) = self.runs(Query::default().run(map)).await?.pop() else { return Ok(None) };
        let records = map::records_of(&self.0, map, index).await.map_err(|error| in_run(map, error))?;
        self.stored_run(RunSummary { items: None, ..summary }, records, Vec::new()).await
    }

    pub(super) async fn stored_run(
        &self,
        summary: RunSummary,
        mut records: Vec<Record>,
        mail: Vec<Mail>,
    ) -> Result<Option<StoredRun>, StoreError> {
        let (run, mut timeline) = (summary.id, Timeline::default());
        self.make_whole(&mut records).await?;
        records.iter().for_each(|record| timeline.add(record));
        let state =
            TreeState::fold_keeping(run, records.into_iter().map(Ok), true).map_err(|error| in_run(run, error))?;
        let Some(mut state) = state else { return Ok(None) };
        for mail in mail {
            state
                .fact_for(mail)
                .into_iter()
                .try_for_each(|(of, fact)| state.apply(Record::new(0, of, fact)).map(drop))?;
        }
        Ok(Some(StoredRun::new(summary, state, timeline)))
    }

    /// The text of `handle`, if any session of `run` has held it.
    pub async fn read_result(&self, run: RunId, handle: ResultHandle) -> Result<Option<String>, StoreError> {
        let held = match self.is_map(run).await? {
            true => map::held(&self.0, run, handle).await?,
            false => self.state(run).await?.0.and_then(|state| state.held(handle)),
        };
        match held {
            Some(Some(text)) => Ok(Some(text.to_string())),
            Some(None) => self.0.read_blob(handle).await,
            None => Ok(None),
        }
    }

    /// The attachment of `handle`, if any session of `run` has held it.
    pub async fn read_attachment(&self, run: RunId, handle: ResultHandle) -> Result<Option<Attachment>, StoreError> {
        Ok(self.read_result(run, handle).await?.as_deref().and_then(Attachment::stored))
    }

    /// Cancels a run, and returns whether there was one that had not ended.
    ///
    /// An owner hears of it within a heartbeat. A run with no owner is ended here and now, and no
    /// `on_finish` sink gets its report.
    pub async fn cancel(&self, run: RunId) -> Result<bool, StoreError> {
        self.0.request_cancel(run).await?;
        if self.is_map(run).await? {
            return map::cancel(self, run).await;
        }
        let (Claimed { guard, lease, stored, .. }, state) = match self.claim(run, false).await? {
            Ok(mut claimed) => match claimed.state.take() {
                Some(state) => (claimed, state),
                None => return Ok(false),
            },
            Err(claim) => return Ok(claim == Claim::Owned),
        };
        let mut report = state.report(HostData::default());
        report.resumable = false;
        let (root, (tell, closed)) = (state.sessions[0].id, oneshot::channel());
        let writer = Writer::new(self.0.clone(), lease, root, Clock::after(state.clock));
        let ended = Record::new(state.clock, root, Fact::Ended(Box::new(state.output(0))));
        writer.finish(Some(ended.to_json()), Summary::of(&report), Box::new(|result| _ = tell.send(result)));
        let account = state.spec.account.map(|name| StoredAccount::new(name, writer.clone(), Some(report.usage)));
        writer.start(guard, stored, account, |_| {});
        closed.await.unwrap_or_else(|_| Err(shutting_down())).map(|()| true)
    }

    /// Deletes the runs that no process owns and that have done nothing for `age`, and counts them. It spares
    /// those that wait, even once they have been answered.
    pub async fn prune(&self, age: Duration) -> Result<u64, StoreError> {
        self.0.prune(age).await
    }

    /// Deletes `runs`, with their attachments and what they set aside, and counts them. It spares one that is in progress.
    ///
    /// What another run has too stays, such as the history that a later run of a conversation went on from.
    pub async fn delete(&self, runs: impl IntoIterator<Item = RunId>) -> Result<u64, StoreError> {
        self.0.delete(runs.into_iter().collect()).await
    }

    pub(crate) async fn is_map(&self, run: RunId) -> Result<bool, StoreError> {
        Ok(self.runs(Query::default().run(run)).await?.iter().any(|summary| summary.items.is_some()))
    }

    /// Adds tokens to a [stored account](crate::RunBuilder::stored_account), which it opens if it is new.
    pub async fn top_up_tokens(&self, account: &str, tokens: impl Into<Tokens>) -> Result<(), StoreError> {
        self.0.top_up(account, Some(tokens.into()), None).await?;
        self.wake_runs_of(account).await
    }

    /// Adds money to a [stored account](crate::RunBuilder::stored_account), which it opens if it is new.
    pub async fn top_up_cost(&self, account: &str, cost: Cost) -> Result<(), StoreError> {
        self.0.top_up(account, None, Some(cost)).await?;
        self.wake_runs_of(account).await
    }

    /// What is left, spent and held in a stored account now.
    pub async fn balance(&self, account: &str) -> Result<Balance, StoreError> {
        self.0.balance(account).await
    }

    /// What `run` has done, and how many records say so.
    pub(crate) async fn state(&self, run: RunId) -> Result<(Option<TreeState>, u64), StoreError> {
        let records = self.records(run).await?;
        let count = records.len() as u64;
        Ok((TreeState::fold(run, records.into_iter().map(Ok)).map_err(|error| in_run(run, error))?, count))
    }

    /// The records of `run`, with the conversation that it follows in the first.
    async fn records(&self, run: RunId) -> Result<Vec<Record>, StoreError> {
        let records = self.0.read(run).await?;
        if records.first().is_some_and(|first| map::is_first_line(first)) {
            return Err(StoreError::Unreadable(format!(
                "run {run} is a map, which goes on only as a map with its input"
            )));
        }
        let records = records.into_iter().map(|json| Record::parse(&json));
        let mut records = records.collect::<Result<Vec<_>, _>>().map_err(|error| in_run(run, error))?;
        history::restore(&mut records, |handle| self.0.read_blob(handle)).await.map_err(|error| in_run(run, error))?;
        Ok(records)
    }

    /// Gives each tool's result that was set aside before it was sent its whole text again.
    async fn make_whole(&self, records: &mut [Record]) -> Result<(), StoreError> {
        let (mut in_records, mut set_aside) = (HashMap::new(), HashMap::new());
        for Record { of, fact, .. } in records {
            match fact {
                Fact::Kept { handle, text: Some(text) } => _ = in_records.insert(*handle, text.clone()),
                Fact::Step(Entry::SetAside { key, whole: Some(handle), .. }) => {
                    _ = set_aside.insert((*of, *key), *handle)
                }
                Fact::Step(Entry::Returned(key, result)) => {
                    // After a crash between the two records, the call may have had another result.
                    let is_named = |handle: &ResultHandle| result.content.contains(&handle.to_string());
                    let Some(handle) = set_aside.remove(&(*of, *key)).filter(is_named) else { continue };
                    let whole = match in_records.get(&handle) {
                        Some(text) => Some(text.to_string()),
                        None => self.0.read_blob(handle).await?,
                    };
                    whole.into_iter().for_each(|whole| result.content = whole);
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Takes `run`, or says why not.
    pub(crate) async fn claim(&self, run: RunId, create: bool) -> Result<Result<Claimed, Claim>, StoreError> {
        self.claim_with(run, create, async move |journal| journal.state(run).await).await
    }

    /// Takes `run`, and has `read` give its state and the number of its records. As a task, so that a caller who gives up
    /// leaves no lease behind.
    pub(super) async fn claim_with<S: Send + 'static, F>(
        &self,
        run: RunId,
        create: bool,
        read: impl FnOnce(Self) -> F + Send + 'static,
    ) -> Result<Result<Claimed<S>, Claim>, StoreError>
    where
        F: Future<Output = Result<(Option<S>, u64), StoreError>> + Send,
    {
        let journal = self.clone();
        let claiming = tokio::spawn(async move {
            let lease = match journal.0.claim(run, create).await? {
                Claim::Won(lease) => lease,
                other => return Ok(Err(other)),
            };
            let guard = LeaseGuard::new(journal.0.clone(), lease);
            match read(journal).await {
                Ok((state, stored)) => Ok(Ok(Claimed { guard, lease, stored, state })),
                Err(error) => {
                    guard.release().await;
                    Err(error)
                }
            }
        });
        claiming.await.unwrap_or_else(|_| Err(shutting_down()))
    }
}

/// The journal of a store that is chosen at run time.
impl From<Box<dyn Store>> for Journal {
    fn from(store: Box<dyn Store>) -> Self {
        Self(store.into())
    }
}

pub(super) fn shutting_down() -> StoreError {
    StoreError::Failed("the store panicked, or the process is shutting down".to_owned())
}

impl fmt::Debug for Journal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Journal").finish_non_exhaustive()
    }
}
