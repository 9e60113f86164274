//! What the sessions of a run in progress are doing.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::output::Status;
use crate::{Name, SessionId, SessionReport, Usage};

/// What a session waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Wait {
    /// A hold on the budget, which others' holds or needs are in the way of.
    Budget,
    /// Its turn, under a limit on requests or calls at once.
    Permit,
    /// A provider's limit by the minute, or the pause that it asked for.
    RateLimit,
    /// The next try of a request that failed, or the end of its provider's outage.
    Retry,
    /// The approver.
    Approval,
    /// The answer to a question, or to an item about the budget or an outage.
    Answer,
}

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
    /// What it waits for, while it is [`Activity::Queued`].
    pub waits_for: Option<Wait>,
    /// What its tool last said of its [progress](crate::Caller::progress), while it is [`Activity::Calling`].
    pub progress: Option<Name>,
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
            waits_for: None,
            progress: None,
            usage: ended.usage,
            elapsed: ended.elapsed,
        }
    }
}
