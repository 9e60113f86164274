//! The children that one parent can name: which run, which have ended, and whose `Output` is still to be given.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use depute_actors::history::{Keepsake, Log};
use depute_messages::chat::Message;
use depute_messages::output::{Output, Status};
use depute_messages::{CallKey, Caller, Refusal, SessionId, Stop};
use parking_lot::Mutex;
use ractor::ActorRef;
use tokio::sync::Notify;

use crate::catalog::Route;
use crate::node::{self, NodeMessage};

#[derive(Default)]
pub(crate) struct Brood {
    wards: Mutex<Wards>,
    changed: Notify,
}

#[derive(Default)]
pub(super) struct Wards {
    all: HashMap<CallKey, Ward>,
    /// The id of each attempt leads to its delegation.
    keys: HashMap<SessionId, CallKey>,
    /// The background children that run, and those that have ended and whose `Output` is still to be given.
    pub(super) running: BTreeSet<CallKey>,
    pub(super) ready: BTreeSet<CallKey>,
}

/// One delegation, over all the attempts that middleware makes of it.
pub(super) struct Ward {
    /// The id of its first attempt, by which its parent knows it.
    pub(super) id: SessionId,
    pub(super) route: Arc<Route>,
    pub(super) result: Option<Result<Output, Refusal>>,
    /// The way to stop the latest attempt.
    pub(super) rein: Option<(Caller, ActorRef<NodeMessage>)>,
    /// The delegation that took up its history.
    pub(super) successor: Option<CallKey>,
    /// The session whose history it has. A result from the cache has none.
    pub(super) author: Option<SessionId>,
    is_named: bool,
    is_cancelled: bool,
    history: Keepsake,
}

impl Ward {
    /// Its `Output`, if it has ended. A refusal is given as one too.
    pub(super) fn output(&self, parent: &Caller) -> Option<Output> {
        let mut output = self.result.clone()?.unwrap_or_else(|refusal| {
            let status = if refusal == Refusal::Stopping { Status::Cancelled } else { Status::Error };
            let mut output =
                Output::empty(&parent.child(self.id, self.route.posture.name.clone()), self.route.version, status);
            output.error = refusal.to_string();
            output
        });
        output.session = self.id;
        Some(output)
    }

    pub(super) fn conversation(&self) -> Vec<Message> {
        self.history.lock().clone().into_conversation()
    }
}

impl Wards {
    pub(super) fn key_of(&self, id: SessionId) -> Result<CallKey, Refusal> {
        let unknown =
            || Refusal::BadArguments(format!("you have no child `{id}`; use a SubSessionID that you were given"));
        self.keys.get(&id).copied().ok_or_else(unknown)
    }

    pub(super) fn get(&self, key: CallKey) -> Option<&Ward> {
        self.all.get(&key)
    }

    pub(super) fn get_mut(&mut self, key: CallKey) -> Option<&mut Ward> {
        self.all.get_mut(&key)
    }

    /// Takes in a delegation that is about to start, in place of what a resume knew of it.
    pub(super) fn enter(&mut self, key: CallKey, id: SessionId, route: &Arc<Route>) -> &mut Ward {
        self.keys.insert(id, key);
        let (route, history) = (route.clone(), Keepsake::default());
        let ward = Ward {
            id,
            route,
            result: None,
            rein: None,
            successor: None,
            author: None,
            is_named: false,
            is_cancelled: false,
            history,
        };
        self.all.entry(key).insert_entry(ward).into_mut()
    }

    pub(super) fn cancel(&mut self, key: CallKey) {
        if let Some(ward) = self.all.get_mut(&key) {
            ward.is_cancelled = true;
            ward.rein.iter().for_each(|(caller, node)| node::stop(caller, Some(node), Stop::Cancelled));
        }
    }
}

impl Brood {
    pub(super) fn with<T>(&self, action: impl FnOnce(&mut Wards) -> T) -> T {
        action(&mut self.wards.lock())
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
        self.with(|wards| wards.get(key).is_some_and(|ward| ward.is_cancelled))
    }

    /// The id of the next attempt, which may have had one before a resume.
    pub(crate) fn name(&self, key: CallKey, earlier: Option<SessionId>) -> SessionId {
        self.with(|wards| {
            let first = wards.get_mut(key).filter(|ward| !ward.is_named).map(|ward| {
                (ward.id, ward.is_named) = (earlier.unwrap_or(ward.id), true);
                ward.id
            });
            let id = first.or(earlier).unwrap_or_else(SessionId::random);
            wards.keys.insert(id, key);
            id
        })
    }

    /// Keeps `log` as the history of the latest attempt, and returns where.
    pub(crate) fn keep(&self, key: CallKey, author: Option<SessionId>, log: Log) -> Keepsake {
        let history = Arc::new(Mutex::new(log));
        self.with(|wards| wards.get_mut(key).map(|ward| (ward.author, ward.history) = (author, history.clone())));
        history
    }

    pub(crate) fn started(&self, key: CallKey, rein: (Caller, ActorRef<NodeMessage>)) {
        self.with(|wards| {
            if wards.get_mut(key).is_some_and(|ward| {
                ward.rein = Some(rein);
                ward.is_cancelled
            }) {
                wards.cancel(key);
            }
        });
        self.changed.notify_waiters();
    }

    pub(super) fn finish(&self, key: CallKey, result: Result<Output, Refusal>) {
        self.with(|wards| {
            if let Some(ward) = wards.get_mut(key) {
                (ward.result, ward.rein) = (Some(result), None);
            }
            if wards.running.remove(&key) {
                wards.ready.insert(key);
            }
        });
        self.changed.notify_waiters();
    }
}
