//! What a snapshot shows of a session's calls.

use depute_messages::{Activity, CallKey};

use super::Context;

/// Shows a call until it is dropped. Then another of the turn shows, or else the wait for children.
pub(super) struct Doing<'a>(&'a Context, CallKey);

impl<'a> Doing<'a> {
    pub(super) fn new(node: &'a Context, key: CallKey, activity: Activity) -> Self {
        let doing = &mut node.tally.lock().doing;
        doing.insert(key, activity.clone());
        *node.desk.activity.lock() = activity;
        Self(node, key)
    }
}

impl Drop for Doing<'_> {
    fn drop(&mut self) {
        let doing = &mut self.0.tally.lock().doing;
        doing.remove(&self.1);
        *self.0.desk.activity.lock() = doing.values().next_back().cloned().unwrap_or(Activity::Delegating);
    }
}
