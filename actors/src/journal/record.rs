//! The format of a journal. What has been stored must always open, so a field is only ever added,
//! with a default; a change to what an old field means needs a new [`FORMAT`] and a migration.

use std::time::Duration;

use depute_messages::chat::Message;
use depute_messages::output::Output;
use depute_messages::posture::Fields;
use depute_messages::store::StoreError;
use depute_messages::{
    Budget, CallKey, CapabilitySet, Delegation, Name, PostureVersion, Refusal, SessionId, Usage, WriteOutcome,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Wait;
use crate::history::Entry;

const FORMAT: u32 = 1;
/// serde_json writes any depth but reads 127 levels, of which a record takes a few for itself.
const MAX_NESTING: usize = 100;

/// Refuses a `value` with which a record could not be read back.
pub fn check_nesting(what: &str, value: &Value) -> Result<(), Refusal> {
    fn fits(value: &Value, levels: usize) -> bool {
        match value {
            Value::Array(items) => levels > 0 && items.iter().all(|item| fits(item, levels - 1)),
            Value::Object(fields) => levels > 0 && fields.values().all(|field| fits(field, levels - 1)),
            _ => true,
        }
    }
    let why = || format!("{what} nests more than {MAX_NESTING} levels, which a journal cannot keep; flatten it");
    fits(value, MAX_NESTING).then_some(()).ok_or_else(|| Refusal::BadArguments(why()))
}

/// One line of a journal.
#[derive(Debug, Serialize, Deserialize)]
pub struct Record {
    v: u32,
    /// Milliseconds of the run's running time, which stands still while nobody owns the run.
    pub at: u64,
    /// The session that it is about.
    pub of: SessionId,
    /// What happened.
    pub fact: Fact,
}

/// What a node is for.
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
pub struct Charter {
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
    /// The lease that it was told.
    pub lease: Duration,
    /// How many of its notes have been taken in.
    pub heard: u64,
    /// What the last of all its notes brings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Box<Output>>,
}

/// Something that happened.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each variant tells of its fields")]
pub enum Fact {
    /// The run starts, with this session as its root.
    Opened(Box<Charter>),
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
    /// It is about to ask `model`. If no bill follows, it is charged the `worst`.
    Held { model: Name, worst: Usage },
    /// Its worker may spend so much on its next request. If no bill follows, it is charged that.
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
    /// It was refused the tool or route `name`.
    Denied { name: String, reason: String },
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
    /// A new owner has taken up the run.
    Resumed,
    /// Time has passed.
    Tick,
}

impl Record {
    /// A record in the current format.
    pub fn new(at: u64, of: SessionId, fact: Fact) -> Self {
        Self { v: FORMAT, at, of, fact }
    }

    pub(crate) fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a record has no map with keys that are not strings")
    }

    /// Reads one record, or says why it cannot.
    pub fn parse(json: &str) -> Result<Self, StoreError> {
        #[derive(Deserialize)]
        struct Version {
            v: u32,
        }
        let parsed = serde_json::from_str::<Self>(json);
        let format =
            parsed.as_ref().map(|record| record.v).or_else(|_| serde_json::from_str(json).map(|Version { v }| v));
        if let Ok(newer @ 2..) = format {
            let why =
                format!("it has a record of format {newer}, and this depute reads format {FORMAT}; upgrade depute");
            return Err(StoreError::Unreadable(why));
        }
        let why = |error| format!("it has a record that is damaged, or that a newer depute wrote ({error})");
        parsed.map_err(|error| StoreError::Unreadable(why(error)))
    }
}
