//! A server's process, and all that it starts, under a watchdog.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::secrets::Secrets;
use crate::watchdog::Watchdog;

const WATCH: &str = r#"while read -r signal; do kill -s "$signal" 0; done; kill -s TERM 0; sleep 1; kill -s KILL 0"#;

/// How long a server gets to exit by itself, and again after SIGTERM.
const GRACE: Duration = Duration::from_secs(1);
const STDERR_KEPT_BYTES: usize = 4096;
const STDERR_SHOWN_BYTES: usize = 500;

/// All that a server gets of our environment: what a launcher needs to find, fetch and run it.
const INHERITED: &str = "HOME LANG LC_ALL LC_CTYPE LOGNAME PATH SHELL TERM TMPDIR TZ USER \
    HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy NODE_EXTRA_CA_CERTS SSL_CERT_DIR SSL_CERT_FILE \
    APPDATA COMSPEC HOMEDRIVE HOMEPATH LOCALAPPDATA PATHEXT PROGRAMFILES SYSTEMDRIVE SYSTEMROOT TEMP USERNAME USERPROFILE";

pub(super) struct Program {
    /// The command before expansion, for errors.
    pub(super) shown: String,
    pub(super) command: String,
    pub(super) args: Vec<String>,
    pub(super) env: Vec<(String, String)>,
    pub(super) cwd: Option<String>,
}

/// Dropping it ends the processes too, without waiting for them.
pub(super) struct Process {
    child: Child,
    watchdog: Watchdog,
    stderr: Arc<Mutex<Vec<u8>>>,
    reading: Option<JoinHandle<()>>,
}

impl Process {
    pub(super) fn spawn(program: &Program) -> Result<(Self, (ChildStdout, ChildStdin)), String> {
        let mut command = Command::new(&program.command);
        command.env_clear().envs(INHERITED.split_whitespace().filter_map(|name| Some((name, std::env::var_os(name)?))));
        command.args(&program.args).envs(program.env.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if let Some(cwd) = &program.cwd {
            command.current_dir(cwd);
        }
        let watchdog = Watchdog::over(&mut command, WATCH, "depute-mcp-keeper")
            .map_err(|error| format!("cannot run /bin/sh to watch it: {error}"))?;
        let mut child = command.spawn().map_err(|error| {
            let or_cwd = if program.cwd.is_some() { ", and that its `cwd` exists" } else { "" };
            format!("cannot run `{}`: {error}; check that it is one program on the PATH{or_cwd}", program.shown)
        })?;
        let pipes = child.stdout.take().zip(child.stdin.take()).expect("both are piped");
        let stderr = Arc::default();
        let reading = child.stderr.take().map(|pipe| tokio::spawn(keep_end(pipe, Arc::clone(&stderr))));
        Ok((Self { child, watchdog, stderr, reading }, pipes))
    }

    pub(super) async fn exited(&mut self) {
        let _ = self.child.wait().await;
    }

    /// Whether it ends within `limit`. Its descendants share its stderr, so the end of that is the end of them.
    async fn is_gone_within(&mut self, limit: Duration) -> bool {
        let gone = async {
            self.exited().await;
            if let Some(reading) = &mut self.reading {
                let _ = reading.await;
                self.reading = None;
            }
        };
        timeout(limit, gone).await.is_ok()
    }

    /// `why`, with how it exited and what it last wrote, as far as there is either.
    pub(super) async fn explain(&mut self, mut why: String, secrets: &Secrets) -> String {
        self.is_gone_within(GRACE / 4).await;
        if let Ok(Some(status)) = self.child.try_wait() {
            why = format!("it ended ({status})");
        }
        let words = secrets.hide(&String::from_utf8_lossy(&self.stderr.lock()));
        match secrets.quote(&words[words.ceil_char_boundary(words.len().saturating_sub(STDERR_SHOWN_BYTES))..]) {
            words if words.is_empty() => why,
            words => format!("{why}; its stderr ends: {words}"),
        }
    }

    /// Ends it in the order that the protocol asks for, once its stdin is closed.
    pub(super) async fn stop(mut self) {
        if !self.is_gone_within(GRACE).await {
            self.watchdog.signal("TERM").await;
            self.is_gone_within(GRACE).await;
        }
        self.watchdog.signal("KILL").await;
        let _ = self.child.start_kill();
        self.is_gone_within(GRACE).await;
        self.watchdog.finish(GRACE).await;
    }
}

/// Drains `pipe`, and keeps its last lines. They are kept whole, since half a secret would not be recognised.
async fn keep_end(mut pipe: ChildStderr, kept: Arc<Mutex<Vec<u8>>>) {
    let mut chunk = vec![0; STDERR_KEPT_BYTES];
    let mut in_dropped_line = false;
    while let Ok(length @ 1..) = pipe.read(&mut chunk).await {
        let mut kept = kept.lock();
        kept.extend_from_slice(&chunk[..length]);
        let excess = kept.len().saturating_sub(STDERR_KEPT_BYTES);
        if excess > 0 || in_dropped_line {
            let line_end = kept[excess..].iter().position(|&byte| byte == b'\n');
            in_dropped_line = line_end.is_none();
            let dropped = line_end.map_or(kept.len(), |end| excess + end);
            kept.drain(..dropped);
        }
    }
}
