//! The children that one parent can name: which run, which have ended, and whose `Output` is still to be given.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use depute_actors::history::Keepsake;
use depute_messages::output::{Output, Status};
use depute_messages::{CallKey, Refusal, SessionId};
use futures_util::future::select_all;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::ward::{Attempt, Rein, Ward};

#[derive(Default)]
pub(crate) struct Brood {
    wards: Mutex<Wards>,
}

#[derive(Default)]
pub(super) struct Wards {
    pub(super) all: HashMap<CallKey, Ward>,
    /// The id of each attempt leads to its delegation.
    keys: HashMap<SessionId, CallKey>,
    /// The background children whose `Output` a wait is to give: those that run, and those that have ended.
    pub(super) running: BTreeSet<CallKey>,
    pub(super) ready: BTreeSet<CallKey>,
    /// The starts that are under way, and may have no ward yet.
    pub(super) expected: usize,
    /// The signal of each ward that is waited for, and under `None`, that of them all.
    signals: HashMap<Option<CallKey>, Arc<Notify>>,
}

/// Keeps a wait for all the children from missing one whose start is still with the hooks.
pub(crate) struct Expected<'a>(&'a Brood, CallKey);

impl Drop for Expected<'_> {
    fn drop(&mut self) {
        self.0.change(self.1, |wards| wards.expected -= 1);
    }
}

impl Wards {
    pub(super) fn key_of(&self, id: SessionId) -> Result<CallKey, Refusal> {
        self.keys.get(&id).copied().ok_or(Refusal::UnknownChild(id))
    }

    /// The last of the delegations that have continued `id`, short of the call `by`, which a resume may be making again.
    pub(super) fn latest(&self, id: SessionId, by: CallKey) -> Result<Option<(CallKey, &Ward)>, Refusal> {
        let next = |child: &CallKey| self.all.get(child)?.successor.filter(|&next| next != by);
        let line =
            std::iter::successors(Some(self.key_of(id)?), next).filter_map(|key| Some((key, self.all.get(&key)?)));
        Ok(line.filter(|(_, ward)| ward.turned_away().is_none()).last())
    }

    /// Takes in a delegation, in place of what a resume knew of it.
    pub(super) fn enter(&mut self, key: CallKey, ward: Ward) {
        self.keys.extend(ward.attempts.iter().map(|attempt| attempt.id).chain([ward.id]).map(|id| (id, key)));
        self.all.insert(key, ward);
    }

    /// Leaves a child's `Output` for a wait to give. One that was turned away has none: its start says why.
    pub(super) fn owe(&mut self, key: CallKey) {
        match self.all.get(&key) {
            Some(ward) if ward.result.is_none() => _ = self.running.insert(key),
            Some(ward) if ward.turned_away().is_none() => _ = self.ready.insert(key),
            _ => {}
        }
    }
}

impl Brood {
    pub(super) fn with<T>(&self, action: impl FnOnce(&mut Wards) -> T) -> T {
        action(&mut self.wards.lock())
    }

    /// As [`with`](Self::with), for an action on the ward `key` that someone may be waiting for.
    pub(super) fn change<T>(&self, key: CallKey, action: impl FnOnce(&mut Wards) -> T) -> T {
        let (answer, signals) =
            self.with(|wards| (action(wards), [Some(key), None].map(|of| wards.signals.remove(&of))));
        signals.iter().flatten().for_each(|signal| signal.notify_waiters());
        answer
    }

    /// Asks `check` now and after each change to one of `keys`, or with none, to any ward, until it has an answer.
    pub(super) async fn until<T>(&self, keys: &[CallKey], mut check: impl FnMut(&mut Wards) -> Option<T>) -> T {
        loop {
            let changes = {
                let wards = &mut *self.wards.lock();
                if let Some(answer) = check(wards) {
                    return answer;
                }
                let watched = keys.iter().copied().map(Some).chain(keys.is_empty().then_some(None));
                select_all(watched.map(|of| Box::pin(wards.signals.entry(of).or_default().clone().notified_owned())))
            };
            changes.await;
        }
    }

    /// Counts the start `key` until the guard is dropped.
    pub(crate) fn expect(&self, key: CallKey) -> Expected<'_> {
        self.with(|wards| wards.expected += 1);
        Expected(self, key)
    }

    pub(crate) fn running(&self) -> usize {
        self.wards.lock().running.len()
    }

    pub(crate) fn is_cancelled(&self, key: CallKey) -> bool {
        self.with(|wards| wards.all.get(&key).is_some_and(|ward| ward.is_cancelled))
    }

    /// The id that is set aside for the first attempt, unless there has been one.
    pub(crate) fn first_id(&self, key: CallKey) -> Option<SessionId> {
        self.with(|wards| wards.all.get(&key).filter(|ward| ward.attempts.is_empty()).map(|ward| ward.id))
    }

    /// Adds an attempt, or replaces one that is resumed, and returns where its history is kept.
    pub(crate) fn keep(&self, key: CallKey, attempt: Attempt) -> Keepsake {
        let history = attempt.history.clone();
        self.with(|wards| {
            wards.keys.insert(attempt.id, key);
            if let Some(ward) = wards.all.get_mut(&key) {
                ward.attempts.retain(|earlier| earlier.id != attempt.id);
                ward.attempts.push(attempt);
            }
        });
        history
    }

    pub(crate) fn started(&self, key: CallKey, rein: Rein) {
        self.change(key, |wards| {
            let Some(ward) = wards.all.get_mut(&key) else { return };
            ward.reins.push(rein);
            if ward.is_cancelled {
                ward.cancel();
            }
        });
    }

    /// Notes the `Output` of an attempt, which middleware may let go of.
    pub(crate) fn attempted(&self, key: CallKey, output: Output) {
        self.with(|wards| _ = wards.all.entry(key).and_modify(|ward| ward.last = Some(Box::new(output))));
    }

    /// What the last attempt had done, if the delegation is cancelled.
    pub(crate) fn salvage(&self, key: CallKey) -> Option<Output> {
        let mut output = self.with(|wards| wards.all.get_mut(&key).filter(|ward| ward.is_cancelled)?.last.take())?;
        (output.status, output.error) = (Status::Cancelled, "it was cancelled.".to_owned());
        Some(*output)
    }

    pub(super) fn finish(&self, key: CallKey, result: Result<Output, Refusal>) {
        self.change(key, |wards| {
            if let Some(ward) = wards.all.get_mut(&key) {
                (ward.result, ward.reins, ward.last) = (Some(result), Vec::new(), None);
            }
            if wards.running.remove(&key) {
                wards.owe(key);
            }
        });
    }
}
