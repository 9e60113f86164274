//! The frames. Their encoding goes by position, so a change to any of them needs a new version of the envelope.
//! Only a variant can be added, at the end, and is to be sent only for a run that uses its feature.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{CallKey, Cost, Name, RunId, SessionId, Stop};

/// Names a job by its child.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct JobId {
    /// The run.
    pub run: RunId,
    /// The child's session.
    pub session: SessionId,
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.run, self.session)
    }
}

/// A line of descent: each session with its posture, ancestors first.
pub type Lineage = Vec<(SessionId, Name)>;

/// One message. Any may be lost, and any may come twice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each variant tells of its fields")]
pub enum Frame {
    /// In the queue: this job waits for a worker.
    Offer(JobId),
    /// To the owner: `worker` has drawn the job, at the time `stamp` on its own clock.
    Hello { worker: u64, stamp: u64 },
    /// To that `worker`, with its `stamp`: the job's `terms`, as JSON.
    Job { worker: u64, stamp: u64, terms: String },
    /// To the owner.
    Up(Up),
    /// To the worker.
    Down(Down),
}

/// What a worker has to tell and to ask. One that has nothing is a heartbeat.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Up {
    /// Who sends it: a number that is new for each draw.
    pub worker: u64,
    /// When, in milliseconds on the worker's own clock.
    pub stamp: u64,
    /// How many notes an owner has acknowledged.
    pub acknowledged: u64,
    /// How many notes come before these.
    pub first: u64,
    /// What has happened, in order.
    pub notes: Vec<Note>,
    /// Each with its number. They are asked until they are answered.
    pub questions: Vec<(u64, Question)>,
    /// Whether the worker waits for a reply, besides the answers.
    pub wants_reply: bool,
}

/// The owner's reply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Down {
    /// The one worker that has the job.
    pub worker: u64,
    /// The latest stamp that the owner has had from it, from which its lease runs.
    pub stamp: u64,
    /// How many notes the owner has, in its journal if it keeps one.
    pub acknowledged: u64,
    /// Each with the number of its question.
    pub answers: Vec<(u64, Answer)>,
    /// Why the job is to stop.
    pub stop: Option<Stop>,
}

/// Something that happened on the worker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each variant tells of its fields")]
pub enum Note {
    /// A record of the journal, as JSON.
    Record(String),
    /// An event of the session that is `below` the job's child. Its `kind` is JSON.
    Event { below: Lineage, sequence: u64, cause: Option<u64>, kind: String },
    /// The worker has no more use for this question, or for the lease that it got.
    Withdrawn(u64),
    /// The job's whole subtree has stopped, with this `Output`, as JSON. It is the last.
    Done(String),
}

/// What only the owner can grant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each variant tells of its fields")]
pub enum Question {
    /// May a session spend so much?
    Lease(Worst),
    /// May a session start one more child?
    Delegation,
    /// May a session make one more call?
    ToolCall,
    /// May the session that is `below` the job's child make the call `key` of `tool`? The `arguments` are JSON.
    Approval { below: Lineage, key: CallKey, tool: Name, arguments: String },
    /// As `Approval`, for a call that has been edited. Before the hooks, its arguments were `asked`.
    EditedApproval { below: Lineage, key: CallKey, tool: Name, arguments: String, asked: String },
    /// What is decided about this `item`, which is JSON? It is about the call `key`, or else about the whole run.
    Item { key: Option<CallKey>, item: String },
}

/// The worst case of one request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Worst {
    /// The session that makes it.
    pub session: SessionId,
    /// How many sessions on the worker keep a share back from that one.
    pub level: u32,
    /// An upper bound of its input.
    pub input: u64,
    /// Its output limit.
    pub output: u64,
    /// How far that may be clamped.
    pub min_output: u64,
    /// The dearest rates for a million tokens of input and of output, if they are known.
    pub rates: Option<(Cost, Cost)>,
}

/// The answer to a [`Question`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each variant tells of its fields")]
pub enum Answer {
    /// It may.
    Yes,
    /// It may not, for this reason.
    No(String),
    /// The request is paid for, at this output limit.
    Leased(u64),
    /// What is left, `of_cost` or else of tokens, would pay for at most `max_input`. It is what is left
    /// `of_account`, or else of the run's own budget.
    Exhausted { of_cost: bool, max_input: u64, of_account: bool },
    /// There is a limit on cost, and the request has no rates.
    Unpriced,
    /// This is decided about the item, or about the arguments of the call. It is JSON.
    Decided(String),
}
