//! A provider and a NATS server, and the parents and workers that use them.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::process::Signal;
use serde_json::Value;

use super::model::{self, Hold};
use super::process::Process;
use super::server::{JETSTREAM, Server};
use crate::world::{Ended, World};

/// A request's output limit, which the provider bills in full. It dwarfs the input, so a hold is about its bill.
pub(super) const OUTPUT: u64 = 20_000;

pub(super) fn world() -> World {
    let world = World::new(model::reply);
    // Spares each process the table of prices, which a debug build is slow to read.
    world.put("depute.yaml", "prices: {'openai:scripted': {input: 1, output: 1}}");
    world.put("team/boss.yaml", &format!("model: {{max_tokens: {OUTPUT}}}"));
    world.put("team/far.yaml", &format!("model: {{max_tokens: {OUTPUT}}}\npool: yard\nallowed_tools: [edit_file]"));
    world
}

pub(super) struct Site {
    pub(super) world: World,
    pub(super) server: Server,
    /// What each process is given as `--nats`.
    pub(super) url: String,
}

impl Site {
    pub(super) fn new(config: &str) -> Self {
        Self::around(Server::start(&format!("{JETSTREAM}\n{config}")))
    }

    pub(super) fn around(server: Server) -> Self {
        Self { world: world(), url: format!("nats://{}", server.address), server }
    }

    /// `line` is a subcommand and its flags, split at spaces.
    pub(super) fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = self.world.subcommand(words.next().unwrap());
        command.args(["--nats", &self.url, "--base-url", &self.world.url]);
        command.args(["--model", "openai:scripted", "--postures", "team"]).args(words);
        command
    }

    pub(super) fn parent(&self, task: &str, flags: &str) -> Process {
        Process::start(self.command(&format!("run --posture boss --writes allow --json {flags}")).arg(task))
    }

    pub(super) fn resume(&self, flags: &str) -> Process {
        Process::start(self.world.subcommand("resume").args(["--last", "--json"]).args(flags.split_whitespace()))
    }

    pub(super) fn worker(&self, flags: &str) -> Worker {
        self.worker_with(flags, &[])
    }

    /// A worker with a key and a ledger of its own.
    pub(super) fn worker_with(&self, flags: &str, variables: &[(&str, &str)]) -> Worker {
        static WORKERS: AtomicUsize = AtomicUsize::new(0);
        let number = WORKERS.fetch_add(1, Ordering::Relaxed);
        let (key, ledger) = (format!("unreal-{number}"), format!("desk{number}/ledger"));
        self.world.put(&ledger, "END");
        let mut command = self.command(&format!("worker --pool yard --workspace desk{number} {flags}"));
        let mut process = Process::start(command.env("OPENAI_API_KEY", &key).envs(variables.iter().copied()));
        process.hear("working for the pool `yard`");
        Worker { process, key, ledger: self.world.path(&ledger) }
    }
}

pub(super) struct Worker {
    pub(super) process: Process,
    key: String,
    ledger: PathBuf,
}

impl Worker {
    pub(super) fn hold(&self, turn: usize) -> Hold {
        Hold::new(&self.key, turn)
    }

    /// The children whose writes ran here, once for each time.
    pub(super) fn written(&self) -> Vec<String> {
        fs::read_to_string(&self.ledger).unwrap().strip_suffix("END").unwrap().lines().map(str::to_owned).collect()
    }

    #[track_caller]
    pub(super) fn drain(&mut self) -> Ended {
        self.process.signal(Signal::TERM);
        self.process.end(0)
    }
}

pub(super) fn children(report: &Value) -> &[Value] {
    &report["sessions"].as_array().unwrap()[1..]
}

/// Waits for a parent whose so many children must all succeed.
#[track_caller]
pub(super) fn succeeds(mut parent: Process, count: usize) -> Ended {
    let ended = parent.end(0);
    let report = ended.json();
    let endings: Vec<_> = children(&report).iter().map(|child| [&child["status"], &child["error"]]).collect();
    assert!(endings.len() == count && endings.iter().all(|[status, _]| *status == "success"), "{endings:?}");
    ended
}
