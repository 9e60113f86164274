//! The two ways to a background child's `Output`: to wait for it, and to cancel it.

use std::collections::BTreeSet;
use std::slice::from_ref;

use depute_actors::state::{Fact, Transaction, TreeState};
use depute_messages::output::Output;
use depute_messages::{CallKey, Refusal, SessionId, Stop};

use super::view::{Active, Children};

/// When a wait is over.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Until {
    Any,
    All,
}

/// Keeps a child's `Output` from the waits while it is being cancelled. They get it back if the cancel is dropped.
struct Cancelling<'a>(Children<'a>, CallKey);

impl Drop for Cancelling<'_> {
    fn drop(&mut self) {
        self.0.change(self.1, |active, _| active.cancelling.remove(&self.1));
    }
}

impl Children<'_> {
    /// Waits for those of `ids` whose `Output` has not been given, or with no ids, for all such. Once `cut_short`
    /// completes, it gives those that have ended.
    pub(crate) async fn wait(
        self,
        ids: &[SessionId],
        until: Until,
        cut_short: impl Future<Output = ()>,
    ) -> Result<Vec<Output>, Refusal> {
        let keys = self.with(|active, state| {
            ids.iter().map(|&id| self.key_of(active, state, id)).collect::<Result<Vec<_>, _>>()
        })?;
        let runs = |active: &Active, state: &TreeState, key| {
            self.named(state).running.contains(key) && !active.cancelling.contains(key)
        };
        let ready = |active: &Active, state: &TreeState| {
            let ready = &self.named(state).ready;
            let mut children: Vec<_> = if keys.is_empty() { ready.iter().copied().collect() } else { keys.clone() };
            let mut seen = BTreeSet::new();
            children.retain(|child| ready.contains(child) && !active.cancelling.contains(child) && seen.insert(*child));
            children
        };
        let take = |active: &mut Active, state: &mut Transaction<'_>| {
            self.unless_set_aside()?;
            let children = ready(active, state);
            let outputs = children.iter().filter_map(|&child| self.output(active, state, child)).collect();
            self.deliver(state, children);
            Ok(outputs)
        };
        let is_over = |active: &Active, state: &TreeState| match &keys[..] {
            _ if until == Until::Any && !ready(active, state).is_empty() => true,
            [] => active.expected == 0 && self.named(state).running.iter().all(|key| active.cancelling.contains(key)),
            keys => !keys.iter().any(|key| runs(active, state, key)),
        };
        let waiting = async {
            // One at a time, so that a wait for many is not quadratic.
            for key in keys.iter().filter(|_| until == Until::All) {
                self.until(from_ref(key), |active, state| (!runs(active, state, key)).then_some(())).await;
            }
            self.until(&keys, |active, state| is_over(active, state).then(|| take(active, state))).await
        };
        tokio::select! {
            biased;
            outputs = waiting => outputs,
            () = cut_short => self.with(take),
        }
    }

    /// The session that does the work of the child `id` now: its latest attempt or continuation.
    pub(crate) fn running_session(self, id: SessionId) -> Result<SessionId, Refusal> {
        self.with(|active, state| {
            let first = self.key_of(active, state, id)?;
            let last =
                state.sessions[self.parent].attempts(self.latest(active, state, first).unwrap_or(first)).next_back();
            Ok(last.map_or(id, |last| state.sessions[last].id))
        })
    }

    /// A child that was only suspended has its real `Output` still to give.
    fn unless_set_aside(&self) -> Result<(), Refusal> {
        if self.caller.is_set_aside() { Err(Refusal::Stopping) } else { Ok(()) }
    }

    fn deliver(&self, state: &mut Transaction<'_>, children: Vec<CallKey>) {
        if !children.is_empty() {
            state.record(self.caller.session(), Fact::Delivered { by: self.by, children });
        }
    }

    /// Cancels a child or its latest continuation, and gives its `Output` once it has stopped.
    pub(crate) async fn cancel(self, id: SessionId) -> Result<Output, Refusal> {
        let first = self.with(|active, state| self.key_of(active, state, id))?;
        let latest = |active: &Active, state: &TreeState| self.latest(active, state, first).unwrap_or(first);
        loop {
            self.unless_set_aside()?;
            let key = self.with(|active, state| latest(active, state));
            let is_owed = self.change(key, |active, state| {
                state.record(self.caller.session(), Fact::Cancelled { key });
                active.calls.get(&key).into_iter().flatten().for_each(|node| node.stop(Stop::Cancelled));
                let named = self.named(state);
                (named.running.contains(&key) || named.ready.contains(&key)) && active.cancelling.insert(key)
            });
            let (_cancelling, keys) = (is_owed.then(|| Cancelling(self, key)), [key]);
            let stopped = self.until(&keys, |active, state| {
                let output = self.output(active, state, key)?;
                // A continuation that never started leaves the child as it was.
                let is_final = self.refusal(active, state, key).is_none() || latest(active, state) == key;
                if is_final && is_owed && !self.caller.is_set_aside() {
                    self.deliver(state, vec![key]);
                }
                Some(is_final.then_some(output))
            });
            if let Some(output) = stopped.await {
                return self.unless_set_aside().map(|()| output);
            }
        }
    }

    /// Cancels the child that the call `by` started before a resume, if that still runs, since the call now gets `refusal`.
    pub(crate) async fn disown(self, refusal: Refusal) -> Refusal {
        let Some(child) = self.background_id() else { return refusal };
        match self.cancel(child).await {
            Ok(output) if output.status.is_success() => refusal.after_writes(
                " It had started before, and has done its task with any writes, so do not repeat it.".to_owned(),
            ),
            Ok(output) => refusal
                .after_writes(format!(" It had started before, and ended as {}. {}", output.status, output.error)),
            Err(_) => refusal,
        }
    }
}
