//! Runs one command to its end, keeps the start and the end of its output, and leaves no process behind.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::pin::pin;
use std::process::Stdio;
use std::time::Duration;

use depute_messages::RunId;
use tokio::io::AsyncReadExt;
use tokio::process::{ChildStdout, Command};
use tokio::time::{sleep, timeout};

use super::Commands;
use crate::watchdog::Watchdog;

/// How much is kept of the start of the output, and how much of its end.
const KEPT_BYTES: usize = 400 << 10;
const STOP_CHECK: Duration = Duration::from_millis(20);
/// How long processes may take to die.
const DYING: Duration = Duration::from_secs(2);

/// It stays the parent, and does not `exec`: bubblewrap dies with its parent *thread*, and ours may end at any time.
const PARENT: &str = r#"exec 2>&1; "$@"; exit $?"#;
/// In a sandbox, each process dies with the group.
const KILL_GROUP: &str = "read -r _; kill -s KILL 0";
/// Outside one, a daemon has left the group, and is found by the variable `$0` that it has inherited.
const KILL_MARKED: &str = r#"read -r _
    for _ in 1 2 3 4 5; do
        found=$(grep -lszxF "$0" /proc/[0-9]*/environ)
        [ -z "$found" ] && break
        for file in $found; do id=${file#/proc/}; kill -s KILL "${id%/*}"; done
    done
    kill -s KILL 0"#;

/// A command that is ready to start.
pub(super) struct Launch {
    pub(super) command: Command,
    /// The variable by which its processes are known, if it has no sandbox.
    mark: Option<String>,
    /// What must last until they have ended.
    pub(super) guard: Option<Box<dyn Send>>,
}

impl Launch {
    /// Runs `script` in a shell, which is itself run by `wrapper`.
    pub(super) fn new(commands: &Commands, wrapper: &[impl AsRef<OsStr>], script: &str) -> Self {
        let shell = ["/bin/bash", "/bin/sh"].into_iter().find(|it| Path::new(it).exists()).unwrap_or("sh");
        let mut command = Command::new("/bin/sh");
        command.args(["-c", PARENT, "sh"]).args(wrapper).args([shell, "-c", "--", script]);
        command.env_clear().envs(commands.variables.iter().cloned()).current_dir(commands.workspace.root.real());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        Self { command, mark: None, guard: None }
    }

    pub(super) fn unsandboxed(commands: &Commands, script: &str) -> Self {
        let (mut launch, id) = (Self::new(commands, &[""; 0], script), RunId::random().to_string());
        launch.command.env("DEPUTE_COMMAND", &id);
        Self { mark: Some(format!("DEPUTE_COMMAND={id}")), ..launch }
    }
}

pub(super) enum End {
    Exited(i32),
    TimedOut,
    Stopped,
}

/// How the command ended, and what it wrote. An error is from before it started.
pub(super) async fn run(launch: Launch, limit: Duration, is_stopping: impl Fn() -> bool) -> io::Result<(End, String)> {
    let Launch { mut command, mark, guard: _guard } = launch;
    if is_stopping() {
        return Err(io::Error::other("the session is stopping"));
    }
    let watchdog = match &mark {
        Some(mark) => Watchdog::over(&mut command, KILL_MARKED, mark)?,
        None => Watchdog::over(&mut command, KILL_GROUP, "depute-command-keeper")?,
    };
    let mut child = command.spawn()?;
    drop(command);
    let (mut pipe, mut output) = (child.stdout.take().expect("it is piped"), Output::default());
    let stopped = async {
        while !is_stopping() {
            sleep(STOP_CHECK).await;
        }
    };
    let (mut stopped, mut late, mut is_open) = (pin!(stopped), pin!(sleep(limit)), true);
    let end = loop {
        tokio::select! {
            // A shell reports a death by SIGKILL as 137.
            status = child.wait() => break End::Exited(status.ok().and_then(|status| status.code()).unwrap_or(137)),
            () = &mut late => break End::TimedOut,
            () = &mut stopped => break End::Stopped,
            () = output.read(&mut pipe), if is_open => is_open = false,
        }
    };
    watchdog.finish(DYING).await;
    // The pipe closes when the last of them has died.
    let _ = timeout(DYING, output.read(&mut pipe)).await;
    Ok((end, output.into_text()))
}

#[derive(Default)]
struct Output {
    start: Vec<u8>,
    end: VecDeque<u8>,
    dropped: u64,
}

impl Output {
    async fn read(&mut self, pipe: &mut ChildStdout) {
        let mut chunk = vec![0; 64 << 10];
        while let Ok(length @ 1..) = pipe.read(&mut chunk).await {
            let (start, end) = chunk[..length].split_at(length.min(KEPT_BYTES - self.start.len()));
            self.start.extend(start);
            self.end.extend(end);
            self.dropped += self.end.drain(..self.end.len().saturating_sub(KEPT_BYTES)).len() as u64;
        }
    }

    fn into_text(mut self) -> String {
        if self.dropped > 0 {
            self.start.extend(format!("\n[… {} bytes of output were not kept …]\n", self.dropped).bytes());
        }
        self.start.extend(self.end);
        // One byte for each that is no text, so that the result stays within its bound.
        self.start.utf8_chunks().flat_map(|it| [it.valid(), if it.invalid().is_empty() { "" } else { "?" }]).collect()
    }
}
