//! How a node stops: leaves first, with a grace period, and to exactly one conclusion, even if it is dropped with its task.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use depute_actors::history::{Ending, HistoryMessage};
use depute_messages::Stop;
use depute_messages::output::Status;
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep_until};

use super::actor::State;
use super::exit::Epitaph;
use super::{Context, NodeMessage};

/// How long past the grace period a node waits for a flight. Only code that blocks an async thread takes so long.
const LAST_CALL: Duration = Duration::from_secs(1);

impl State {
    /// Winds down for the cause that is marked along its ancestry, or else for `cause`.
    pub(super) fn stop(&mut self, cause: Stop) {
        if self.ending.is_some() {
            return;
        }
        let cause = self.node.desk.caller.stop_cause().unwrap_or(cause);
        let (status, why) = match cause {
            Stop::Cancelled => (Status::Cancelled, "it was cancelled"),
            Stop::Deadline => (Status::Timeout, "the deadline passed"),
            Stop::Ended => (Status::Cancelled, "a session above it ended"),
            Stop::LedgerLost => (Status::Error, "the run's budget actor died, so nothing more can be paid for"),
            Stop::Suspended => (Status::Cancelled, "it was suspended"),
            Stop::JournalLost => (Status::Error, "the run stopped before its next effect"),
            Stop::Orphaned => (Status::Error, "its worker lost touch with the parent, and stopped"),
        };
        self.set_aside = cause.sets_aside();
        self.wind_down(Ending::Short(status, why.to_owned()), cause);
    }

    pub(super) fn wind_down(&mut self, ending: Ending, cause: Stop) {
        if self.ending.is_some() {
            return;
        }
        self.ending = Some(ending);
        self.quiet = self.node.desk.ground(cause);
        self.session.iter().for_each(|session| session.stop(None));
        self.tell_children(|| NodeMessage::ParentStops);
        self.wound_down = Instant::now();
        if !self.follows && (!self.quiet || self.node.children.load(SeqCst) > 0) {
            self.after_grace(Duration::ZERO, |node| node.tell(NodeMessage::Overdue));
        }
    }

    pub(super) fn overdue(&mut self) {
        self.tell_children(|| NodeMessage::Overdue);
        if !self.quiet {
            // A flight may be waiting for the word of a worker.
            let lease = self.node.run.runtime.pools.as_ref().map(|pools| pools.lease).unwrap_or_default();
            self.after_grace(LAST_CALL + lease, |node| node.tell(NodeMessage::GiveUp));
        }
    }

    pub(super) fn give_up(&mut self) {
        self.quiet = true;
        // The session may be what is blocked, so it is not waited for.
        if let Some(session) = self.session.take() {
            session.unlink(self.node.actor.get_cell());
            session.kill();
        }
    }

    fn tell_children(&self, message: fn() -> NodeMessage) {
        if self.node.children.load(SeqCst) > 0 {
            // Those that are not nodes refuse the message by its type.
            self.node.actor.get_children().iter().for_each(|child| drop(child.send_message(message())));
        }
    }

    fn after_grace(&mut self, and: Duration, ring: fn(&Context)) {
        if let Some(at) = self.wound_down.checked_add(self.node.run.grace().saturating_add(and)) {
            self.set_timer(at, ring);
        }
    }

    /// The history and the ledger go last, since flights and children report to them until they stop.
    pub(super) fn advance(&mut self) {
        if !self.quiet || self.node.children.load(SeqCst) > 0 {
            return;
        }
        match (&self.history, &self.keepsake) {
            (Some(history), Some(keepsake)) => _ = history.cast(HistoryMessage::Retire(keepsake.clone())),
            (history, _) => history.iter().for_each(|history| history.stop(None)),
        }
        self.budget.iter().for_each(|budget| budget.stop(None));
        if self.session.is_none() && self.history.is_none() && self.budget.is_none() {
            self.conclude();
            self.node.actor.stop(None);
        }
    }

    fn conclude(&mut self) {
        self.timer.take().inspect(AbortHandle::abort);
        let Some(exit) = self.exit.take() else { return };
        let ending = self.ending.replace(Ending::Answer(String::new()));
        let set_aside = self.set_aside || (ending.is_none() && self.node.desk.run.journal.is_some());
        let ending = ending.unwrap_or_else(|| Ending::error("its node was dropped, as when tokio shuts down"));
        exit.conclude(&self.node, Epitaph { ending, set_aside, restarts: self.crashes.restarts, line: self.line });
    }

    pub(super) fn set_timer(&mut self, at: Instant, ring: fn(&Context)) {
        let node = self.node.clone();
        let timer = tokio::spawn(async move {
            sleep_until(at).await;
            ring(&node);
        });
        self.timer.replace(timer.abort_handle()).inspect(AbortHandle::abort);
    }
}

impl Drop for State {
    fn drop(&mut self) {
        self.conclude();
    }
}
