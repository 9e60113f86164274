//! A process in the background, which ends with its test.

use std::fs::{self, File};
use std::process::{Child, Command};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::world::{Ended, PATIENCE};

#[track_caller]
pub(super) fn until(what: &str, is_so: impl FnMut() -> bool) {
    assert!(comes_true(is_so), "waited in vain until {what}");
}

fn comes_true(mut is_so: impl FnMut() -> bool) -> bool {
    let since = Instant::now();
    while !is_so() {
        if since.elapsed() > 2 * PATIENCE {
            return false;
        }
        thread::sleep(Duration::from_millis(20));
    }
    true
}

pub(super) struct Process {
    child: Child,
    /// Has its output, since a pipe that nobody reads would stall it.
    folder: TempDir,
}

impl Process {
    pub(super) fn start(command: &mut Command) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| File::create(folder.path().join(name)).unwrap());
        let child = command.stdout(stdout).stderr(stderr).spawn();
        Self { child: child.unwrap_or_else(|why| panic!("cannot start {:?}: {why}", command.get_program())), folder }
    }

    fn output(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.path().join(name)).unwrap()).into_owned()
    }

    pub(super) fn stderr(&self) -> String {
        self.output("stderr")
    }

    /// Waits until it has said `words` on stderr.
    #[track_caller]
    pub(super) fn hear(&mut self, words: &str) {
        comes_true(|| self.stderr().contains(words) || self.has_ended());
        assert!(self.stderr().contains(words), "no {words:?} in: {}", self.stderr());
    }

    pub(super) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub(super) fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Waits for it to exit with `status`.
    #[track_caller]
    pub(super) fn end(&mut self, status: i32) -> Ended {
        assert!(comes_true(|| self.has_ended()), "it does not end: {}", self.stderr());
        let (stdout, stderr) = (self.output("stdout"), self.stderr());
        assert_eq!(self.child.wait().unwrap().code(), Some(status), "{stdout:.2000}{stderr}");
        Ended { stdout, stderr }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            let said = self.stderr();
            let lines: Vec<_> = said.lines().filter(|line| !line.contains("[INF]")).take(30).collect();
            eprintln!("process {} said:\n{}", self.child.id(), lines.join("\n"));
        }
    }
}
