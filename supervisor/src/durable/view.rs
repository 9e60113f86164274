//! A stored run, as a host reads it.

use std::time::{Duration, SystemTime};

use depute_actors::state::{TreeState, Work};
use depute_messages::chat::Message;
use depute_messages::output::Status;
use depute_messages::store::{Listing, RunState};
use depute_messages::{Budget, HostData, Name, Report, RunId, SessionId, Usage, Write, WriteOutcome};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::timeline::{Span, Timeline};

/// A run's line in [`Journal::runs`](super::Journal::runs).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RunSummary {
    /// The run.
    pub id: RunId,
    /// Where it stands.
    pub state: RunState,
    /// When it started.
    pub created: SystemTime,
    /// The posture of its root, which is empty if the host is the root.
    pub posture: Name,
    /// The first 200 bytes of its task.
    pub task: Name,
    /// How it ended, if it has.
    pub status: Option<Status>,
    /// Its bill when it ended or was set aside. After a crash, [`Journal::read`](super::Journal::read) has it.
    pub usage: Option<Usage>,
}

/// The part of a [`RunSummary`] that the store keeps as text.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Summary {
    pub(crate) posture: Name,
    pub(crate) task: Name,
    pub(crate) status: Option<Status>,
    pub(crate) usage: Option<Usage>,
}

impl Summary {
    pub(crate) fn of(report: &Report) -> Self {
        let root = report.sessions.first().filter(|root| root.depth == 0);
        let (posture, task) = root.map(|root| (root.posture.clone(), root.task.clone())).unwrap_or_default();
        Self { posture, task, status: (!report.resumable).then_some(report.output.status), usage: Some(report.usage) }
    }

    pub(crate) fn to_json(&self) -> String {
        serde_json::to_string(self).expect("strings and integers always serialise")
    }
}

impl RunSummary {
    pub(super) fn of(listing: Listing) -> Self {
        let Summary { posture, task, status, usage } = serde_json::from_str(&listing.summary).unwrap_or_default();
        Self { id: listing.run, state: listing.state, created: listing.created, posture, task, status, usage }
    }
}

/// All that a journal has of one run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StoredRun {
    /// Its line in the list.
    pub summary: RunSummary,
    /// What the host gave to [`RunBuilder::note`](crate::RunBuilder::note).
    pub note: Value,
    /// Whether it came from [`Runtime::open`](crate::Runtime::open) or `open_as`, so that only a host can bring it to its end.
    pub is_open: bool,
    /// Its limits.
    pub budget: Budget,
    /// Its report. If it has not ended, each session that has not is given as `cancelled`, and each
    /// request in flight is charged its hold.
    pub report: Report,
    /// What each session said and did, in the order of the report's sessions.
    pub sessions: Vec<StoredSession>,
    /// The writes that were cut off with their outcome unknown, which a resume can [settle](crate::RunBuilder::settle).
    pub interrupted: Vec<Write>,
    /// When it was resumed, in its running time.
    pub resumed: Vec<Duration>,
}

/// What one session said and did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StoredSession {
    /// The session.
    pub id: SessionId,
    /// When it started, in the run's running time.
    pub started: Duration,
    /// Whether it has ended.
    pub ended: bool,
    /// Its transcript, with its answer.
    pub transcript: Vec<Message>,
    /// What it spent its time on, in the order that each started.
    pub spans: Vec<Span>,
}

impl StoredRun {
    pub(super) fn new(summary: RunSummary, state: TreeState, mut timeline: Timeline) -> Self {
        let unknown =
            state.interrupted().map(|(.., write)| write).filter(|write| write.outcome == WriteOutcome::Unknown);
        let sessions = state.listed().map(|index| &state.sessions[index]).map(|session| StoredSession {
            id: session.id,
            started: Duration::from_millis(session.started),
            ended: session.ended.is_some(),
            spans: timeline.take(session.id),
            transcript: session.progress().log.clone().into_record(),
        });
        Self {
            summary,
            is_open: matches!(state.spec.work, Work::Open),
            budget: state.spec.limits,
            report: state.report(HostData::default()),
            sessions: sessions.collect(),
            interrupted: unknown.cloned().collect(),
            resumed: timeline.resumed,
            note: state.spec.note,
        }
    }
}
