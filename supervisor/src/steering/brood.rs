//! The children that one parent can name: which run, which have ended, and whose `Output` is still to be given.

use std::collections::{BTreeSet, HashMap};

use depute_actors::history::Keepsake;
use depute_messages::output::Output;
use depute_messages::{CallKey, Refusal, SessionId};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::ward::{Attempt, Rein, Ward};

#[derive(Default)]
pub(crate) struct Brood {
    wards: Mutex<Wards>,
    changed: Notify,
}

#[derive(Default)]
pub(super) struct Wards {
    pub(super) all: HashMap<CallKey, Ward>,
    /// The id of each attempt leads to its delegation.
    keys: HashMap<SessionId, CallKey>,
    /// The background children whose `Output` a wait is to give: those that run, and those that have ended.
    pub(super) running: BTreeSet<CallKey>,
    pub(super) ready: BTreeSet<CallKey>,
}

impl Wards {
    pub(super) fn key_of(&self, id: SessionId) -> Result<CallKey, Refusal> {
        self.keys.get(&id).copied().ok_or_else(|| no_child(format_args!("`{id}`")))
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

pub(super) fn no_child(named: impl std::fmt::Display) -> Refusal {
    Refusal::BadArguments(format!("you have no child {named}; use a SubSessionID that you were given"))
}

impl Brood {
    pub(super) fn with<T>(&self, action: impl FnOnce(&mut Wards) -> T) -> T {
        action(&mut self.wards.lock())
    }

    /// As [`with`](Self::with), for an action that someone may be waiting for.
    pub(super) fn change<T>(&self, action: impl FnOnce(&mut Wards) -> T) -> T {
        let answer = self.with(action);
        self.changed.notify_waiters();
        answer
    }

    /// Asks `check` now and after each change, until it has an answer.
    pub(super) async fn until<T>(&self, mut check: impl FnMut(&mut Wards) -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            match self.with(&mut check) {
                Some(answer) => return answer,
                None => changed.await,
            }
        }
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
        self.change(|wards| {
            let Some(ward) = wards.all.get_mut(&key) else { return };
            ward.reins.push(rein);
            if ward.is_cancelled {
                ward.cancel();
            }
        });
    }

    pub(super) fn finish(&self, key: CallKey, result: Result<Output, Refusal>) {
        self.change(|wards| {
            if let Some(ward) = wards.all.get_mut(&key) {
                (ward.result, ward.reins) = (Some(result), Vec::new());
            }
            if wards.running.remove(&key) {
                wards.owe(key);
            }
        });
    }
}
