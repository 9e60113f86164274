//! The history actor.
//!
//! It watches one session's log, and tells the session each step that follows from it. The log itself is in the
//! run's state, where no crash can lose it. If the history dies, its node ends as an error.

use std::sync::Arc;

use ractor::{Actor, ActorProcessingErr, ActorRef};

use crate::state::{Recorder, Step};

/// What a history accepts.
pub enum HistoryMessage {
    /// The log has a new step.
    Advanced,
    /// This session has replaced one that crashed.
    Attach(ActorRef<(u64, Step)>),
}

/// The actor.
pub struct HistoryActor;

/// Which log a history watches, and for whom.
pub struct History {
    /// The run's state.
    pub recorder: Arc<Recorder>,
    /// The session's index in it.
    pub index: usize,
    /// Who gets each step, with its number.
    pub session: ActorRef<(u64, Step)>,
}

impl History {
    fn tell_step(&self) {
        let step = {
            let state = self.recorder.lock();
            let log = &state.sessions[self.index].progress().log;
            (log.step_number(), log.next_step())
        };
        // If the session is dead, its successor will attach and get the same step.
        let _ = self.session.cast(step);
    }
}

impl Actor for HistoryActor {
    type Msg = HistoryMessage;
    type State = History;
    type Arguments = History;

    async fn pre_start(&self, _: ActorRef<Self::Msg>, history: History) -> Result<History, ActorProcessingErr> {
        Ok(history)
    }

    async fn handle(
        &self,
        _: ActorRef<Self::Msg>,
        message: Self::Msg,
        history: &mut History,
    ) -> Result<(), ActorProcessingErr> {
        if let HistoryMessage::Attach(successor) = message {
            history.session = successor;
        }
        history.tell_step();
        Ok(())
    }
}
