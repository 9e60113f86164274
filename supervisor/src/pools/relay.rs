//! A job's events, from the worker's stream into the run's.

use std::collections::HashMap;

use depute_messages::event::{Event, EventKind};
use depute_messages::remote::{Lineage, Note};

use crate::tree::node::Node;

/// `event`, of a job whose child is at `depth`, as the owner is told of it.
pub(crate) fn note(event: Event, depth: u32) -> Note {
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
}

impl Relay {
    pub(super) fn publish(&mut self, node: &Node, below: Lineage, sequence: u64, cause: Option<u64>, kind: &str) {
        // A newer worker may have more kinds.
        let (context, Ok(kind)) = (&node.context, serde_json::from_str::<EventKind>(kind)) else { return };
        match &kind {
            EventKind::ApprovalRequest { call_id, name, .. } if below.is_empty() => {
                node.set_approval(call_id, Some(name))
            }
            EventKind::ApprovalResult { call_id, .. } if below.is_empty() => node.set_approval(call_id, None),
            _ => {}
        }
        let can_cause = !matches!(kind, EventKind::LlmDelta { .. });
        let cause = cause.and_then(|cause| self.places.get(&cause).copied()).or(context.origin);
        let place = context.run.events.emit(|| Event::new(Some(context.caller.descendant(below)), cause, kind));
        self.places.extend(place.filter(|_| can_cause).map(|place| (sequence, place)));
    }
}
