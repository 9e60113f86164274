//! What a journal says of the children that one session, or the host, can name.

use std::collections::{BTreeMap, HashMap};

use depute_actors::journal::Hit;
use depute_messages::output::Output;
use depute_messages::{CallKey, Delegation, Refusal, SessionId};

/// Each map is keyed by the call that asked for the child.
#[derive(Clone, Default)]
pub(crate) struct Named {
    pub(crate) background: BTreeMap<CallKey, Background>,
    pub(crate) hits: BTreeMap<CallKey, Hit>,
    /// What each delegation came to, past the middleware.
    pub(crate) results: BTreeMap<CallKey, Result<Output, Refusal>>,
    /// The call that took up its history.
    pub(crate) successors: BTreeMap<CallKey, CallKey>,
    /// The children whose `Output` is in the result of a call, until that result is recorded or lost.
    pub(super) deliveries: HashMap<CallKey, Vec<CallKey>>,
}

#[derive(Clone)]
pub(crate) struct Background {
    pub(crate) id: SessionId,
    pub(crate) delegation: Delegation,
    pub(crate) is_cancelled: bool,
    pub(crate) is_delivered: bool,
}

impl Named {
    /// The calls that it tells of, some more than once.
    pub(crate) fn keys(&self) -> impl Iterator<Item = &CallKey> {
        self.background.keys().chain(self.hits.keys()).chain(self.results.keys()).chain(self.successors.values())
    }

    pub(super) fn backgrounded(&mut self, key: CallKey, id: SessionId, delegation: Delegation) {
        self.background.insert(key, Background { id, delegation, is_cancelled: false, is_delivered: false });
    }

    pub(super) fn delivered(&mut self, by: CallKey, children: Vec<CallKey>) {
        self.deliveries.insert(by, children);
        // No history records what the host reads.
        if by.turn == CallKey::HOST {
            self.returned(by);
        }
    }

    pub(super) fn returned(&mut self, call: CallKey) {
        for child in self.deliveries.remove(&call).into_iter().flatten() {
            self.background.entry(child).and_modify(|child| child.is_delivered = true);
        }
    }
}
