//! How a session ended, for the host and for the model that delegated to it.

use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Name, PostureVersion, SessionId, Tokens, text};

/// How a delegation or a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// The model finished with an answer.
    Success,
    /// A budget or an output limit ended it.
    Partial,
    /// It failed.
    Error,
    /// Its deadline, or that of an ancestor, passed.
    Timeout,
    /// It was cancelled.
    Cancelled,
    /// An earlier success was used again.
    CacheHit,
}

impl Status {
    /// Whether there is a whole answer: `Success` or `CacheHit`.
    pub fn is_success(self) -> bool {
        matches!(self, Self::Success | Self::CacheHit)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The one thing that a child hands back. It serialises to the ten keys that a parent's model reads.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Output {
    /// The answer or, short of one, the text so far.
    pub result: String,
    /// How it ended.
    pub status: Status,
    /// Why it is no success, and the writes that its subtree made or may have made. Else empty.
    pub error: String,
    /// The tokens of its whole subtree.
    pub tokens_used: Tokens,
    /// The tool calls of its whole subtree.
    pub tool_calls_used: u64,
    /// How long it took.
    pub elapsed: Duration,
    /// Its session.
    pub session: SessionId,
    /// The name of its posture.
    pub posture: Name,
    /// The version of its posture.
    pub posture_version: PostureVersion,
    /// Its depth; the root is 0.
    pub depth: u32,
}

impl Output {
    /// Reads the result as JSON, as that of a posture with an output schema is when it succeeds.
    pub fn parse<T: serde::de::DeserializeOwned>(&self) -> Result<T, serde_json::Error> {
        serde_json::from_str(&self.result)
    }

    #[doc(hidden)]
    pub fn empty(caller: &crate::Caller, posture_version: PostureVersion, status: Status) -> Self {
        Self::of(caller.session(), caller.posture_name(), posture_version, caller.depth(), status)
    }

    #[doc(hidden)]
    pub fn of(session: SessionId, posture: Name, posture_version: PostureVersion, depth: u32, status: Status) -> Self {
        Self {
            result: String::new(),
            status,
            error: String::new(),
            tokens_used: Tokens::default(),
            tool_calls_used: 0,
            elapsed: Duration::ZERO,
            session,
            posture,
            posture_version,
            depth,
        }
    }
}

impl Serialize for Output {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Wire::of(self, usize::MAX).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Output {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let wire = Wire::<SessionId, PostureVersion>::deserialize(deserializer)?;
        Ok(Self {
            result: wire.result.into_owned(),
            status: wire.status,
            error: wire.error.into_owned(),
            tokens_used: wire.tokens_used,
            tool_calls_used: wire.tool_calls_used,
            elapsed: Duration::from_nanos(wire.elapsed),
            session: wire.session,
            posture: wire.posture_name.into(),
            posture_version: wire.posture_ver,
            depth: wire.depth,
        })
    }
}

/// An [`Output`] as a model reads it. A refusal has this shape too, with no session and no version.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Wire<'a, Id = String, Version = String> {
    /// The child's text.
    pub result: Cow<'a, str>,
    /// How the child ended.
    pub status: Status,
    /// Why it is no success.
    pub error: Cow<'a, str>,
    tokens_used: Tokens,
    tool_calls_used: u64,
    elapsed: u64,
    /// The child.
    #[serde(rename = "SubSessionID")]
    pub session: Id,
    posture_name: Cow<'a, str>,
    posture_ver: Version,
    depth: u32,
}

impl<'a> Wire<'a, SessionId, PostureVersion> {
    /// `output`, with its result cut to `cap` bytes.
    pub fn of(output: &'a Output, cap: usize) -> Self {
        Self {
            result: text::cut(&output.result, cap),
            status: output.status,
            error: Cow::Borrowed(&output.error),
            tokens_used: output.tokens_used,
            tool_calls_used: output.tool_calls_used,
            elapsed: u64::try_from(output.elapsed.as_nanos()).unwrap_or(u64::MAX),
            session: output.session,
            posture_name: Cow::Borrowed(&output.posture),
            posture_ver: output.posture_version,
            depth: output.depth,
        }
    }
}

impl<'a> Wire<'a> {
    /// The answer to a delegation that was refused.
    pub fn refused(posture: &'a str, depth: u32, why: String) -> Self {
        Self {
            result: Cow::Borrowed(""),
            status: Status::Error,
            error: Cow::Owned(why),
            tokens_used: Tokens::default(),
            tool_calls_used: 0,
            elapsed: 0,
            session: String::new(),
            posture_name: text::cut(posture, 128),
            posture_ver: String::new(),
            depth,
        }
    }
}

impl<Id: Serialize, Version: Serialize> Wire<'_, Id, Version> {
    /// The tool result.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("strings and integers always serialise")
    }

    /// Only the status and this `error`, and `with_id`, which child it is.
    pub fn to_bare_json(&self, error: &str, with_id: bool) -> String {
        let mut bare = serde_json::json!({"Status": self.status, "Error": error});
        if with_id {
            bare["SubSessionID"] = serde_json::json!(self.session);
        }
        bare.to_string()
    }
}
