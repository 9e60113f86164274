//! What the sessions of a run in progress are doing.

use std::time::Duration;

use crate::output::Status;
use crate::{Name, SessionId, SessionReport, Usage};

/// What a session is doing. Of several calls at once, it is the last that is still under way.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Activity {
    /// Its next request waits for the budget, for a permit, for a provider's rate limit or to be tried again.
    #[default]
    Queued,
    /// Its model is answering.
    Asking,
    /// This tool is running.
    Calling(Name),
    /// A call of this tool waits for the approver.
    Approval(Name),
    /// It waits for its children.
    Delegating,
    /// It has ended.
    Ended(Status),
}

/// One session of a run in progress, at one moment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SessionView {
    /// The session.
    pub id: SessionId,
    /// The session that delegated to it; none for the root, and for a child of the host.
    pub parent: Option<SessionId>,
    /// The name of its posture.
    pub posture: Name,
    /// Its depth; the root is 0.
    pub depth: u32,
    /// The first 200 bytes of its task.
    pub task: Name,
    /// What it is doing.
    pub activity: Activity,
    /// Its own settled bill, without its children's.
    pub usage: Usage,
    /// How long it has run.
    pub elapsed: Duration,
}

impl From<&SessionReport> for SessionView {
    fn from(ended: &SessionReport) -> Self {
        Self {
            id: ended.id,
            parent: ended.parent,
            posture: ended.posture.clone(),
            depth: ended.depth,
            task: ended.task.clone(),
            activity: Activity::Ended(ended.status),
            usage: ended.usage,
            elapsed: ended.elapsed,
        }
    }
}
