//! A job's events, from the worker's stream into the run's.

use std::collections::{BTreeMap, HashMap};

use depute_actors::Desk;
use depute_messages::Activity;
use depute_messages::event::{Event, EventKind};
use depute_messages::remote::{Lineage, Note};

/// `event`, of a job whose child is at `depth`, as the owner is told of it.
pub(super) fn note(event: Event, depth: u32) -> Note {
    Note::Event {
        below: event.caller.map(|caller| caller.lineage(depth + 1)).unwrap_or_default(),
        sequence: event.sequence,
        cause: event.parent_sequence,
        kind: serde_json::to_string(&event.kind).expect("an event has no map with keys that are not strings"),
    }
}

#[derive(Default)]
pub(super) struct Relay {
    /// The place in the run's stream of each of the worker's events that can cause another.
    places: HashMap<u64, u64>,
    /// The child's own calls that are under way, by their ids.
    calls: BTreeMap<String, Activity>,
}

impl Relay {
    pub(super) fn publish(&mut self, desk: &Desk, below: Lineage, sequence: u64, cause: Option<u64>, kind: &str) {
        // A newer worker may have more kinds.
        let Ok(kind) = serde_json::from_str::<EventKind>(kind) else { return };
        if let Some(activity) = below.is_empty().then(|| self.activity(&kind)).flatten() {
            *desk.activity.lock() = activity;
        } else if self.calls.is_empty() && matches!(kind, EventKind::DelegateStart { .. }) {
            *desk.activity.lock() = Activity::Delegating;
        }
        let can_cause = !matches!(kind, EventKind::LlmDelta { .. });
        let cause = cause.and_then(|cause| self.places.get(&cause).copied()).or(desk.origin);
        let place = desk.run.events.emit(|| Event::new(Some(desk.caller.descendant(below)), cause, kind));
        self.places.extend(place.filter(|_| can_cause).map(|place| (sequence, place)));
    }

    /// What the child does after its own event `kind`, if that tells.
    fn activity(&mut self, kind: &EventKind) -> Option<Activity> {
        match kind {
            EventKind::LlmRequest { .. } => return Some(Activity::Asking),
            EventKind::ToolInvoke { call_id, name, .. } => {
                self.calls.insert(call_id.clone(), Activity::Calling(name.clone()))
            }
            EventKind::ApprovalRequest { call_id, name, .. } => {
                self.calls.insert(call_id.clone(), Activity::Approval(name.clone()))
            }
            EventKind::ToolResult { call_id, .. } | EventKind::ApprovalResult { call_id, .. } => {
                self.calls.remove(call_id)
            }
            _ => return None,
        };
        Some(self.calls.values().next_back().cloned().unwrap_or(Activity::Delegating))
    }
}
