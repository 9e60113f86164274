//! How a node stops: leaves first, with a grace period, and to exactly one conclusion, even if it is dropped with its task.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use depute_actors::node::{paced, spawn_in_order};
use depute_actors::state::Ending;
use depute_messages::Stop;
use depute_messages::output::Status;
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep_until};

use super::actor::State;
use super::{Body, Node, NodeMessage};

/// How long past the grace period a node waits for a task. Only code that blocks an async thread takes so long.
const STUCK_TASK: Duration = Duration::from_secs(1);

/// How far a node has got in stopping.
#[derive(Default)]
pub(super) struct Stopping {
    /// Set once, when it starts to wind down.
    pub(super) ending: Option<Ending>,
    /// When it began to wait for its tasks and its children.
    since: Option<Instant>,
    /// Whether its ending is only for now, so that a resume goes on with the session.
    pub(super) set_aside: bool,
    /// Whether its parent times the grace period.
    pub(super) follows: bool,
    /// Whether its last task has ended.
    pub(super) quiet: bool,
}

impl State {
    /// Winds down for the cause that is marked along its ancestry, or else for `cause`.
    pub(super) fn stop(&mut self, cause: Stop) {
        if self.stopping.ending.is_some() {
            return;
        }
        let cause = self.node.context.caller.stop_cause().unwrap_or(cause);
        let (status, why) = match cause {
            Stop::Cancelled => (Status::Cancelled, "it was cancelled"),
            Stop::Deadline => (Status::Timeout, "the deadline passed"),
            Stop::Ended => (Status::Cancelled, "a session above it ended"),
            Stop::LedgerLost => (Status::Error, "the run's budget actor died, so nothing more can be paid for"),
            Stop::Suspended => (Status::Cancelled, "it was suspended"),
            Stop::JournalLost => (Status::Error, "the run stopped before its next effect"),
            Stop::Orphaned => (Status::Error, "its worker lost touch with the parent, and stopped"),
        };
        self.stopping.set_aside = cause.sets_aside();
        // A closing answer that comes too late leaves the ending as it would have been without one.
        let earlier =
            (cause == Stop::Deadline).then(|| self.node.context.read(|it| it.progress().log.pending_ending().cloned()));
        self.wind_down(earlier.flatten().unwrap_or_else(|| Ending::Short(status, why.to_owned())), cause);
    }

    pub(super) fn wind_down(&mut self, ending: Ending, cause: Stop) {
        if self.stopping.ending.is_some() {
            return;
        }
        self.stopping.ending = Some(ending);
        self.stopping.quiet = self.node.context.stop_tasks(cause);
        if self.is_idle() {
            return;
        }
        self.tell_children(|| NodeMessage::ParentStops);
        self.stopping.since = Some(Instant::now());
        if !self.stopping.follows {
            self.after_grace(Duration::ZERO, |node| node.tell(NodeMessage::Overdue));
        }
    }

    pub(super) fn overdue(&mut self) {
        self.tell_children(|| NodeMessage::Overdue);
        if !self.stopping.quiet {
            // The task of a job may be waiting for the word of its worker.
            let pools = self.node.run.settings.pools.as_ref().filter(|_| matches!(self.node.body, Body::Job(_)));
            let worker = pools.map(|pools| pools.worker_timeout()).unwrap_or_default();
            self.after_grace(STUCK_TASK + worker, |node| node.tell(NodeMessage::GiveUp));
        }
    }

    /// Stops waiting for its tasks, unless one of them may be waiting for a child.
    pub(super) fn give_up(&mut self) {
        match self.node.child_nodes.load(SeqCst) {
            0 => self.stopping.quiet = true,
            _ => self.set_timer(Instant::now() + STUCK_TASK / 10, |node| node.tell(NodeMessage::GiveUp)),
        }
    }

    fn is_idle(&self) -> bool {
        self.stopping.quiet && self.node.child_nodes.load(SeqCst) == 0
    }

    fn tell_children(&self, message: fn() -> NodeMessage) {
        if self.node.child_nodes.load(SeqCst) > 0 {
            // Those that are not nodes refuse the message by its type.
            let children = self.node.actor.get_children();
            spawn_in_order(paced(children, move |child| drop(child.send_message(message()))));
        }
    }

    fn after_grace(&mut self, extra: Duration, on_expiry: fn(&Node)) {
        let wait = self.node.run.grace().saturating_add(extra);
        if let Some(at) = self.stopping.since.unwrap_or_else(Instant::now).checked_add(wait) {
            self.set_timer(at, on_expiry);
        }
    }

    /// Ends the node once it has stopped and is idle. ractor then ends its session, its history and the ledger.
    pub(super) fn advance(&mut self) {
        if self.is_idle() {
            self.conclude();
            self.node.actor.stop(None);
        }
    }

    fn conclude(&mut self) {
        self.timer.take().inspect(AbortHandle::abort);
        let Some(exit) = self.exit.take() else { return };
        let ending = self.stopping.ending.replace(Ending::Answer(String::new()));
        self.stopping.set_aside |= ending.is_none() && self.node.run.has_journal();
        exit.conclude(self, ending.unwrap_or_else(|| Ending::error("its node was dropped, as when tokio shuts down")));
    }

    pub(super) fn set_timer(&mut self, at: Instant, on_expiry: fn(&Node)) {
        let node = self.node.clone();
        let timer = tokio::spawn(async move {
            sleep_until(at).await;
            on_expiry(&node);
        });
        self.timer.replace(timer.abort_handle()).inspect(AbortHandle::abort);
    }
}

impl Drop for State {
    fn drop(&mut self) {
        self.conclude();
    }
}
