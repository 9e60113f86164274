//! The history actor.
//!
//! It owns one session's [`Log`], accepts entries from its node's flights, and tells the session
//! each step that follows. Only that node has its address. If it dies, the node ends as an error.

use std::sync::Arc;

use parking_lot::Mutex;
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::sync::oneshot;

use super::{Entry, Log, Step};

/// Where a history leaves its log when it stops, for a session that may be continued.
pub type Keepsake = Arc<Mutex<Log>>;

/// What a history accepts.
pub enum HistoryMessage {
    /// Tell this session the next step, and each one after it.
    Attach(ActorRef<Step>),
    /// Record the entry, and then acknowledge it.
    Commit(Entry, Option<oneshot::Sender<()>>),
    /// Leave the log here, with all the entries that were sent before this, and stop.
    Retire(Keepsake),
}

/// The actor.
pub struct HistoryActor;

impl Actor for HistoryActor {
    type Msg = HistoryMessage;
    type State = (Box<Log>, Option<ActorRef<Step>>);
    type Arguments = Box<Log>;

    async fn pre_start(&self, _: ActorRef<Self::Msg>, log: Box<Log>) -> Result<Self::State, ActorProcessingErr> {
        Ok((log, None))
    }

    async fn handle(
        &self,
        myself: ActorRef<Self::Msg>,
        message: Self::Msg,
        (log, session): &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        let has_step = match message {
            HistoryMessage::Attach(successor) => {
                *session = Some(successor);
                true
            }
            HistoryMessage::Commit(entry, acknowledge) => {
                let advanced = log.apply(entry);
                if let Some(acknowledge) = acknowledge {
                    let _ = acknowledge.send(());
                }
                advanced
            }
            HistoryMessage::Retire(keepsake) => {
                *keepsake.lock() = std::mem::take(log);
                myself.stop(None);
                false
            }
        };
        if let Some(session) = session.as_ref().filter(|_| has_step) {
            // If the session is dead, its successor will attach and get the same step.
            let _ = session.cast(log.next_step());
        }
        Ok(())
    }
}
