//! How the process ends: its exit statuses, and the errors that keep a run from starting.

use std::io;
use std::path::PathBuf;

use depute::journal::StoreError;
use depute::postures::LoadError;
use depute::{BuildError, CommandsError, ProviderError, StartError, Status};

use crate::findings::Finding;
use crate::print;

/// 124 is what `timeout` exits with, and 130 what a shell reports after Ctrl-C.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Success = 0,
    Error = 1,
    Usage = 2,
    Partial = 3,
    Waiting = 4,
    /// A success with a problem that `--fail-on` names.
    Problems = 5,
    Timeout = 124,
    Cancelled = 130,
}

impl Exit {
    /// The end of a command whose work was to print something.
    pub(crate) fn after(printed: io::Result<()>) -> Self {
        print::loss(printed).inspect(|loss| print::error(loss)).map_or(Self::Success, |_| Self::Error)
    }
}

impl From<Status> for Exit {
    fn from(status: Status) -> Self {
        match status {
            Status::Success | Status::CacheHit => Self::Success,
            Status::Partial => Self::Partial,
            Status::Timeout => Self::Timeout,
            Status::Cancelled => Self::Cancelled,
            _ => Self::Error,
        }
    }
}

/// Why no run started. No request has been sent, and the exit status is [`Exit::Usage`] unless time ran out.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SetupError {
    #[error(transparent)]
    Found(#[from] Finding),
    #[cfg(not(feature = "local"))]
    #[error(
        "no model is named, and no key is set. Do one of these:{0}\n  \
         pass --model openai:NAME --base-url URL, for a server of your own\n  \
         build with --features local, for a small model that needs neither"
    )]
    NoModel(String),
    #[cfg(not(feature = "local"))]
    #[error("this build has no local model; build depute with --features local")]
    NoLocal,
    #[cfg(feature = "local")]
    #[error(transparent)]
    Local(#[from] depute::LocalModelError),
    #[error("a base URL needs a model, to tell whose API it is: pass --model PROVIDER:NAME, such as openai:NAME")]
    UrlWithoutModel,
    #[error(
        "there is a limit on cost, and `{0}` has no known price. Limit tokens instead, or give its dollars for \
         a million tokens in depute.yaml (0 if it is free):\n\nprices:\n  {0:?}: {{input: DOLLARS, output: DOLLARS}}"
    )]
    Unpriced(String),
    #[error("cannot open the workspace {}: {}; --workspace must name a folder that exists, and a stored run needs its own back", .0.display(), .1)]
    Workspace(PathBuf, io::Error),
    #[error("cannot create {}: {}; give --events another file, in a folder that you can write to", .0.display(), .1)]
    Events(PathBuf, io::Error),
    #[error("cannot write {}: {}; give --html another file, in a folder that you can write to", .0.display(), .1)]
    Page(PathBuf, io::Error),
    #[error("cannot listen for signals: {0}")]
    Signals(io::Error),
    #[error("the time limit ran out while the MCP servers were starting; raise --timeout, or disable the slow one")]
    SlowServers,
    #[error("cannot start a thread to reload postures: {0}")]
    Watch(io::Error),
    #[error("{0}")]
    Journal(String),
    #[error("{}{}", .0, way_out(.0))]
    Commands(#[from] CommandsError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Postures(#[from] LoadError),
    #[error(transparent)]
    Mcp(#[from] depute::mcp::ConfigError),
    #[error(transparent)]
    Pools(#[from] depute::pools::PoolError),
    #[error(transparent)]
    Provider(#[from] ProviderError),
    #[error(transparent)]
    Build(#[from] BuildError),
    #[error(transparent)]
    Start(StartError),
}

fn way_out(error: &CommandsError) -> &'static str {
    match error {
        CommandsError::Sandbox(_) => ". If depute is already in a container, you can pass --commands unsandboxed",
        _ => "; mend `sandbox` in the configuration",
    }
}

impl From<StartError> for SetupError {
    fn from(error: StartError) -> Self {
        match error {
            StartError::Unpriced(model) => Self::Unpriced(model.to_string()),
            other => Self::Start(other),
        }
    }
}

impl From<SetupError> for Finding {
    fn from(error: SetupError) -> Self {
        match error {
            SetupError::Found(finding) => finding,
            other => Self::new("", other),
        }
    }
}
