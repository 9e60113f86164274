//! The sessions of a resumed run that have not been taken up, and so have a line but no node.

use depute_actors::journal::Fact;
use depute_messages::{SessionId, Stop};

use super::{Context, Line, RunContext};

impl RunContext {
    /// Ends the lines at `places` that are still dormant, and those below them, since nothing will take them up.
    pub(crate) fn abandon(&self, places: impl Iterator<Item = usize>) {
        let Some(replay) = &self.replay else { return };
        let mut places: Vec<_> = places.collect();
        while let Some(place) = places.pop() {
            if let Some(line) = self.records.lock().sessions.get_mut(place)
                && let Line::Dormant(report) = line
            {
                *line = Line::Ended(report.clone());
                places.extend(replay.sessions[place].children.values().flatten());
            }
        }
    }
}

impl Context {
    /// From the root, cancels any one session, and returns whether it had yet to end.
    pub(crate) fn cancel_session(&self, session: SessionId) -> bool {
        let mut records = self.run.records.lock();
        let is_it = |line: &Line| match line {
            Line::Live(id, _) => *id == session,
            Line::Dormant(report) => report.id == session,
            Line::Host | Line::Ended(_) => false,
        };
        let Some(place) = records.sessions.iter().position(is_it) else { return false };
        if let Line::Live(_, node) = &records.sessions[place] {
            let Some(node) = node.upgrade() else { return false };
            drop(records);
            node.record_cancel();
            super::stop(&node.desk.caller, Some(&node.actor), Stop::Cancelled);
            return true;
        }
        if self.run.replay.as_ref().is_none_or(|replay| replay.is_below_job(place)) {
            return false;
        }
        records.cancelled.insert(place);
        drop(records);
        if let Some(journal) = self.desk.run.journal.as_ref().filter(|_| !self.desk.caller.is_stopping()) {
            journal.record(session, Fact::Stopped);
        }
        true
    }
}
