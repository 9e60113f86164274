//! What a history records.

use depute_messages::chat::{Reply, ToolResult};
use depute_messages::output::Status;

/// Names a call by its place, since a provider's ids may be empty or repeated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallKey {
    /// The turn that asked for it.
    pub turn: u32,
    /// Its place in that turn.
    pub index: usize,
}

/// One step that has happened.
#[derive(Clone, Debug)]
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
    },
    /// A tool that is not read-only is about to start.
    Started(CallKey),
    /// A call has its result.
    Returned(CallKey, ToolResult),
    /// The session cannot go on, once the calls in flight have returned.
    Halted(Ending),
}

/// How a session ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// With this answer.
    Answer(String),
    /// Without an answer, for this reason.
    Short(Status, String),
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
