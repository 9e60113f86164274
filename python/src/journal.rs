//! A journal, which is opened at its first use.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use depute::Status;
use depute::inbox::{Decision, InboxQuery, ItemId};
use depute::journal::{Filter, GroupBy, Labels, Postgres, RunState, RunSummary, Sqlite, StoredRun};
use pyo3::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::account::balance_json;
use crate::failure::{Failure, Result};
use crate::port::{Operation, Port};
use crate::threads::Held;
use crate::wire::{self, Limits, MessageSpec, RunName, Seconds};

#[derive(Deserialize)]
pub(crate) struct Location {
    /// A file's path, or a URL.
    place: String,
    is_url: bool,
    lease: Option<Seconds>,
    #[serde(skip)]
    opened: OnceCell<depute::journal::Journal>,
}

impl Location {
    pub(crate) fn file(&self) -> Option<&Path> {
        (!self.is_url).then(|| Path::new(&self.place))
    }

    pub(crate) async fn open(&self) -> Result<&depute::journal::Journal> {
        let open = || async {
            Ok::<_, Failure>(match self.file() {
                Some(file) => depute::journal::Journal::new(Sqlite::open(file)?),
                None => {
                    let store = Postgres::connect(&self.place).await?;
                    depute::journal::Journal::new(self.lease.map(|it| it.0).into_iter().fold(store, Postgres::lease))
                }
            })
        };
        self.opened.get_or_try_init(open).await
    }
}

#[pyclass(frozen, module = "depute._core")]
pub(crate) struct Journal(pub(crate) Held<Arc<Location>>);

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Ask {
    Runs(FilterSpec),
    Usage(FilterSpec, Group),
    Read(RunName),
    Export(RunName),
    Inbox { run: Option<RunName>, after: Option<ItemId>, limit: Option<usize> },
    Item(ItemId),
    Answer(ItemId, Decision, String),
    Send(RunName, MessageSpec),
    Cancel(RunName),
    Delete(Vec<RunName>),
    Prune(Seconds),
    TopUp(String, Limits),
    Balance(String),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct FilterSpec {
    labels: Labels,
    posture: Option<String>,
    state: Option<State>,
    status: Option<Status>,
    since: Option<Seconds>,
    until: Option<Seconds>,
    before: Option<RunName>,
    limit: Option<usize>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Running,
    Interrupted,
    Waiting,
    Finished,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Group {
    Posture,
    Model,
    Day,
    Label(String),
}

impl From<FilterSpec> for Filter {
    fn from(spec: FilterSpec) -> Self {
        let (mut filter, time) = (Self::default(), |since: Seconds| UNIX_EPOCH + since.0);
        (filter.labels, filter.posture, filter.status) = (spec.labels.into_iter().collect(), spec.posture, spec.status);
        (filter.since, filter.until) = (spec.since.map(time), spec.until.map(time));
        (filter.query.before, filter.query.limit) = (spec.before.map(|name| name.id()), spec.limit);
        filter.query.state = spec.state.map(|state| match state {
            State::Running => RunState::Running,
            State::Interrupted => RunState::Interrupted,
            State::Waiting => RunState::Waiting,
            State::Finished => RunState::Finished,
        });
        filter
    }
}

#[pymethods]
impl Journal {
    #[new]
    fn new(json: &[u8]) -> PyResult<Self> {
        Ok(Self(Arc::new(wire::read::<Location>(json)?).into()))
    }

    fn ask(&self, port: &Port, number: u64, json: &[u8]) -> PyResult<Operation> {
        let (location, ask) = (self.0.clone(), wire::read(json)?);
        port.start(number, async move { answer(location.open().await?, ask).await })
    }
}

async fn answer(journal: &depute::journal::Journal, ask: Ask) -> Result<String> {
    match ask {
        Ask::Runs(filter) => wire::write(Vec::from_iter(journal.find(filter.into()).await?.iter().map(summary_json))),
        Ask::Usage(filter, group) => {
            let by = match group {
                Group::Posture => GroupBy::Posture,
                Group::Model => GroupBy::Model,
                Group::Day => GroupBy::Day,
                Group::Label(key) => GroupBy::Label(key),
            };
            wire::write(journal.usage(filter.into(), by).await?)
        }
        Ask::Read(run) => wire::write(journal.read(run.id()).await?.as_ref().map(stored_json)),
        Ask::Export(run) => wire::write(journal.export(run.id()).await?.map(|it| it.to_string())),
        Ask::Inbox { run, after, limit } => {
            let mut query = InboxQuery::default();
            (query.run, query.after, query.limit) = (run.map(|name| name.id()), after, limit);
            wire::write(journal.inbox(query).await?)
        }
        Ask::Item(id) => wire::write(journal.inbox_item(id).await?),
        Ask::Answer(id, decision, by) => wire::write(journal.answer(id, decision, by).await?),
        Ask::Send(run, message) => journal.send(run.id(), message).await.map_err(Failure::from).and_then(wire::write),
        Ask::Cancel(run) => wire::write(journal.cancel(run.id()).await?),
        Ask::Delete(runs) => wire::write(journal.delete(Vec::from_iter(runs.iter().map(RunName::id))).await?),
        Ask::Prune(age) => wire::write(journal.prune(age.0).await?),
        Ask::TopUp(account, Limits { tokens, cost, .. }) => {
            if let Some(tokens) = tokens {
                journal.top_up_tokens(&account, tokens).await?;
            }
            if let Some(cost) = cost {
                journal.top_up_cost(&account, cost.0).await?;
            }
            wire::write(())
        }
        Ask::Balance(account) => wire::write(balance_json(journal.balance(&account).await?)),
    }
}

fn summary_json(run: &RunSummary) -> Value {
    let RunSummary { id, state, posture, task, status, usage, name, labels, .. } = run;
    let started = run.created.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs_f64();
    json!({
        "id": id, "name": name, "labels": labels, "state": state, "status": status,
        "started": started, "posture": posture, "task": task, "usage": usage,
    })
}

pub(crate) fn stored_json(run: &StoredRun) -> Value {
    let transcripts =
        BTreeMap::from_iter(run.sessions.iter().map(|session| (session.id.to_string(), &session.transcript)));
    json!({
        "summary": summary_json(&run.summary), "report": run.report, "note": run.note,
        "transcripts": transcripts, "interrupted": run.interrupted,
    })
}
