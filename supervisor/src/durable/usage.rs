//! Adds up the bills of stored runs.

use std::collections::{BTreeMap, HashMap};
use std::pin::pin;
use std::time::SystemTime;

use depute_actors::state::{Fact, Record};
use depute_messages::store::{Filter, RunState, StoreError};
use depute_messages::{Name, RunId, SessionId, Usage};
use futures_util::TryStreamExt;

use super::journal::in_run;
use super::map::{Line, is_first_line, pages};
use super::{Journal, RunSummary};

const PAGE: usize = 1000;

/// What [`Journal::usage`] adds bills up by. What has none of that is under the empty name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GroupBy {
    /// The posture of the session that spent it, at any depth.
    Posture,
    /// The model. What tools spent has none.
    Model,
    /// The value of the run's label with this key.
    Label(String),
    /// The day on which the run started, in UTC, such as `2026-03-01`.
    Day,
}

impl Journal {
    /// The tokens, cost and requests of the runs that match, in groups. A request in flight counts as its hold.
    ///
    /// By posture or model, it reads each run's records. By label or day, it reads only those of a run that has not ended.
    pub async fn usage(&self, mut filter: Filter, by: GroupBy) -> Result<BTreeMap<String, Usage>, StoreError> {
        let (mut groups, mut left) = (BTreeMap::<String, Usage>::new(), filter.query.limit.unwrap_or(usize::MAX));
        loop {
            filter.query.limit = Some(left.min(PAGE));
            let runs = self.find(filter.clone()).await?;
            for run in &runs {
                let bills = match (&by, run.usage.filter(|_| run.state == RunState::Finished)) {
                    (GroupBy::Label(_) | GroupBy::Day, Some(usage)) => HashMap::from([(Default::default(), usage)]),
                    _ => self.bills(run.id).await.map_err(|error| in_run(run.id, error))?,
                };
                for (spender, mut usage) in bills {
                    (usage.tool_calls, usage.delegations) = (0, 0);
                    *groups.entry(group(&by, run, spender)).or_default() += usage;
                }
            }
            left -= runs.len();
            match runs.last().filter(|_| runs.len() == PAGE && left > 0) {
                Some(last) => filter.query.before = Some(last.id),
                None => return Ok(groups),
            }
        }
    }

    async fn bills(&self, run: RunId) -> Result<HashMap<Spender, Usage>, StoreError> {
        let (mut records, mut bills, mut is_map) = (pin!(pages(self.0.clone(), run, u64::MAX)), Bills::default(), None);
        while let Some(json) = records.try_next().await? {
            match *is_map.get_or_insert_with(|| is_first_line(&json)) {
                true => Line::parse(&json)?.records()?.into_iter().for_each(|record| bills.add(record)),
                false => bills.add(Record::parse(&json)?),
            }
        }
        bills.totals.retain(|_, usage| *usage != Usage::default());
        Ok(bills.totals)
    }
}

/// A posture and a model.
type Spender = (Name, Name);

fn group(by: &GroupBy, run: &RunSummary, (posture, model): Spender) -> String {
    match by {
        GroupBy::Posture => posture.to_string(),
        GroupBy::Model => model.to_string(),
        GroupBy::Label(key) => run.labels.get(key).cloned().unwrap_or_default(),
        GroupBy::Day => {
            format!("{:.10}", humantime::format_rfc3339(run.created.max(SystemTime::UNIX_EPOCH)).to_string())
        }
    }
}

/// Follows the charges of a run as its state does, and keeps only the sessions that have not ended.
#[derive(Default)]
struct Bills {
    sessions: HashMap<SessionId, Session>,
    totals: HashMap<Spender, Usage>,
    /// The session with which each run that is read began, since the items of a map share one list of records.
    roots: HashMap<SessionId, SessionId>,
}

#[derive(Default)]
struct Session {
    spender: Spender,
    /// What it has been charged for the request that is in flight.
    unsettled: Usage,
}

impl Bills {
    fn add(&mut self, Record { of, fact, .. }: Record) {
        let (model, charge, stays) = match fact {
            Fact::Opened(spec) => return self.start(of, of, spec.posture.unwrap_or_default()),
            Fact::Spawned { parent, posture, .. } => {
                return self.start(of, self.roots.get(&parent).copied().unwrap_or(parent), posture);
            }
            Fact::Ended(_) => return drop((self.sessions.remove(&of), self.roots.remove(&of))),
            // What was in flight at a crash stays charged.
            Fact::Resumed => {
                let cut = self.sessions.iter_mut().filter(|(id, _)| self.roots.get(id) == Some(&of));
                return cut.for_each(|(_, session)| session.unsettled = Usage::default());
            }
            Fact::ToolHeld { held, .. } => return self.charge_tool(of, Usage::default(), held),
            Fact::ToolBilled { held, bill, .. } => return self.charge_tool(of, held, *bill),
            Fact::Held { model, worst, .. } => (Some(model), worst, false),
            Fact::Leased(worst) => (None, worst, false),
            Fact::Billed(bill) => (None, bill, true),
            _ => return,
        };
        let session = self.sessions.entry(of).or_default();
        let earlier = self.totals.entry(session.spender.clone()).or_default();
        *earlier =
            earlier.since(std::mem::replace(&mut session.unsettled, if stays { Usage::default() } else { charge }));
        session.spender.1 = model.unwrap_or(session.spender.1.clone());
        *self.totals.entry(session.spender.clone()).or_default() += charge;
    }

    fn start(&mut self, session: SessionId, root: SessionId, posture: Name) {
        self.roots.insert(session, root);
        self.sessions.insert(session, Session { spender: (posture, Name::default()), unsettled: Usage::default() });
    }

    fn charge_tool(&mut self, session: SessionId, earlier: Usage, now: Usage) {
        let posture = self.sessions.get(&session).map(|session| session.spender.0.clone()).unwrap_or_default();
        let total = self.totals.entry((posture, Name::default())).or_default();
        *total = total.since(earlier) + now;
    }
}
