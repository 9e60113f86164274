//! The facts of a run. Journals store them under the names of these variants and fields, so none is renamed.
//!
//! What has been stored must always open, so a field is only ever added, with a default. A change to what an old
//! field means needs a new format and a migration.

use std::sync::Arc;
use std::time::Duration;

use depute_messages::chat::Message;
use depute_messages::inbox::{Answer, Item, UserMessage};
use depute_messages::output::Output;
use depute_messages::posture::Fields;
use depute_messages::{
    Budget, CallKey, CapabilitySet, Delegation, Name, PostureVersion, Refusal, ResultHandle, SessionId, Usage, Wait,
    WriteOutcome,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Entry, Handles, RequestDigest};

/// What a run's root does.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Work {
    /// A session, which starts from these messages. The last is its task.
    Session(Vec<Message>),
    /// The host's own delegations, with no model above them.
    Host(Vec<Delegation>),
    /// Whatever the host asks for, until it closes the run.
    #[default]
    Open,
}

/// What the host asked for. Models, keys and host data are no part of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunSpec {
    /// The posture of the root, unless the host is the root.
    pub posture: Option<Name>,
    /// What the root does.
    pub work: Work,
    /// The tools and routes that the run holds.
    pub held: CapabilitySet,
    /// The cap on its depth.
    pub depth_cap: u32,
    /// Its limits.
    pub limits: Budget,
    /// The host's own limit on turns.
    pub max_turns: Option<u32>,
    /// The schema of a typed answer.
    pub schema: Option<Value>,
    /// The stored account that it draws on.
    pub account: Option<String>,
    /// What the host wants to know when it resumes the run.
    pub note: Value,
    /// A line for each write of the runs that it continues, for a summary to keep.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_writes: Vec<String>,
    /// The handles that its root starts with, and that no fact of this run made: a job's, or a conversation's.
    #[serde(skip)]
    pub handles: Handles,
    /// The stored conversation that its root goes on from, as whoever read the journal found it.
    #[serde(skip)]
    pub earlier: Earlier,
}

/// A conversation that is kept in a store's blobs.
#[derive(Clone, Debug, Default)]
pub struct Earlier {
    /// Its handles, in the order of their parts.
    pub handles: Vec<ResultHandle>,
    /// Where its chain of parts ends.
    pub whole: ChainEnd,
    /// Where the parts end that have no messages, and so outlast a compaction.
    pub lasting: ChainEnd,
}

/// A place in the chain of blobs of a conversation, and how much the parts up to it have.
#[derive(Clone, Copy, Debug, Default)]
#[expect(missing_docs, reason = "the rest are counts")]
pub struct ChainEnd {
    /// The last of those parts.
    pub part: Option<ResultHandle>,
    pub messages: usize,
    pub handles: usize,
    pub writes: usize,
}

/// A result from the cache, for a parent that can name it later.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hit {
    /// The id that it was given.
    pub id: SessionId,
    /// Its posture.
    pub posture: Name,
    /// The child route that led to it, if one did.
    pub route: Option<Name>,
    /// Its task and its answer.
    pub conversation: Vec<Message>,
}

/// How far the owner of a job has followed it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Relayed {
    /// The one worker that has the job.
    pub worker: u64,
    /// How long that worker may be silent.
    #[serde(rename = "lease")]
    pub worker_timeout: Duration,
    /// How many of its notes have been taken in.
    pub heard: u64,
    /// The job's `Output`, once the worker has sent it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Box<Output>>,
}

/// Something that happened.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each variant tells of its fields")]
pub enum Fact {
    /// The run starts, with this session as its root.
    Opened(Box<RunSpec>),
    /// The run uses this posture, which it keeps from here on.
    Posture(Box<Fields>),
    /// The session starts, for the call `key` of its `parent`, through the child `route` if it has one. Its
    /// `opening` follows the conversation of the session that it comes `after`.
    Spawned {
        parent: SessionId,
        key: CallKey,
        posture: Name,
        version: PostureVersion,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        route: Option<Name>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        after: Option<SessionId>,
        opening: Vec<Message>,
        limits: Budget,
    },
    /// An entry of its history.
    Step(Entry),
    /// It has waited for so many milliseconds, whether or not it got what it waited for.
    Waited(Wait, u64),
    /// It is about to ask `model`. If no bill follows, it is charged the `worst`. A turn's request has its `digest`.
    Held {
        model: Name,
        worst: Usage,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        digest: Option<RequestDigest>,
    },
    /// Its next request, on a worker, is held at this much. If no bill follows, it is charged that.
    Leased(Usage),
    /// It runs in a pool, and its job has got so far.
    Relayed(Relayed),
    /// Its request cost this.
    Billed(Usage),
    /// The call `key`, which is not read-only, came to this, or with no `outcome`, touched nothing.
    Wrote { key: CallKey, outcome: Option<WriteOutcome> },
    /// The call `key` did not start after all.
    Withdrawn { key: CallKey },
    /// It crashed for this reason, and was restarted.
    Restarted(String),
    /// It was denied the tool `name`, or if it `is_refusal`, the route.
    Denied {
        name: String,
        reason: String,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_refusal: bool,
    },
    /// Its call `key` asked for a child in the background, to be known as `id`.
    Backgrounded { key: CallKey, id: SessionId, delegation: Box<Delegation> },
    /// The cache answered its call `key`.
    Hit { key: CallKey, hit: Box<Hit> },
    /// The delegation of its call `key`, which it can name later, came to this.
    Concluded { key: CallKey, result: Box<Result<Output, Refusal>> },
    /// The `Output`s of these background `children` are the result of its call `by`.
    Delivered { by: CallKey, children: Vec<CallKey> },
    /// It cancelled the background child of its call `key`.
    Cancelled { key: CallKey },
    /// Its call `by` took up the history of the child of its call `key`.
    Continued { key: CallKey, by: CallKey },
    /// One of the host's own delegations has its result.
    Delegated { index: u32, result: Box<Result<Output, Refusal>> },
    /// The host cancelled it, so it goes no further after a resume either.
    Stopped,
    /// It has ended.
    Ended(Box<Output>),
    /// It holds `handle`. The `text` is here unless it is among the store's blobs.
    Kept {
        handle: ResultHandle,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        text: Option<Arc<str>>,
    },
    /// Before the root's opening comes the conversation whose last part is this blob. It is a run's second record, and
    /// whoever reads the journal puts that conversation into the first.
    Follows(ResultHandle),
    /// Its call `key` waits for `item`. With no key, it is the root's fact, and the item is about the whole run.
    Raised { key: Option<CallKey>, item: Box<Item> },
    /// An item of the run has its answer.
    Answered(Box<Answer>),
    /// It is to read this message at its next turn.
    Sent(UserMessage),
    /// A message came for a session that cannot read it.
    Undelivered(UserMessage),
    /// The host has given the run these limits in place of those that it had.
    Limits(Budget),
    /// Its job has been taken back from its worker while it waited, and is to be queued again from where it was.
    Recalled,
    /// The tool of its call `key` may spend this much. If no bill follows, it is charged that.
    ToolHeld { key: CallKey, held: Usage },
    /// That tool has spent `bill`, of what it `held`.
    ToolBilled { key: CallKey, held: Usage, bill: Box<Usage> },
    /// The tool of its call `key` asks for the delegation of this `digest`, whose children are those of the key `alias`.
    ToolDelegated { key: CallKey, digest: ResultHandle, alias: CallKey },
    /// The tool of its call `key` has said how far it has got.
    Progressed { key: CallKey, message: Name },
    /// Its call `key` waits for its call `behind`, which works on the same file. Only a session that has raised an item says so.
    Queued { key: CallKey, behind: CallKey },
    /// A new owner has taken up the run.
    Resumed,
    /// Time has passed.
    Tick,
}
