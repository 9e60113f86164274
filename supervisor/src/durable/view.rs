//! A stored run, as a host reads it.

use std::time::{Duration, SystemTime};

use depute_actors::state::{Step, TreeState, Work};
use depute_messages::chat::Message;
use depute_messages::inbox::{Answer, Item};
use depute_messages::output::Status;
use depute_messages::store::{Labels, Listing, RunState};
use depute_messages::{
    Budget, CallKey, HostData, MapCounts, Name, Report, RunId, SessionId, Usage, Write, WriteOutcome,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::timeline::{Span, Timeline};

/// The label under which a store has the name of a run.
pub(crate) const NAME_LABEL: &str = "depute.name";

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
    /// The [name](crate::RunBuilder::name) from which its id follows.
    pub name: Option<String>,
    /// Its [labels](crate::RunBuilder::label).
    pub labels: Labels,
    /// If it is a [map](crate::Runtime::map), how far it had got when it was last set aside.
    pub items: Option<MapCounts>,
}

/// The part of a [`RunSummary`] that the store keeps as text. PostgreSQL's indexes count on the order of its fields.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Summary {
    pub(crate) posture: Name,
    pub(crate) task: Name,
    pub(crate) status: Option<Status>,
    pub(crate) usage: Option<Usage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) items: Option<MapCounts>,
}

impl Summary {
    pub(crate) fn of(report: &Report) -> Self {
        let root = report.sessions.first().filter(|root| root.depth == 0);
        let (posture, task) = root.map(|root| (root.posture.clone(), root.task.clone())).unwrap_or_default();
        Self {
            posture,
            task,
            status: (!report.resumable).then_some(report.output.status),
            usage: Some(report.usage),
            items: report.items,
        }
    }

    pub(crate) fn to_json(&self) -> String {
        serde_json::to_string(self).expect("strings and integers always serialise")
    }
}

impl RunSummary {
    pub(super) fn of(listing: Listing) -> Self {
        let Listing { run: id, state, created, summary, mut labels, .. } = listing;
        let Summary { posture, task, status, usage, items } = serde_json::from_str(&summary).unwrap_or_default();
        Self { id, state, created, posture, task, status, usage, name: labels.remove(NAME_LABEL), labels, items }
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
    /// The items that have been answered, each with its answer.
    pub answers: Vec<(Item, Answer)>,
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
    /// The ids of the calls in its transcript that are still to return. The result of each says what it waits for.
    pub pending: Vec<String>,
    /// While its parent still waits for it, the id of that call.
    pub awaited_by: Option<String>,
    /// The session whose conversation it goes on from.
    pub continues: Option<SessionId>,
    /// What it spent its time on, in the order that each started.
    pub spans: Vec<Span>,
}

impl StoredRun {
    pub(super) fn new(summary: RunSummary, state: TreeState, mut timeline: Timeline) -> Self {
        let unknown =
            state.interrupted().map(|(.., write)| write).filter(|write| write.outcome == WriteOutcome::Unknown);
        // In a run that a crash has cut off, a call with no result may have taken effect.
        let is_whole = summary.state != RunState::Interrupted
            || (!state.inbox.items.is_empty() && state.interrupted().next().is_none());
        let sessions = state.listed().map(|index| {
            let session = &state.sessions[index];
            let mut transcript = session.progress().log.clone().into_record();
            let pending = if is_whole && !state.is_over(index) {
                mark_pending(&state, index, &mut transcript)
            } else {
                Vec::new()
            };
            let (started, spans) = (Duration::from_millis(session.started), timeline.take(session.id));
            let call = session.parent.and_then(|(parent, key)| state.sessions[parent].progress().log.call(key));
            let (awaited_by, continues) = (call.map(|call| call.id.clone()), timeline.continued.remove(&session.id));
            let ended = session.ended.is_some();
            StoredSession { id: session.id, started, ended, spans, transcript, pending, awaited_by, continues }
        });
        Self {
            summary,
            is_open: matches!(state.spec.work, Work::Open),
            budget: state.spec.limits,
            report: state.report(HostData::default()),
            sessions: sessions.collect(),
            interrupted: unknown.cloned().collect(),
            answers: state.inbox.items.iter().filter_map(|it| Some((it.item.clone(), it.answer.clone()?))).collect(),
            resumed: timeline.resumed,
            note: state.spec.note,
        }
    }
}

/// Has the result of each call that a session still waits for say so, and returns the ids of those calls.
fn mark_pending(state: &TreeState, index: usize, transcript: &mut [Message]) -> Vec<String> {
    let Step::Call(turn, calls, owed) = state.sessions[index].progress().log.next_step() else { return Vec::new() };
    let first = transcript.len() - calls.len();
    let mark = |position: u32| {
        let Message::Tool(result) = &mut transcript[first + position as usize] else { return None };
        result.is_error = false;
        result.content = match state.awaited_by(index, CallKey { turn, index: position }) {
            Some(item) => format!("pending: it waits for the {} {}", item.kind, item.id),
            None => "pending: it has no result yet".to_owned(),
        };
        Some(result.call_id.clone())
    };
    owed.into_iter().filter_map(mark).collect()
}
