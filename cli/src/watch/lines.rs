//! Progress where nothing can be redrawn: a line when a child starts, and one when it ends.

use std::collections::HashMap;

use depute::{Activity, SessionId, SessionView};

use super::cell;
use crate::bill;

const TASK_COLUMNS: usize = 100;

#[derive(Default)]
pub(super) struct Lines {
    /// Each child's number, and whether its end has been told.
    told: HashMap<SessionId, (usize, bool)>,
}

impl Lines {
    /// The lines for what has changed since the last call.
    pub(super) fn news(&mut self, sessions: &[SessionView]) -> String {
        let mut news = String::new();
        for child in sessions.iter().filter(|session| session.depth > 0) {
            let posture = || cell::plain(&child.posture);
            if !self.told.contains_key(&child.id) {
                let parent = child.parent.and_then(|parent| self.told.get(&parent));
                let by = parent.map(|(parent, _)| format!(" by [{parent}]")).unwrap_or_default();
                let (number, task) = (self.told.len() + 1, cell::cut(&cell::plain(&child.task), TASK_COLUMNS));
                news += &format!("[{number}] {} started{by}: {task}\n", posture());
                self.told.insert(child.id, (number, false));
            }
            if let (Activity::Ended(status), Some((number, is_told @ false))) =
                (&child.activity, self.told.get_mut(&child.id))
            {
                *is_told = true;
                let tokens = bill::count(child.usage.tokens.get(), "token");
                let cost =
                    if bill::is_priced(&child.usage) { format!(", {}", child.usage.cost) } else { String::new() };
                let seconds = child.elapsed.as_secs_f64();
                news += &format!("[{number}] {} ended: {status}, {tokens}{cost}, {seconds:.1} s\n", posture());
            }
        }
        news
    }
}
