//! What the host gets when a run ends.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::inbox::{Item, UserMessage};
use crate::output::{Output, Status};
use crate::{CallKey, HostData, Name, Problems, Refusal, RunId, RunProblem, SessionId, Usage};

/// The whole account of one run, however it ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The run.
    pub run_id: RunId,
    /// How the root ended, with its result whole.
    pub output: Output,
    /// The bill of the whole tree.
    pub usage: Usage,
    /// The root and each child that started, parents first.
    pub sessions: Vec<SessionReport>,
    /// Every call of a tool that is not read-only, with what became of it.
    pub writes: Vec<Write>,
    /// Whether the run has not ended but is set aside in its journal, where a resume takes it up.
    /// The `on_finish` sink does not get such a report.
    pub resumable: bool,
    /// Whether a session ended as `partial` because the run's account, and not its own budget, could not pay for a request.
    pub account_ran_out: bool,
    /// The items that have no answer yet, if the run is `resumable`.
    #[serde(default)]
    pub waiting: Vec<Item>,
    /// The messages that came too late for their session's model to read.
    #[serde(default)]
    pub undelivered: Vec<UserMessage>,
    /// What went wrong below the root.
    #[serde(default)]
    pub problems: Problems,
    /// The first three problems of each kind that differ.
    #[serde(default)]
    pub first_problems: Vec<RunProblem>,
    /// The result as JSON, if the run was given an output schema and succeeded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answer: Option<Value>,
    /// What became of its items, if the run is a map. A map's report has no `sessions`, and only its first 1,000 `writes`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub items: Option<MapCounts>,
    /// The delegations that the host itself asked for, in the order that it asked.
    #[serde(skip)]
    pub delegated: Vec<Result<Output, Refusal>>,
    #[serde(skip)]
    data: HostData,
}

impl Report {
    #[doc(hidden)]
    pub fn new(caller: &crate::Caller, output: Output, usage: Usage) -> Self {
        let (run_id, data) = (caller.run(), caller.host_data().clone());
        Self {
            run_id,
            output,
            usage,
            sessions: vec![],
            writes: vec![],
            resumable: false,
            account_ran_out: false,
            waiting: vec![],
            undelivered: vec![],
            problems: Problems::default(),
            first_problems: vec![],
            answer: None,
            items: None,
            delegated: vec![],
            data,
        }
    }

    /// The value of this type that the host put on the run, such as the tenant to bill.
    pub fn data<T: 'static>(&self) -> Option<&T> {
        self.data.get()
    }
}

/// How far a map has got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MapCounts {
    /// The items that have an answer.
    pub succeeded: u64,
    /// The items that have ended without one.
    pub failed: u64,
    /// The items that have not ended, if it is known how many there are in all.
    pub left: Option<u64>,
}

/// One session's line in a [`Report`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SessionReport {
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
    /// How it ended.
    pub status: Status,
    /// Its own bill, without its children's.
    #[serde(flatten)]
    pub usage: Usage,
    /// How long it ran.
    #[serde(rename = "elapsed_ms", with = "crate::millis")]
    pub elapsed: Duration,
    /// How often it crashed and was restarted.
    pub restarts: u32,
    /// Its result, whole, even if its parent read less.
    pub result: String,
    /// Why it is no success. Else empty.
    pub error: String,
}

impl SessionReport {
    #[doc(hidden)]
    pub fn new(output: Output, parent: Option<SessionId>, task: Name, usage: Usage, restarts: u32) -> Self {
        Self {
            id: output.session,
            parent,
            posture: output.posture,
            depth: output.depth,
            status: output.status,
            task,
            usage,
            elapsed: output.elapsed,
            restarts,
            result: output.result,
            error: output.error,
        }
    }
}

/// A call of a tool that may have changed something.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Write {
    /// The call's [idempotency key](crate::Caller::idempotency_key).
    pub key: String,
    /// The session that made it.
    pub session: SessionId,
    /// The tool.
    pub tool: Name,
    /// Its arguments as JSON, with long strings cut. They are the model's, without what a hook added or changed.
    pub arguments: String,
    /// What became of it.
    pub outcome: WriteOutcome,
}

impl Write {
    #[doc(hidden)]
    pub fn started(run: RunId, session: SessionId, call: CallKey, tool: Name, arguments: String) -> Self {
        Self { key: call.among_all(run, session), session, tool, arguments, outcome: WriteOutcome::Unknown }
    }

    /// A sentence of about 8 KiB at most that names `writes`. The doubtful ones come first, and
    /// arguments are shortened before any write is left out.
    #[doc(hidden)]
    pub fn warning(mut writes: Vec<&Self>) -> String {
        const BYTES: usize = 8 * 1024;
        writes.sort_by_key(|write| write.outcome == WriteOutcome::Done);
        let each = (BYTES / writes.len().max(1)).saturating_sub(32).max(48);
        let mut text = String::new();
        for (named, write) in writes.iter().enumerate() {
            if text.len() > BYTES {
                return format!("{text}; and {} more.", writes.len() - named);
            }
            text += if named == 0 { " Check these writes before repeating them: " } else { "; " };
            let _ = write.describe(each, &mut text);
        }
        text
    }

    fn describe(&self, argument_bytes: usize, out: &mut impl fmt::Write) -> fmt::Result {
        let outcome = match self.outcome {
            WriteOutcome::Done => "done",
            WriteOutcome::Failed => "failed, perhaps part way",
            WriteOutcome::Unknown => "outcome unknown",
        };
        let (shown, rest) = self.arguments.split_at(self.arguments.floor_char_boundary(argument_bytes));
        write!(out, "{} {shown}{} ({outcome})", self.tool, if rest.is_empty() { "" } else { "…" })
    }
}

impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.describe(usize::MAX, f)
    }
}

/// What became of a [`Write`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WriteOutcome {
    /// The tool returned a result.
    Done,
    /// The tool returned an error. It may have done part of its work.
    Failed,
    /// The tool panicked, timed out, was interrupted, or got no answer from its service.
    Unknown,
}
