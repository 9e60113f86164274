//! Whether a run can do nothing more until one of its items is answered.

use depute_actors::state::{Step, TreeState, Work};
use depute_messages::inbox::ItemKind;
use depute_messages::{CallKey, Wait};

use super::RunContext;
use crate::catalog::steering_tools;

impl RunContext {
    /// If every session waits for an item or for children that do, how many facts the run has had.
    ///
    /// A run whose host may start more children is never idle.
    pub(crate) fn idle_at(&self) -> Option<u64> {
        let state = self.state();
        state.inbox.open().next()?;
        let is_at_work = |&index: &usize| !state.is_over(index) && !self.is_idle(&state, index);
        (0..state.sessions.len()).rev().find(is_at_work).is_none().then_some(state.facts)
    }

    fn is_idle(&self, state: &TreeState, index: usize) -> bool {
        let (session, job) = (&state.sessions[index], state.job_of(index));
        // Only a job of this run can be recalled, and not one that its worker has sent on to another pool.
        if session.is_busy() || (session.progress().relayed.is_some() && job != Some(index)) {
            return false;
        }
        let is_stalled = |index: usize| self.shared.pausing.stalled.lock().get(&state.sessions[index].id) > Some(&0);
        let has_child = |key| session.attempts(key).any(|child| state.sessions[child].ended.is_none());
        match (&state.spec.work, session.progress().log.next_step()) {
            (Work::Open, _) if index == 0 => false,
            _ if is_stalled(index) || job.is_some_and(is_stalled) => true,
            (Work::Host(batch), _) if index == 0 => (0..batch.len() as u32)
                .all(|index| state.delegated.contains_key(&index) || has_child(CallKey { turn: 0, index })),
            (_, Step::Call(turn, calls, owed)) => owed.into_iter().all(|position| {
                let (key, progress) = (CallKey { turn, index: position }, session.progress());
                let is_wait =
                    calls[position as usize].name == steering_tools::WAIT && !progress.named.running.is_empty();
                let waits = state.awaited_by(index, key).is_some() && !session.is_withdrawn(key);
                let is_queued = progress.queued.get(&key).is_some_and(|&earlier| progress.log.owes(earlier));
                waits || is_queued || has_child(key) || (is_wait && !progress.log.has_message())
            }),
            // Once the run is out of money, a request that is queued behind the stalled ones cannot be paid for either.
            (_, Step::Ask(..) | Step::Close(..)) => {
                state.inbox.shared(ItemKind::Budget).is_some_and(|raised| raised.is_open)
                    && self.node(index).is_some_and(|node| *node.context.waits_for.lock() == Some(Wait::Budget))
            }
            (_, Step::End(_)) => false,
        }
    }
}
