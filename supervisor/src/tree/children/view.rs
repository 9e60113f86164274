//! One parent's named children: what the run's state says of them, and which of them this process has in progress.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use depute_actors::state::{NamedChild, NamedChildren, Transaction, TreeState};
use depute_messages::output::{Output, Status};
use depute_messages::{CallKey, Caller, Refusal, SessionId, Stop};
use futures_util::future::select_all;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::catalog::{Resolved, Route};
use crate::tree::RunContext;
use crate::tree::node::Address;

/// What is under way for one parent's children. None of it outlasts the process. It is locked before the run's state.
#[derive(Default)]
pub(crate) struct InProgress(Mutex<Active>);

#[derive(Default)]
pub(super) struct Active {
    /// The delegations in progress, each with the nodes of its attempts.
    pub(super) calls: HashMap<CallKey, Vec<Address>>,
    /// The children whose `Output` a cancel in progress will give, so that no wait does.
    pub(super) cancelling: BTreeSet<CallKey>,
    /// The starts that are still with the hooks.
    pub(super) expected: usize,
    /// The signal of each child that is waited for, and under `None`, that of them all.
    signals: HashMap<Option<CallKey>, Arc<Notify>>,
}

/// The children of a session's model, or of the host, as its call `by` sees them.
#[derive(Clone, Copy)]
pub(crate) struct Children<'a> {
    pub(crate) run: &'a RunContext,
    pub(crate) resolved: &'a Resolved,
    pub(crate) caller: &'a Caller,
    /// The parent's index in the run's state.
    pub(crate) parent: usize,
    pub(crate) in_progress: &'a InProgress,
    pub(crate) by: CallKey,
}

/// Keeps a wait for all the children from missing one whose start is still with the hooks.
pub(crate) struct Expected<'a>(Children<'a>);

impl Drop for Expected<'_> {
    fn drop(&mut self) {
        self.0.change(self.0.by, |active, _| active.expected -= 1);
    }
}

impl<'a> Children<'a> {
    pub(super) fn with<T>(&self, action: impl FnOnce(&mut Active, &mut Transaction<'_>) -> T) -> T {
        let mut active = self.in_progress.0.lock();
        action(&mut active, &mut self.run.state())
    }

    /// As [`with`](Self::with), for an action on the child `key` that someone may be waiting for.
    pub(super) fn change<T>(&self, key: CallKey, action: impl FnOnce(&mut Active, &mut Transaction<'_>) -> T) -> T {
        let (answer, signals) =
            self.with(|active, state| (action(active, state), [Some(key), None].map(|of| active.signals.remove(&of))));
        signals.iter().flatten().for_each(|signal| signal.notify_waiters());
        answer
    }

    /// Asks `check` now and after each change to one of `keys`, or with none, to any child, until it has an answer.
    pub(super) async fn until<T>(
        &self,
        keys: &[CallKey],
        mut check: impl FnMut(&mut Active, &mut Transaction<'_>) -> Option<T>,
    ) -> T {
        loop {
            let checked = self.with(|active, state| {
                check(active, state).ok_or_else(|| {
                    let watched = keys.iter().copied().map(Some).chain(keys.is_empty().then_some(None));
                    select_all(
                        watched.map(|of| Box::pin(active.signals.entry(of).or_default().clone().notified_owned())),
                    )
                })
            });
            match checked {
                Ok(answer) => return answer,
                Err(changes) => _ = changes.await,
            }
        }
    }

    /// Counts the start `by` until the guard is dropped.
    pub(crate) fn expect(self) -> Expected<'a> {
        self.with(|active, _| active.expected += 1);
        Expected(self)
    }

    /// Notes a node of the delegation `by`, and stops it if that has been cancelled.
    pub(crate) fn started(&self, node: Address) {
        self.change(self.by, |active, state| {
            if self.child(state, self.by).is_some_and(|child| child.is_cancelled) {
                node.stop(Stop::Cancelled);
            }
            active.calls.entry(self.by).and_modify(|nodes| nodes.push(node));
        });
    }

    /// Whether the delegation `by` has been cancelled.
    pub(crate) fn is_cancelled(&self) -> bool {
        self.child(&self.run.state(), self.by).is_some_and(|child| child.is_cancelled)
    }

    /// The id of the child that the call `by` has started in the background.
    pub(crate) fn background_id(&self) -> Option<SessionId> {
        self.child(&self.run.state(), self.by)?.background.as_ref().map(|&(id, _)| id)
    }

    /// That id, unless an attempt has had it.
    pub(crate) fn promised_id(&self) -> Option<SessionId> {
        self.background_id().filter(|_| !self.has_attempt(&self.run.state(), self.by))
    }

    pub(super) fn named<'s>(&self, state: &'s TreeState) -> &'s NamedChildren {
        state.named(self.parent, self.by)
    }

    pub(super) fn child<'s>(&self, state: &'s TreeState, key: CallKey) -> Option<&'s NamedChild> {
        self.named(state).all.get(&key)
    }

    fn has_attempt(&self, state: &TreeState, key: CallKey) -> bool {
        state.sessions[self.parent].attempts(key).next().is_some()
            || self.child(state, key).is_some_and(|it| it.hit.is_some())
    }

    /// The delegation that has this id, or that has an attempt with it.
    pub(super) fn key_of(&self, active: &Active, state: &TreeState, id: SessionId) -> Result<CallKey, Refusal> {
        // If the root does not steer, a child of the host's `call_tool` runs under no name, and no cancel reaches it.
        let is_named =
            |key| self.resolved.steers() || active.calls.contains_key(&key) || self.child(state, key).is_some();
        let session = state.index_of(id).map(|index| &state.sessions[index]);
        let of_session =
            || session?.parent.filter(|&(_, key)| is_named(key) || session.is_some_and(|it| it.ended.is_some()));
        let is_ours = |&(parent, key): &(usize, CallKey)| parent == self.parent && key.is_hosts() == self.by.is_hosts();
        let key = self.named(state).ids.get(&id).copied().or_else(|| Some(of_session().filter(is_ours)?.1));
        key.ok_or(Refusal::UnknownChild(id))
    }

    /// The id by which the parent knows the delegation `key`: that of its first attempt.
    pub(super) fn id(&self, state: &TreeState, key: CallKey) -> Option<SessionId> {
        let (child, first) = (self.child(state, key), state.sessions[self.parent].attempts(key).next());
        let promised = child.and_then(|child| Some(child.background.as_ref()?.0));
        promised.or(first.map(|first| state.sessions[first].id)).or_else(|| Some(child?.hit.as_ref()?.id))
    }

    /// The route of the delegation `key`.
    pub(super) fn route(&self, state: &TreeState, key: CallKey) -> Option<&'a Arc<Route>> {
        let (child, resolver) = (self.child(state, key), &self.run.resolver);
        if let Some((_, delegation)) = child.and_then(|child| child.background.as_ref()) {
            return resolver.route(self.resolved, &delegation.posture).ok();
        }
        let first = state.sessions[self.parent].attempts(key).next().map(|first| &state.sessions[first]);
        let hit = || child?.hit.as_ref().map(|hit| (&hit.route, &hit.posture));
        match first.map(|first| (&first.route, &first.posture)).or_else(hit)? {
            (Some(name), _) => self.resolved.child_route(name),
            (None, posture) => resolver.catalog.postures.get(posture),
        }
    }

    /// What the delegation `key` came to, unless it is in progress. One that a crash cut short has its last attempt's `Output`.
    pub(super) fn result(&self, active: &Active, state: &TreeState, key: CallKey) -> Option<Result<Output, Refusal>> {
        let recorded = || self.child(state, key)?.result.as_deref().cloned();
        let last = || state.sessions[self.parent].attempts(key).next_back().map(|last| state.output(last));
        (!active.calls.contains_key(&key)).then(|| recorded().unwrap_or_else(|| last().ok_or(Refusal::Stopping)))
    }

    /// Why the delegation `key` ended with no attempt at all.
    pub(super) fn refusal(&self, active: &Active, state: &TreeState, key: CallKey) -> Option<Refusal> {
        (!self.has_attempt(state, key)).then(|| self.result(active, state, key)?.err())?
    }

    /// The `Output` of the delegation `key`, unless it is in progress. A refusal is given as one too.
    pub(super) fn output(&self, active: &Active, state: &TreeState, key: CallKey) -> Option<Output> {
        let (result, id) = (self.result(active, state, key)?, self.id(state, key).unwrap_or_else(SessionId::random));
        let mut output = result.unwrap_or_else(|refusal| {
            let status = if refusal == Refusal::Stopping { Status::Cancelled } else { Status::Error };
            let (posture, version) =
                self.route(state, key).map(|it| (it.posture.name.clone(), it.version)).unwrap_or_default();
            let mut output = Output::of(id, posture, version, self.caller.depth() + 1, status);
            output.error = refusal.to_string();
            output
        });
        output.session = id;
        Some(output)
    }

    /// The delegation `key`, and those that have continued it, short of the call `by`, which a resume may be making again.
    pub(super) fn continuations(&self, state: &TreeState, key: CallKey) -> impl Iterator<Item = CallKey> {
        std::iter::successors(Some(key), |&key| self.child(state, key)?.successor.filter(|&next| next != self.by))
    }

    /// The last of those [`continuations`](Self::continuations) that was not refused outright.
    pub(super) fn latest(&self, active: &Active, state: &TreeState, key: CallKey) -> Option<CallKey> {
        self.continuations(state, key).filter(|&key| self.refusal(active, state, key).is_none()).last()
    }
}
