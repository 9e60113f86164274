//! Outages, signals and a shortage of descriptors, on the command line.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::sleep;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::pty::Terminal;
use crate::world::{Reply, Request, World, delegate, ended};

fn look() -> Reply {
    Reply::Calls(vec![("list_dir", json!({"path": "."}))])
}

fn down_after_one_reply(request: &Request) -> Reply {
    if request.turn() == 0 { look() } else { Reply::Down }
}

fn interrupt(process: &Child) {
    kill_process(Pid::from_child(process), Signal::INT).unwrap();
}

#[test]
fn an_outage_is_waited_out_by_default() {
    static TRIES: AtomicUsize = AtomicUsize::new(0);
    let world = World::new(|request| match down_after_one_reply(request) {
        Reply::Down if TRIES.fetch_add(1, SeqCst) >= 7 => Reply::Text("done"),
        reply => reply,
    });
    world.run("", 0).assert_says("waiting up to 300s for the provider");
}

#[test]
fn patience_and_retries_each_end_the_wait() {
    let world = World::new(down_after_one_reply);
    world.run("--patience 2s", 1).assert_says("503");
    for retries in [0, 2] {
        let world = World::new(down_after_one_reply);
        world.put("depute.yaml", &format!("retries: {retries}"));
        world.run("", 1);
        assert_eq!(world.request_count(), 2 + retries);
    }
    world.put("depute.yaml", "patience: 0\ndrain: 5");
    world.run("", 1).assert_says("tried 5 times");
}

#[test]
fn at_a_terminal_the_tree_shows_an_outage() {
    let world = World::new(down_after_one_reply);
    let mut command = world.command("");
    command.env("TERM", "xterm");
    let mut terminal = Terminal::with_stdout(command);
    terminal.sees(|it| it.contains("awaits prov"));
    interrupt(&terminal.process);
    terminal.sees(|it| it.contains("total: "));
}

#[test]
fn the_first_signal_lets_a_request_finish_and_the_resume_does_not_repeat_it() {
    static MAY_REPLY: AtomicBool = AtomicBool::new(false);
    let world = World::new(|request| {
        while !MAY_REPLY.load(SeqCst) {
            sleep(Duration::from_millis(5));
        }
        if request.turn() == 0 { look() } else { Reply::Text("done") }
    });
    let mut child = world.command("--drain 1m --json").spawn().unwrap();
    world.await_request(|_| true);
    interrupt(&child);
    let mut notes = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(notes.any(|line| line.contains("letting what is in flight finish")));
    MAY_REPLY.store(true, SeqCst);
    let usage = ended(child.wait_with_output(), 130).json()["usage"].take();
    assert_eq!((&usage["estimated_tokens"], &usage["tool_calls"]), (&json!(0), &json!(0)));
    ended(world.subcommand("resume").arg("--last").output(), 0);
    assert_eq!(world.request_count(), 2);
}

#[test]
fn at_a_terminal_it_drains_by_default_and_a_second_signal_cuts() {
    let world = World::new(|_| Reply::Hang);
    let mut terminal = Terminal::with_stdout(world.command(""));
    world.await_request(|_| true);
    interrupt(&terminal.process);
    terminal.sees(|it| it.contains("for up to 30s"));
    // Two signals close together count as one.
    sleep(Duration::from_secs(1));
    interrupt(&terminal.process);
    terminal.sees(|it| it.contains("depute resume"));
}

#[test]
fn more_requests_than_descriptors_wait_their_turn() {
    let world = World::new(|request| match (request.task(), request.turn()) {
        ("go", 0) => Reply::Calls((0..150).map(|n| delegate("reader", &format!("part {n}"))).collect()),
        (_, turn) => {
            sleep(Duration::from_millis(300));
            if turn == 0 { look() } else { Reply::Text("done") }
        }
    });
    let inner =
        world.command("--json --max-concurrency 150 --max-delegations 150 --max-output-tokens 100 --patience 0");
    let mut limited = Command::new("/bin/sh");
    limited.args(["-c", r#"ulimit -n 100 && exec "$0" "$@""#]).arg(inner.get_program()).args(inner.get_args());
    limited.env_clear().envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let report = ended(limited.current_dir(world.path("")).output(), 0).json();
    assert!(report["sessions"].as_array().unwrap().iter().all(|session| session["status"] == "success"), "{report}");
}
