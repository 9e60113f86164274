//! Ends a child process, and all that it starts, however this process ends.
//!
//! On Unix they share a process group with a small shell, the watchdog, which reads a pipe from us. Even after a
//! SIGKILL the pipe closes, and the watchdog kills the group. A parent-death signal would not do: it reaches `npx` but
//! not the server behind it, and only on Linux. Without process groups, only the child itself is ended.

use std::io;
use std::time::Duration;

use tokio::process::{Child, Command};
use tokio::time::timeout;

/// Dropping it closes the pipe.
pub(crate) struct Watchdog(Option<Child>);

impl Watchdog {
    /// Starts one that runs `script`, in which process 0 is the group and `$0` is `name`. It puts `command` in that group.
    #[cfg(unix)]
    pub(crate) fn over(command: &mut Command, script: &str, name: &str) -> io::Result<Self> {
        use std::process::Stdio;
        let mut shell = Command::new("/bin/sh");
        shell.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).current_dir("/");
        shell.args(["-c", &format!("trap '' HUP INT TERM\n{script}"), name]).process_group(0);
        let shell = shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        command.process_group(shell.id().and_then(|id| i32::try_from(id).ok()).ok_or(io::ErrorKind::NotFound)?);
        Ok(Self(Some(shell)))
    }

    #[cfg(not(unix))]
    pub(crate) fn over(command: &mut Command, _: &str, _: &str) -> io::Result<Self> {
        command.kill_on_drop(true);
        Ok(Self(None))
    }

    /// Gives its script a line to read.
    #[cfg(feature = "mcp")]
    pub(crate) async fn signal(&mut self, name: &str) {
        use tokio::io::AsyncWriteExt;
        if let Some(pipe) = self.0.as_mut().and_then(|shell| shell.stdin.as_mut()) {
            let _ = pipe.write_all(format!("{name}\n").as_bytes()).await;
        }
    }

    /// Closes the pipe, and waits up to `limit` for its script to end.
    pub(crate) async fn finish(self, limit: Duration) {
        if let Some(mut shell) = self.0 {
            let _ = timeout(limit, shell.wait()).await;
        }
    }
}
