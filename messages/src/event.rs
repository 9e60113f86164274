//! What happens in a run, or to a runtime, as it happens.

use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

use crate::inbox::{Answer, Item};
use crate::output::{Output, Status};
use crate::{Caller, CompactionKind, Cost, Name, PostureVersion, RunId, SessionId, Tokens};

/// One thing that happened. It serialises to one flat object with a `type`, a `time`, a `run_id` and a `causation`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Event {
    /// Its place in its stream, from 1.
    pub sequence: u64,
    /// The place of the event that caused it.
    pub parent_sequence: Option<u64>,
    /// The session that it happened in, if any.
    pub caller: Option<Caller>,
    /// What happened.
    pub kind: EventKind,
    /// Whether it was read from the journal, for a client that attached to a run which it does not own.
    pub is_from_journal: bool,
    /// When it happened. For an event from the journal, this is when it was read.
    pub time: SystemTime,
}

impl Event {
    #[doc(hidden)]
    pub fn new(caller: Option<Caller>, parent_sequence: Option<u64>, kind: EventKind) -> Self {
        Self { sequence: 0, parent_sequence, caller, kind, is_from_journal: false, time: SystemTime::now() }
    }
}

/// Declares [`EventKind`], and a constructor for each variant, since other crates cannot build a
/// variant that has room to grow.
macro_rules! event_kinds {
    ($($(#[$doc:meta])* $type:literal $variant:ident $new:ident {
        $($(#[$field_doc:meta])* $field:ident: $field_type:ty,)*
    })*) => {
        /// What an [`Event`] tells.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(tag = "type")]
        #[non_exhaustive]
        pub enum EventKind {
            $($(#[$doc])* #[serde(rename = $type)] #[non_exhaustive]
            $variant { $($(#[$field_doc])* $field: $field_type,)* },)*
        }

        impl EventKind {
            /// Its `type` in JSON, such as `delegate.start`.
            pub fn name(&self) -> &'static str {
                match self { $(Self::$variant { .. } => $type,)* }
            }

            $(#[doc(hidden)]
            #[allow(clippy::too_many_arguments)]
            pub fn $new($($field: $field_type),*) -> Self {
                Self::$variant { $($field),* }
            })*
        }
    };
}

event_kinds! {
    /// A child starts, or a cache hit stands in for one.
    "delegate.start" DelegateStart delegate_start {
        /// The child's session.
        #[serde(rename = "sub_session_id")]
        session: SessionId,
        /// Its posture.
        posture: Name,
        /// The version of its posture.
        #[serde(rename = "posture_ver")]
        posture_version: PostureVersion,
        /// Its depth.
        depth: u32,
        /// Its task.
        task: String,
        /// The parent's turn that asked for it, from 0.
        parent_turn: u32,
    }
    /// A child has ended, and its subtree has stopped.
    "delegate.complete" DelegateComplete delegate_complete {
        /// The child's session.
        #[serde(rename = "sub_session_id")]
        session: SessionId,
        /// Its posture.
        posture: Name,
        /// The version of its posture.
        #[serde(rename = "posture_ver")]
        posture_version: PostureVersion,
        /// Its depth.
        depth: u32,
        /// How it ended.
        status: Status,
        /// Why it is no success.
        error: String,
        /// Its result, whole.
        result: String,
        /// The tokens of its subtree.
        tokens_used: Tokens,
        /// The tool calls of its subtree.
        tool_calls_used: u64,
        /// How long it took.
        #[serde(rename = "elapsed_ms", with = "crate::millis")]
        elapsed: Duration,
    }
    /// A request is sent.
    "llm.request" LlmRequest llm_request {
        /// The model.
        model: Name,
        /// The session's turn, from 0.
        turn: u32,
        /// The tokens held for it.
        held_tokens: Tokens,
        /// Its output limit.
        max_output_tokens: Tokens,
    }
    /// Text arrives.
    "llm.delta" LlmDelta llm_delta {
        /// The new text.
        text: String,
    }
    /// A request has ended, with a reply or an error.
    "llm.response" LlmResponse llm_response {
        /// The reply's text.
        text: String,
        /// How many calls it asks for.
        calls: usize,
        /// The tokens charged.
        tokens: Tokens,
        /// What they cost.
        #[serde(rename = "cost_micros")]
        cost: Cost,
        /// Why there is no reply.
        error: Option<String>,
    }
    /// The text of the session's last request is no part of any answer, since the reply was cut short or was of no use.
    "llm.withdrawn" LlmWithdrawn llm_withdrawn {
        /// Why the model is asked again.
        reason: String,
    }
    /// A tool starts.
    "tool.invoke" ToolInvoke tool_invoke {
        /// The id of the call.
        call_id: String,
        /// The tool.
        name: Name,
        /// Its arguments.
        arguments: Value,
    }
    /// A tool has ended.
    "tool.result" ToolResult tool_result {
        /// The id of the call.
        call_id: String,
        /// The tool.
        name: Name,
        /// What the model reads.
        content: String,
        /// Whether the tool failed.
        is_error: bool,
    }
    /// A tool has said how far it has got.
    "tool.progress" ToolProgress tool_progress {
        /// The id of the call.
        call_id: String,
        /// What it said.
        message: String,
    }
    /// A request, a call or a delegation was refused.
    "denied" Denied denied {
        /// The tool or route, or `llm.request`.
        name: String,
        /// Why.
        reason: String,
    }
    /// A call waits for the approver.
    "approval.request" ApprovalRequest approval_request {
        /// The id of the call.
        call_id: String,
        /// The tool.
        name: Name,
        /// Its arguments.
        arguments: Value,
    }
    /// The approver has answered.
    "approval.result" ApprovalResult approval_result {
        /// The id of the call.
        call_id: String,
        /// Whether it may go ahead.
        approved: bool,
    }
    /// A session crashed, and starts again from its history.
    "session.restart" SessionRestart session_restart {
        /// How often it has been restarted.
        restarts: u32,
        /// Why it crashed.
        cause: String,
    }
    /// What a session's model is sent was made shorter.
    "session.compact" SessionCompact session_compact {
        /// In which way.
        how: CompactionKind,
        /// By how much.
        freed_bytes: u64,
    }
    /// An item is in the inbox, and can be answered.
    "inbox.item" InboxItem inbox_item {
        /// The item.
        item: Box<Item>,
    }
    /// The run has heard the answer to an item.
    "inbox.answer" InboxAnswer inbox_answer {
        /// The answer.
        answer: Box<Answer>,
    }
    /// A session has been sent a message, which it reads at its next turn.
    "session.message" SessionMessage session_message {
        /// The message.
        text: String,
    }
    /// The runtime has a new tool.
    "tool.register" ToolRegister tool_register {
        /// The tool.
        name: Name,
    }
    /// The runtime has a new posture, or a new version of one.
    "posture.registered" PostureRegistered posture_registered {
        /// The posture.
        posture: Name,
        /// Its version.
        #[serde(rename = "posture_ver")]
        posture_version: PostureVersion,
    }
    /// The runtime has lost a posture.
    "posture.removed" PostureRemoved posture_removed {
        /// The posture.
        posture: Name,
    }
    /// The subscriber fell behind. It stands in for events that were dropped, and has the place of the last.
    "events.missed" Missed missed {
        /// How many were dropped.
        count: u64,
    }
}

impl EventKind {
    #[doc(hidden)]
    pub fn completed(output: &Output) -> Self {
        Self::delegate_complete(
            output.session,
            output.posture.clone(),
            output.posture_version,
            output.depth,
            output.status,
            output.error.clone(),
            output.result.clone(),
            output.tokens_used,
            output.tool_calls_used,
            output.elapsed,
        )
    }
}

#[derive(Serialize)]
struct Line<'a> {
    #[serde(flatten)]
    kind: &'a EventKind,
    time: String,
    run_id: Option<RunId>,
    causation: Causation,
    #[serde(rename = "_source", skip_serializing_if = "Option::is_none")]
    source: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    task_kind: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    turn_id: Option<String>,
}

#[derive(Serialize)]
struct Causation {
    agent_id: String,
    depth: u32,
    session_id: Option<SessionId>,
    sequence: u64,
    parent_sequence: Option<u64>,
}

impl Serialize for Event {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let caller = self.caller.as_ref();
        let agent_id = match caller {
            Some(child) if child.depth() > 0 => format!("delegate/{}/{}", child.posture(), child.session()),
            Some(root) => format!("root/{}/{}", root.posture(), root.session()),
            None => "runtime".to_owned(),
        };
        let child_in = |family: &str| {
            caller.filter(|caller| caller.depth() > 0 && self.kind.name().starts_with(family)).map(Caller::session)
        };
        let line = Line {
            kind: &self.kind,
            time: humantime::format_rfc3339_millis(self.time.max(SystemTime::UNIX_EPOCH)).to_string(),
            run_id: caller.map(Caller::run),
            causation: Causation {
                agent_id,
                depth: caller.map_or(0, Caller::depth),
                session_id: caller.map(Caller::session),
                sequence: self.sequence,
                parent_sequence: self.parent_sequence,
            },
            source: child_in("llm.").map(|id| format!("delegate.{id}")),
            task_kind: child_in("llm.").map(|_| "delegate"),
            turn_id: child_in("tool.").map(|id| format!("delegate_{id}")),
        };
        line.serialize(serializer)
    }
}
