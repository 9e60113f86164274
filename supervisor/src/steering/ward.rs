//! One delegation that its parent can name, over all the attempts that middleware makes of it.

use std::sync::Arc;

use depute_actors::history::{Keepsake, Log};
use depute_messages::output::{Output, Status};
use depute_messages::{CallKey, Caller, Refusal, SessionId, Stop};
use parking_lot::Mutex;
use ractor::ActorRef;

use crate::catalog::Route;
use crate::node::{self, NodeMessage};

/// The way to stop an attempt.
pub(crate) type Rein = (Caller, ActorRef<NodeMessage>);

pub(super) struct Ward {
    /// The id of its first attempt, by which its parent knows it.
    pub(super) id: SessionId,
    pub(super) route: Arc<Route>,
    pub(super) attempts: Vec<Attempt>,
    pub(super) reins: Vec<Rein>,
    pub(super) is_cancelled: bool,
    pub(super) result: Option<Result<Output, Refusal>>,
    /// The `Output` of the last attempt that middleware made, until there is a result.
    pub(super) last: Option<Box<Output>>,
    /// The delegation that took up its history.
    pub(super) successor: Option<CallKey>,
}

/// An attempt that passed the gateway.
pub(crate) struct Attempt {
    pub(super) id: SessionId,
    /// Whether the cache answered it, so that no session had its history.
    pub(super) is_hit: bool,
    /// Empty until its node has stopped, and for good if its history died.
    pub(super) history: Keepsake,
}

impl Attempt {
    pub(crate) fn session(id: SessionId, log: Log) -> Self {
        Self { id, is_hit: false, history: Arc::new(Mutex::new(log)) }
    }

    pub(crate) fn hit(id: SessionId, log: Log) -> Self {
        Self { is_hit: true, ..Self::session(id, log) }
    }
}

impl Ward {
    pub(super) fn new(id: SessionId, route: Arc<Route>) -> Self {
        Self {
            id,
            route,
            attempts: Vec::new(),
            reins: Vec::new(),
            is_cancelled: false,
            result: None,
            last: None,
            successor: None,
        }
    }

    /// Why it ended with no attempt at all.
    pub(super) fn turned_away(&self) -> Option<&Refusal> {
        self.result.as_ref()?.as_ref().err().filter(|_| self.attempts.is_empty())
    }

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

    /// The attempt whose `Output` is its result, or else the last.
    pub(super) fn chosen(&self) -> Option<&Attempt> {
        let is_chosen = |attempt: &&Attempt| matches!(&self.result, Some(Ok(output)) if output.session == attempt.id);
        self.attempts.iter().find(is_chosen).or(self.attempts.last())
    }

    pub(super) fn cancel(&mut self) {
        self.is_cancelled = true;
        self.reins.iter().for_each(|(caller, node)| node::stop(caller, Some(node), Stop::Cancelled));
    }
}
