//! `run_command`: a shell command in the workspace, in a sandbox that follows from its session's authority.

#[cfg(target_os = "linux")]
mod bubblewrap;
#[cfg(target_os = "linux")]
mod mounts;
#[cfg(target_os = "linux")]
mod placeholders;
mod process;
mod rules;
#[cfg(target_os = "linux")]
mod seccomp;
mod shell;
mod tool;
mod writable;

/// Bubblewrap is for Linux alone.
#[cfg(not(target_os = "linux"))]
mod bubblewrap {
    use super::*;

    pub(super) enum Sandbox {}

    impl Sandbox {
        pub(super) async fn start(_: &Commands) -> Result<Self, CommandsError> {
            Err(CommandsError::Sandbox("there is one only on Linux".to_owned()))
        }

        pub(super) fn prepare(
            &self,
            _: &Commands,
            _: &depute_messages::rule::Access,
            _: &str,
        ) -> std::io::Result<process::Launch> {
            match *self {}
        }
    }
}

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, io};

use depute_messages::tool::Tool;

use self::bubblewrap::Sandbox;
use crate::files::Workspace;

/// Describes the tool `run_command {command, timeout_seconds?}`.
///
/// A command starts in the workspace, with no stdin and with only `PATH`, `HOME` and `LANG` of this process's variables.
/// Its end, its timeout, a cancel or this process's death ends every process that it started.
#[derive(Clone)]
#[must_use]
pub struct Commands {
    workspace: Workspace,
    is_sandboxed: bool,
    read: Vec<PathBuf>,
    write: Vec<PathBuf>,
    variables: Vec<(OsString, OsString)>,
    network: bool,
    max_concurrency: usize,
    timeout: Duration,
}

/// Why there can be no `run_command`.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CommandsError {
    /// Bubblewrap is missing or too old, or this system does not let it work. The text says how to mend that.
    #[error("the sandbox cannot start: {0}")]
    Sandbox(String),
    /// A folder that the sandbox was to have cannot be opened.
    #[error("cannot give the sandbox {}: {source}", path.display())]
    #[non_exhaustive]
    Folder {
        /// The folder.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
}

impl Commands {
    /// Commands run under bubblewrap 0.11 or later, which must be installed.
    ///
    /// They see the system read-only, an empty home folder and `/tmp`, and the workspace. What a session's file tools
    /// may not write, its commands change only in a copy that is thrown away.
    pub fn sandboxed(workspace: &Workspace) -> Self {
        let inherited =
            ["PATH", "HOME", "LANG"].into_iter().filter_map(|name| Some((name.into(), std::env::var_os(name)?)));
        Self {
            workspace: workspace.clone(),
            is_sandboxed: true,
            read: Vec::new(),
            write: Vec::new(),
            variables: inherited.collect(),
            network: false,
            max_concurrency: 4,
            timeout: Duration::from_secs(120),
        }
    }

    /// Commands can do all that this process can, whatever their session's authority: read its keys and its journal,
    /// change any file, and reach the network. It is for a process that is already in a container.
    pub fn unsandboxed(workspace: &Workspace) -> Self {
        Self { is_sandboxed: false, ..Self::sandboxed(workspace) }
    }

    /// Adds a folder or a file that the sandbox may read, such as a toolchain.
    pub fn read(mut self, path: impl AsRef<Path>) -> Self {
        self.read.push(path.as_ref().to_owned());
        self
    }

    /// Adds a folder that the sandbox may write, such as a cache. A session that may write no file gets a copy.
    pub fn write(mut self, folder: impl AsRef<Path>) -> Self {
        self.write.push(folder.as_ref().to_owned());
        self
    }

    /// Sets a variable for each command. A model can print it.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name.as_ref().to_owned(), value.as_ref().to_owned()));
        self
    }

    /// Gives the sandbox this machine's network, with its loopback (default: no). Each command then counts as a write.
    pub fn network(self, network: bool) -> Self {
        Self { network, ..self }
    }

    /// Limits how many commands run at once, across all runs (default: 4).
    pub fn max_concurrency(self, max_concurrency: usize) -> Self {
        Self { max_concurrency, ..self }
    }

    /// Sets how long a command may take if its model does not say (default: 2 minutes). A model may ask for ten times that.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Tries the sandbox once, and gives the tool.
    pub async fn tool(mut self) -> Result<Tool, CommandsError> {
        if !self.is_sandboxed {
            return Ok(tool::new(self, None));
        }
        for path in self.read.iter_mut().chain(&mut self.write) {
            let absolute = path.metadata().and_then(|_| std::path::absolute(&path));
            *path = absolute.map_err(|source| CommandsError::Folder { path: path.clone(), source })?;
        }
        let sandbox = Sandbox::start(&self).await?;
        Ok(tool::new(self, Some(sandbox)))
    }
}

/// Shows no variable, since one may be a secret.
impl fmt::Debug for Commands {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Commands").field("is_sandboxed", &self.is_sandboxed).finish_non_exhaustive()
    }
}
