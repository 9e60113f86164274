//! What a history records.

use depute_messages::chat::{Message, Reply, ToolResult};
use depute_messages::output::Status;
use depute_messages::tool::Effect;
use depute_messages::{CallKey, ClosingAnswer, CompactionKind, LongWork, Name, ResultHandle};
use serde::{Deserialize, Serialize};

/// One step that has happened.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Entry {
    /// The model replied. With calls, this is also the intent to make them.
    Replied {
        /// The turn.
        turn: u32,
        /// The reply, with its usage.
        reply: Reply,
        /// The provider's count of the input, if that was this log's transcript.
        counted: Option<u64>,
        /// The bytes to which the children's results were cut, for the request to be affordable.
        cut_to: Option<usize>,
        /// Why the answer does not match the output schema.
        objection: Option<String>,
        /// How many of the session's children still ran in the background.
        running: usize,
        /// What held the output limit down, if the reply reached a limit that was lower than its posture's.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        limited_by: Option<String>,
    },
    /// The model's reply was of no use, so it is told why and asked again.
    Corrected {
        /// The turn.
        turn: u32,
        /// What stands for the reply in the transcript. It is no part of any result.
        said: String,
        /// What was wrong.
        flaw: Flaw,
        /// As for a reply.
        cut_to: Option<usize>,
    },
    /// A tool is about to start.
    Started {
        /// The call.
        key: CallKey,
        /// The tool, as the hooks left the call.
        tool: Name,
        /// What the tool does.
        effect: Effect,
        /// Unless it only reads: its arguments, in short.
        arguments: String,
    },
    /// A call has its result.
    Returned(CallKey, ToolResult),
    /// The session cannot go on, once the calls in flight have returned.
    Halted(Ending),
    /// The result that a call is about to have is only the start of a text that was set aside.
    SetAside {
        /// The call.
        key: CallKey,
        /// The whole result, unless it is a child's `Output`.
        whole: Option<ResultHandle>,
        /// By how many bytes the result is shorter.
        freed: u64,
    },
    /// The transcript was made shorter, ahead of a request.
    Compacted {
        /// The turn of that request.
        turn: u32,
        /// What changed.
        edit: Edit,
        /// By how many bytes the transcript is shorter.
        freed: u64,
        /// The context window, if the server named it when it refused the request.
        window: Option<u64>,
    },
    /// The messages that it has been sent join the transcript, ahead of the request of this turn.
    Heard(u32),
    /// No model gave a summary when one was asked for.
    SummaryFailed,
    /// As `Halted`, but the model is first asked for a closing answer.
    Closing(Ending),
    /// The session ends short of an answer, with this account of its work.
    Closed(Ending, String),
}

impl Entry {
    /// The entry of a session that has reached a limit after so many `turns`.
    pub fn at_limit(ending: Ending, turns: u32, long_work: LongWork) -> Self {
        let is_asked = turns > 0 && long_work.closing_answer != Some(ClosingAnswer::Off);
        if is_asked { Self::Closing(ending) } else { Self::Halted(ending) }
    }
}

/// A change to what a model is sent. It has the new words, so a journal reads the same however they are chosen later.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Edit {
    /// The results at these positions, which the model has yet to read, have this content.
    SetAside(Vec<(usize, String)>),
    /// The old results at these positions have this content.
    Cleared(Vec<(usize, String)>),
    /// The oldest messages make way for a summary.
    Summarised(Summary),
}

impl Edit {
    /// Its kind.
    pub fn how(&self) -> CompactionKind {
        match self {
            Self::SetAside(_) => CompactionKind::SetAside,
            Self::Cleared(_) => CompactionKind::Cleared,
            Self::Summarised(_) => CompactionKind::Summarised,
        }
    }
}

/// The new start of a transcript.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    /// How many messages go.
    pub replaced: usize,
    /// What takes their place.
    pub by: Vec<Message>,
    /// The position of the task afterwards.
    pub task: usize,
    /// The position of the summary afterwards.
    pub summary: usize,
}

impl Summary {
    /// The message that has a model's `summary`, and depute's `note` on it, which has no blank line.
    pub fn text(summary: &str, note: &str) -> String {
        format!("{summary}\n\n[{note}]")
    }

    /// That message without the note, whose handle leads to the session's transcript and is not for its parent.
    pub(super) fn without_note(text: &str) -> &str {
        text.rsplit_once("\n\n[").map_or(text, |(summary, _)| summary)
    }
}

/// Why a reply is of no use.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flaw {
    /// What the model is told.
    pub advice: String,
    /// The session's error, if the model has been told often enough.
    pub error: String,
}

/// How a session ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// With this answer.
    Answer(String),
    /// Without an answer, for this reason.
    Short(Status, String),
    /// As partial, for this reason: the host's account could not pay for its next request.
    Unfunded(String),
}

impl Ending {
    /// A limit ended it.
    pub fn partial(why: impl Into<String>) -> Self {
        Self::Short(Status::Partial, why.into())
    }

    /// It failed.
    pub fn error(why: impl Into<String>) -> Self {
        Self::Short(Status::Error, why.into())
    }
}
