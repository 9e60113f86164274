//! Why a runtime was not built, or a run not started.

use depute_messages::store::StoreError;
use depute_messages::{Name, Refusal, RunId, text};

/// A mistake in the tools, postures or settings of a runtime.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BuildError {
    /// Two tools, postures or routes have this name.
    #[error("the name `{0}` is taken; tools, postures and child routes share one namespace, so rename one")]
    DuplicateName(Name),
    /// A provider would not take this as the name of a tool or route, or it is no name for a posture.
    #[error("`{}` cannot be a name; use 1 to 64 ASCII letters, digits, `_` or `-`", .0.escape_debug())]
    BadName(Name),
    /// A posture built in code names something that the runtime does not have.
    #[error("the posture `{posture}` names `{name}`, which is not a registered {kind}; register it first")]
    #[non_exhaustive]
    Unregistered {
        /// The posture.
        posture: Name,
        /// What it names.
        name: Name,
        /// What that should have been.
        kind: &'static str,
    },
    /// An output schema is no JSON Schema.
    #[error("the output schema of `{name}` is not a valid JSON Schema: {why}")]
    #[non_exhaustive]
    BadSchema {
        /// The posture, or the name that the schema was registered under.
        name: Name,
        /// What is wrong with it.
        why: String,
    },
    /// A setting is out of its range.
    #[error("{0}")]
    BadSetting(String),
}

/// Why a run did not start. Nothing was spent, and there is no report.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// The runtime has as many runs as it may.
    #[error("the runtime is at its limit of {max_runs} runs; try again later")]
    #[non_exhaustive]
    Overloaded {
        /// The limit.
        max_runs: usize,
    },
    /// The runtime, or the tokio runtime under it, is shutting down.
    #[error("the runtime is shutting down")]
    ShuttingDown,
    /// The root has no task, or one of only white space.
    #[error("the task is empty; say what the run is to do")]
    EmptyTask,
    /// The run's options do not suit its posture, or the stored run that it takes up.
    #[error("{0}")]
    BadSetting(String),
    /// The root's posture does not exist or names what does not, or what the run starts from cannot be stored.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The run's capabilities name what the runtime does not have.
    #[error("the run's capabilities name what is not registered: {}", text::list(.0))]
    UnknownCapabilities(Vec<Name>),
    /// There is no default model.
    #[error("there is no model; give one to the runtime's builder or to the run")]
    NoModel,
    /// This model would serve under a limit on cost, and has no price.
    #[error("there is a limit on cost, and `{0}` has no known price; give it one, or limit tokens instead")]
    Unpriced(Name),
    /// It needs a journal, and the runtime has none.
    #[error("the runtime has no journal; give one to its builder")]
    NoJournal,
    /// The journal has no run of this id.
    #[error("the journal has no run {0}")]
    NoSuchRun(RunId),
    /// The run of this id has an owner, in this process or another.
    #[error("run {0} is in progress")]
    InProgress(RunId),
    /// The run of this id cannot be continued, because it has not ended.
    #[error("run {0} has not ended; resume or cancel it first")]
    Unfinished(RunId),
    /// The journal's store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
}
