//! A job's events, from the worker's stream into the run's.

use std::collections::HashMap;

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

/// The place in the run's stream of each of the worker's events that can cause another.
#[derive(Default)]
pub(super) struct Relay(HashMap<u64, u64>);

impl Relay {
    pub(super) fn publish(&mut self, desk: &Desk, below: Lineage, sequence: u64, cause: Option<u64>, kind: &str) {
        // A newer worker may have more kinds.
        let Ok(kind) = serde_json::from_str::<EventKind>(kind) else { return };
        if let Some(activity) = activity(&kind) {
            *desk.activity.lock() = if below.is_empty() { activity } else { Activity::Delegating };
        }
        let can_cause = !matches!(kind, EventKind::LlmDelta { .. });
        let cause = cause.and_then(|cause| self.0.get(&cause).copied()).or(desk.origin);
        let place = desk.run.events.emit(|| Event::new(Some(desk.caller.descendant(below)), cause, kind));
        self.0.extend(place.filter(|_| can_cause).map(|place| (sequence, place)));
    }
}

fn activity(kind: &EventKind) -> Option<Activity> {
    match kind {
        EventKind::LlmRequest { .. } => Some(Activity::Asking),
        EventKind::ToolInvoke { name, .. } => Some(Activity::Calling(name.clone())),
        EventKind::ApprovalRequest { name, .. } => Some(Activity::Approval(name.clone())),
        EventKind::ToolResult { .. } => Some(Activity::Delegating),
        _ => None,
    }
}
