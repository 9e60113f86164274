//! The journal on the command line: resuming, continuing, reading and tidying runs.

mod format;
mod labels;
mod map;
mod places;
mod postgres;
mod replay;
mod resuming;
mod scripts;
mod settling;
mod upkeep;

use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::world::{Ended, Reply, Request, World, ended};

/// `depute WORDS`, split at spaces.
fn command(world: &World, words: &str) -> Command {
    let (name, rest) = words.split_once(' ').unwrap_or((words, ""));
    let mut command = world.subcommand(name);
    command.args(rest.split_whitespace());
    command
}

#[track_caller]
fn depute(world: &World, words: &str, status: i32) -> Ended {
    ended(command(world, words).output(), status)
}

/// As [`depute`], from a folder that has none of the run's files.
#[track_caller]
fn elsewhere(world: &World, words: &str, status: i32) -> Ended {
    ended(command(world, words).current_dir(world.data.path()).output(), status)
}

/// Answers only to the key `later`, so that a run stays open until a test goes on with it.
fn answers_later(request: &Request) -> Reply {
    if request.key() == Some("later") { Reply::Text("done") } else { Reply::Hang }
}

#[track_caller]
fn later(world: &World, words: &str, status: i32) -> Ended {
    ended(command(world, words).current_dir(world.data.path()).env("OPENAI_API_KEY", "later").output(), status)
}

/// A run that has sent its first request.
fn started(world: &World, flags: &str) -> Child {
    let child = world.command(flags).spawn().unwrap();
    world.await_request(|_| true);
    child
}

fn kill(mut child: Child) {
    child.kill().unwrap();
    child.wait().unwrap();
}

#[track_caller]
fn interrupt(child: Child) -> Ended {
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    ended(child.wait_with_output(), 130)
}

fn id_in(report: &Value) -> &str {
    report["run_id"].as_str().unwrap()
}
