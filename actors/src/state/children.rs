//! The children that one session's model, or the host, can name: to wait for, cancel or continue them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use depute_messages::output::Output;
use depute_messages::{CallKey, Delegation, Refusal, SessionId};

use super::Hit;

/// How many of the cache's answers the host can still name once it has had them. A hit takes no delegation, so
/// no budget bounds their number.
const HITS_KEPT: usize = 1024;

/// Each child is keyed by the call that asked for it.
#[derive(Clone, Debug, Default)]
pub struct NamedChildren {
    /// Each delegation of which there is a fact besides those of its sessions.
    pub all: BTreeMap<CallKey, NamedChild>,
    /// The ids that belong to no session, or to none yet: those of background children and of cache hits.
    pub ids: BTreeMap<SessionId, CallKey>,
    /// The background children that run, and whose `Output` a wait is to give.
    pub running: BTreeSet<CallKey>,
    /// The background children that have ended, and whose `Output` a wait is to give.
    pub ready: BTreeSet<CallKey>,
    /// The children whose `Output` is in the result of a call, until the history has that result.
    deliveries: BTreeMap<CallKey, Vec<CallKey>>,
    /// The cache hits that the host has had, oldest first.
    given_hits: VecDeque<CallKey>,
}

/// One delegation, over all the attempts that middleware makes of it.
#[derive(Clone, Debug, Default)]
pub struct NamedChild {
    /// The id that it was promised and what was asked for, if it was started in the background.
    pub background: Option<(SessionId, Box<Delegation>)>,
    /// The cache's answer to its last attempt that had one.
    pub hit: Option<Box<Hit>>,
    /// What it came to, past the middleware.
    pub result: Option<Box<Result<Output, Refusal>>>,
    /// Whether its parent cancelled it.
    pub is_cancelled: bool,
    /// The call that took up its history.
    pub successor: Option<CallKey>,
    has_session: bool,
}

impl NamedChildren {
    pub(super) fn entry(&mut self, key: CallKey) -> &mut NamedChild {
        self.all.entry(key).or_default()
    }

    pub(super) fn backgrounded(&mut self, key: CallKey, id: SessionId, delegation: Box<Delegation>) {
        self.entry(key).background = Some((id, delegation));
        self.ids.insert(id, key);
        self.running.insert(key);
    }

    pub(super) fn hit(&mut self, key: CallKey, hit: Box<Hit>) {
        self.ids.insert(hit.id, key);
        self.entry(key).hit = Some(hit);
    }

    pub(super) fn concluded(&mut self, key: CallKey, result: Box<Result<Output, Refusal>>, has_session: bool) {
        let child = self.entry(key);
        (child.result, child.has_session) = (Some(result), has_session);
        if child.background.is_none() {
            self.given(key);
        } else if self.running.remove(&key) {
            self.owe(key);
        }
    }

    /// Leaves a child's `Output` for a wait to give. One that was refused outright has none: its start says why.
    fn owe(&mut self, key: CallKey) {
        match self.all.get(&key) {
            Some(NamedChild { result: None, .. }) => _ = self.running.insert(key),
            Some(child) if child.has_session || child.hit.is_some() => _ = self.ready.insert(key),
            _ => {}
        }
    }

    pub(super) fn delivered(&mut self, by: CallKey, mut children: Vec<CallKey>) {
        children.retain(|child| self.running.remove(child) || self.ready.remove(child));
        // No history records what the host reads, so for the host a delivery is final at once.
        match by.is_hosts() {
            true => children.into_iter().for_each(|child| self.given(child)),
            false => _ = self.deliveries.insert(by, children),
        }
    }

    pub(super) fn returned(&mut self, call: CallKey) {
        self.deliveries.remove(&call);
    }

    /// The calls whose results the history never got are made again, so what they had taken is owed again.
    pub(super) fn resumed(&mut self) {
        std::mem::take(&mut self.deliveries).into_values().flatten().for_each(|child| self.owe(child));
    }

    /// Notes that the child's `Output` has been given, and forgets the oldest of the host's cache hits.
    fn given(&mut self, key: CallKey) {
        if key.is_hosts() && self.all.get(&key).is_some_and(|child| child.hit.is_some() && !child.has_session) {
            self.given_hits.push_back(key);
        }
        let oldest = if self.given_hits.len() > HITS_KEPT { self.given_hits.pop_front() } else { None };
        if let Some(NamedChild { background, hit, .. }) = oldest.and_then(|key| self.all.remove(&key)) {
            let ids = [background.map(|(id, _)| id), hit.map(|hit| hit.id)];
            ids.iter().flatten().for_each(|id| _ = self.ids.remove(id));
        }
    }
}

#[cfg(test)]
mod tests {
    use depute_messages::output::Status;

    use super::*;

    fn hit() -> Box<Hit> {
        Box::new(Hit { id: SessionId::random(), posture: "worker".into(), route: None, conversation: Vec::new() })
    }

    fn conclude(children: &mut NamedChildren, key: CallKey, has_session: bool) {
        let output = Output::of(SessionId::random(), "worker".into(), Default::default(), 1, Status::Success);
        children.concluded(key, Box::new(Ok(output)), has_session);
    }

    #[test]
    fn after_a_resume_only_a_wait_whose_result_was_lost_owes_its_children_again() {
        let [ended, running, read, lost_wait, wait] = [0, 1, 2, 3, 4].map(|index| CallKey { turn: 0, index });
        let mut children = NamedChildren::default();
        for key in [ended, running, read] {
            children.backgrounded(key, SessionId::random(), Box::new(Delegation::new("worker", "go")));
        }
        [ended, read].into_iter().for_each(|key| conclude(&mut children, key, true));
        children.delivered(lost_wait, vec![ended, running]);
        children.delivered(wait, vec![read]);
        children.returned(wait);
        children.resumed();
        assert_eq!((children.ready, children.running), ([ended].into(), [running].into()));
    }

    #[test]
    fn only_the_oldest_of_the_hosts_cache_hits_are_forgotten() {
        let (of_model, with_session) = (CallKey { turn: 0, index: 0 }, CallKey::of_host(9999));
        let mut children = NamedChildren::default();
        for key in [of_model, with_session].into_iter().chain((0..=HITS_KEPT as u32).map(CallKey::of_host)) {
            children.hit(key, hit());
            conclude(&mut children, key, key == with_session);
        }
        let kept =
            [of_model, with_session, CallKey::of_host(0), CallKey::of_host(1)].map(|it| children.all.contains_key(&it));
        assert_eq!((kept, children.ids.len()), ([true, true, false, true], HITS_KEPT + 2));
    }
}
