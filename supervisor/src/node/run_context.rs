//! What all the nodes of a run share, and the makings of its report.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};
use std::time::Duration;

use depute_actors::fault::Injector;
use depute_actors::journal::Fact;
use depute_actors::session::Shape;
use depute_actors::{RunShared, contain};
use depute_messages::hook::Veto;
use depute_messages::output::Output;
use depute_messages::{
    Approval, Budget, CallKey, Caller, CapabilitySet, Name, Refusal, Report, SessionId, SessionReport, Usage, Write,
};
use parking_lot::Mutex;

use super::Context;
use crate::cache::Scope;
use crate::catalog::Route;
use crate::journal::{Replay, check_posture};
use crate::models::Models;
use crate::remote::Job;
use crate::seat::Seating;
use crate::settings::Settings;

pub(crate) struct RunContext {
    pub(crate) shared: Arc<RunShared>,
    pub(crate) runtime: Arc<Settings>,
    pub(crate) seating: Arc<Seating>,
    pub(crate) models: Arc<Models>,
    pub(crate) cache: Option<Arc<Scope>>,
    pub(crate) limits: Budget,
    /// The host's own limit on turns, which caps every session.
    pub(crate) max_turns: Option<u32>,
    /// The form that the host asked for, of the root's answer or of its own children's.
    pub(crate) shape: Option<Arc<Shape>>,
    pub(crate) faults: Option<Injector>,
    pub(crate) records: Mutex<Records>,
    pub(crate) recorded_postures: Mutex<BTreeSet<Name>>,
    /// What the run did before it was resumed.
    pub(crate) replay: Option<Box<Replay>>,
    /// What it held then, and the host still has but no longer gives it.
    pub(crate) withheld: CapabilitySet,
    /// What it is a job of, on a worker.
    pub(crate) job: Option<Box<Job>>,
}

/// The makings of the report.
#[derive(Default)]
pub(crate) struct Records {
    /// In the order that they started.
    pub(crate) sessions: Vec<Line>,
    /// In the order that they started. One that turned out to have touched nothing is `None`.
    pub(crate) writes: Vec<Option<Write>>,
    pub(crate) delegated: Vec<Result<Output, Refusal>>,
    pub(crate) account_ran_out: bool,
    /// The places of the sessions that the host cancelled while they were dormant.
    pub(crate) cancelled: BTreeSet<usize>,
}

/// A node's place in the report.
pub(crate) enum Line {
    /// The host is no session.
    Host,
    Live(SessionId, Weak<Context>),
    /// Unfinished when the run was resumed, and not yet taken up. This is its line if it never is.
    Dormant(SessionReport),
    Ended(SessionReport),
}

impl Records {
    pub(crate) fn into_report(self, root: &Caller, output: Output, usage: Usage) -> Report {
        let mut report = Report::new(root, output, usage);
        let ended = |line| if let Line::Ended(session) | Line::Dormant(session) = line { Some(session) } else { None };
        report.sessions = self.sessions.into_iter().filter_map(ended).collect();
        report.writes = self.writes.into_iter().flatten().collect();
        (report.delegated, report.account_ran_out) = (self.delegated, self.account_ran_out);
        if let [Ok(only)] = report.delegated.as_slice() {
            report.output = only.clone();
        }
        report
    }
}

impl RunContext {
    /// Puts the posture of `route` into the journal, the first time that the run uses it.
    pub(crate) fn record_posture(&self, session: SessionId, route: &Route) -> Result<(), Refusal> {
        // A child route is part of its parent's posture.
        let Some(journal) = self.shared.journal.as_ref().filter(|_| route.given.is_none()) else { return Ok(()) };
        let mut recorded = self.recorded_postures.lock();
        if !recorded.contains(&route.name) {
            check_posture(&route.posture)?;
            recorded.insert(route.name.clone());
            journal.record(session, Fact::Posture(Box::new(route.posture.clone())));
        }
        Ok(())
    }

    /// The pool to which a child of `route` is sent. A worker runs those of its own pool itself.
    pub(crate) fn pool_of<'a>(&self, route: &'a Route) -> Option<&'a Name> {
        route.posture.pool.as_ref().filter(|&pool| self.job.as_ref().is_none_or(|job| job.pool != *pool))
    }

    /// How long a write that has started may go on after a stop.
    pub(crate) fn grace(&self) -> Duration {
        self.runtime.restart.grace.min(self.job.as_ref().map_or(Duration::MAX, |job| job.grace))
    }

    /// Whether anybody is to be asked about a call that is not read-only.
    pub(crate) fn approves(&self) -> bool {
        self.runtime.approver.is_some() || self.job.as_ref().is_some_and(|job| job.approves)
    }

    /// Asks the runtime's approver about the call `key`, and then, on a worker, the host's.
    pub(crate) async fn approve(&self, approval: &Approval, key: CallKey) -> Result<(), Veto> {
        if let Some(approver) = &self.runtime.approver {
            contain(approver.approve(approval)).await.map_err(|panic| format!("the approver panicked: {panic}"))??;
        }
        match self.job.as_ref().filter(|job| job.approves) {
            Some(job) => job.approve(approval, key).await,
            None => Ok(()),
        }
    }

    /// A sentence that names these writes, to follow an error. Empty if there are none.
    pub(crate) fn describe_writes(&self, writes: &[usize]) -> String {
        if writes.is_empty() {
            return String::new();
        }
        let records = self.records.lock();
        Write::warning(writes.iter().filter_map(|&write| records.writes.get(write)?.as_ref()).collect())
    }
}
