//! What a session waits for from outside, and what reaches it from there: items, their answers, and messages.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::store::StoreError;
use crate::{Attachment, Caller, Name, ParseChoiceError, RunId, SessionId, attachment};

/// The most bytes of a message or an answer.
pub const MAX_TEXT_BYTES: usize = 1 << 20;
const MAX_ATTACHED_BYTES: usize = 32 << 20;

/// The milliseconds since 1970.
pub fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

fn time_of(millis: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(millis)
}

/// Names an [`Item`] or a [`UserMessage`]. It is written as 16 hex digits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ItemId(u64);

crate::id::written_as!(ItemId, |id, f| write!(f, "{id:016x}"), crate::id::hex, "an item's id, which is 16 hex digits");

impl ItemId {
    #[doc(hidden)]
    pub fn random() -> Self {
        Self::of(&RunId::random().to_string())
    }

    pub(crate) fn of(key: &str) -> Self {
        let digest = Sha256::digest(key);
        Self(u64::from_be_bytes(std::array::from_fn(|index| digest[index])))
    }
}

/// What an [`Item`] asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", try_from = "String")]
#[non_exhaustive]
pub enum ItemKind {
    /// Leave to make a call.
    Approval,
    /// The result of a call: a person's answer, or what a webhook brings.
    Question,
    /// More than the run's limits or its account have left.
    Budget,
    /// A provider that is back.
    Outage,
}

impl fmt::Display for ItemKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Approval => "approval",
            Self::Question => "question",
            Self::Budget => "budget",
            Self::Outage => "outage",
        })
    }
}

impl FromStr for ItemKind {
    type Err = ParseChoiceError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut all = [Self::Approval, Self::Question, Self::Budget, Self::Outage].into_iter();
        all.find(|kind| text.trim().eq_ignore_ascii_case(&kind.to_string()))
            .ok_or(ParseChoiceError("approval, question, budget or outage"))
    }
}

impl TryFrom<String> for ItemKind {
    type Error = ParseChoiceError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

/// Something that a session cannot go on without.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Item {
    /// What to answer it by.
    pub id: ItemId,
    /// The run.
    pub run_id: RunId,
    /// What it asks for.
    pub kind: ItemKind,
    /// The session that waits. For a budget or an outage, it is the first of those that do.
    pub session: SessionId,
    /// That session's posture.
    pub posture: Name,
    /// The tool, for an approval or a question.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<Name>,
    /// The arguments to approve. They are the model's, without what a hook adds or changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Value>,
    /// The question, or what the tool said that it waits for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub question: Option<String>,
    /// Which limit has run out, or how the provider fails.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The stored account that has run out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    /// In milliseconds since 1970.
    #[doc(hidden)]
    pub created_ms: u64,
    /// In milliseconds since 1970.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_ms: Option<u64>,
}

impl Item {
    /// When it was raised.
    pub fn created(&self) -> SystemTime {
        time_of(self.created_ms)
    }

    /// When it comes to count as denied.
    pub fn expires(&self) -> Option<SystemTime> {
        self.expires_ms.map(time_of)
    }
}

#[doc(hidden)]
impl Item {
    pub fn new(kind: ItemKind, caller: &Caller) -> Self {
        let id = caller.item_id().filter(|_| kind == ItemKind::Question).unwrap_or_else(ItemId::random);
        let (run_id, session, posture, created_ms) = (caller.run(), caller.session(), caller.posture_name(), now_ms());
        let (tool, arguments, question, reason, account, expires_ms) = Default::default();
        Self { id, run_id, kind, session, posture, tool, arguments, question, reason, account, created_ms, expires_ms }
    }

    /// Gives it an expiry, unless it has one.
    pub fn expire_after(&mut self, time: Option<Duration>) {
        let millis = time.map(|time| u64::try_from(time.as_millis()).unwrap_or(u64::MAX));
        self.expires_ms = self.expires_ms.or(millis.map(|millis| self.created_ms.saturating_add(millis)));
    }

    pub fn has_expired(&self) -> bool {
        self.expires_ms.is_some_and(|expires| expires <= now_ms())
    }
}

/// What is to become of an [`Item`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Decision {
    /// The call is to run. For a budget or an outage: the sessions are to try again.
    Approve,
    /// The call is to run with these arguments, which pass every check again.
    ApproveWith(Value),
    /// The model is to read this reason. For a budget or an outage: the run is to finish with what it has.
    Deny(String),
    /// This is the answer to the question, or the result of the call.
    Reply(String),
}

/// A [`Decision`] that counts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Answer {
    /// The item.
    pub item: ItemId,
    /// What was decided.
    pub decision: Decision,
    /// Who decided, in the host's words. For an item that expired, it is `expiry`.
    pub by: String,
    /// In milliseconds since 1970.
    #[doc(hidden)]
    pub at_ms: u64,
}

impl Answer {
    /// When it was given.
    pub fn time(&self) -> SystemTime {
        time_of(self.at_ms)
    }

    #[doc(hidden)]
    pub fn new(item: ItemId, decision: Decision, by: String) -> Self {
        Self { item, decision, by, at_ms: now_ms() }
    }
}

/// Words for a session that is running, which it reads as a user's message. A string converts into one for the root.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[must_use]
pub struct UserMessage {
    /// Tells it from another with the same text. A message that is sent twice is read once.
    pub id: ItemId,
    /// The words.
    pub text: String,
    /// The session, if not the root.
    pub session: Option<SessionId>,
    /// Whether it [withdraws calls](Self::withdrawing_calls).
    pub withdraws: bool,
    /// They are taken out once a run has the message, which then has only their markers.
    #[serde(default, skip_serializing_if = "Vec::is_empty", with = "attachment::as_urls")]
    attachments: Vec<Attachment>,
}

impl UserMessage {
    /// A message for the root.
    pub fn new(text: impl Into<String>) -> Self {
        Self { id: ItemId::random(), text: text.into(), session: None, withdraws: false, attachments: Vec::new() }
    }

    /// Addresses it to a session at any depth.
    pub fn to(self, session: SessionId) -> Self {
        Self { session: Some(session), ..self }
    }

    /// Has the session see `attachment`. Those of one message may have 32 MiB together, in base64.
    pub fn attach(mut self, attachment: Attachment) -> Self {
        attachment::mark(&mut self.text, [attachment.handle()]);
        self.attachments.push(attachment);
        self
    }

    /// Withdraws the calls that the session asked for before it read this, unless they have started.
    pub fn withdrawing_calls(self) -> Self {
        Self { withdraws: true, ..self }
    }

    #[doc(hidden)]
    pub fn check(&self) -> Result<(), InboxError> {
        match self.text.len() {
            _ if self.text.trim().is_empty() => Err(InboxError::Invalid("the message is empty".to_owned())),
            _ if self.attachments.iter().map(|it| it.base64().len()).sum::<usize>() > MAX_ATTACHED_BYTES => {
                Err(InboxError::Invalid("the message's attachments are over 32 MiB in base64".to_owned()))
            }
            ..=MAX_TEXT_BYTES => Ok(()),
            _ => Err(InboxError::Invalid("the message is over 1 MiB".to_owned())),
        }
    }
}

impl<T: Into<String>> From<T> for UserMessage {
    fn from(text: T) -> Self {
        Self::new(text)
    }
}

/// What another process leaves in a store for a run's owner.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Mail {
    /// With a random number, by which the sender tells that it is this one that the store kept.
    Answer(Answer, ItemId),
    /// A message.
    Message(UserMessage),
}

impl Mail {
    /// Takes the attachments out of a message, for its session to keep.
    pub fn take_attachments(&mut self) -> Vec<Attachment> {
        if let Self::Message(message) = self { std::mem::take(&mut message.attachments) } else { Vec::new() }
    }

    /// Its key in the store.
    pub fn id(&self) -> ItemId {
        match self {
            Self::Answer(answer, _) => answer.item,
            Self::Message(message) => message.id,
        }
    }
}

/// Why an answer does not count, or a message was not sent.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InboxError {
    /// The journal never had the item, or has pruned it.
    #[error("there is no item {0}")]
    NoSuchItem(ItemId),
    /// Another answer came first, or the item expired.
    #[error("item {} has its answer already, from {}", .0.item, .0.by)]
    Answered(Box<Answer>),
    /// Nothing waits for the item any more.
    #[error("item {0} is no longer open: its call was withdrawn, or its session has ended or gone on")]
    Closed(ItemId),
    /// The decision does not suit the item's kind, or a text is empty or too long.
    #[error("{0}")]
    Invalid(String),
    /// The session has ended, does not exist or is out of reach.
    #[error("the message was not delivered: {0}")]
    Undelivered(String),
    /// The journal's store failed, or keeps no inbox.
    #[error(transparent)]
    Store(#[from] StoreError),
}
