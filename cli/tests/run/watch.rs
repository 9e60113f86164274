//! The live tree and the streamed answer, as a person at a terminal sees them.

use std::io::read_to_string;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::pty::Terminal;
use crate::world::{Reply, Request, World, delegate};

fn drawing(world: &World, flags: &str) -> Command {
    let mut command = world.command(flags);
    command.env("TERM", "xterm").args(["--drain", "0"]);
    command
}

pub(crate) fn interrupt(terminal: &Terminal) {
    kill_process(Pid::from_child(&terminal.process), Signal::INT).unwrap();
}

fn one_stuck_child(request: &Request) -> Reply {
    match request.task() {
        "go" => Reply::Calls(vec![delegate("reader", "報告書\x1b[2J")]),
        _ => Reply::Hang,
    }
}

#[test]
fn the_tree_follows_a_resize_and_leaves_only_the_bill() {
    let world = World::new(|request| match request.task() {
        "go" => Reply::Calls((0..100).map(|n| delegate("reader", &format!("part {n}"))).collect()),
        _ => Reply::Hang,
    });
    let mut terminal = Terminal::with_stdout(drawing(&world, "--max-concurrency 2"));
    let seen = terminal.sees(|it| it.contains("children: 2 running, 98 queued") && it.contains("… and 88 more"));
    assert!(seen.matches("thinking").count() == 2 && seen.contains("50 of 2.0M tokens"), "{seen}");
    terminal.resize(12, 60);
    let seen = terminal.sees(|it| it.contains("… and 96 more") && it.trim_end().ends_with("98 queued"));
    assert_eq!(seen.matches("coordinator").count(), 1, "{seen}");
    interrupt(&terminal);
    let seen = terminal.sees(|it| it.contains("total: "));
    assert!(seen.contains("reader ×100") && !seen.contains(['├', '░']), "{seen}");
}

#[test]
fn the_tree_gives_way_to_a_question_and_comes_back_below_it() {
    let world = World::new(|request| match (request.task(), request.results().len()) {
        ("go", _) => Reply::Both("I will ask.", vec![delegate("writer", "write")]),
        (_, 0) => Reply::Calls(vec![("write_file", json!({"path": "a", "content": "text"}))]),
        _ => Reply::Hang,
    });
    let mut terminal = Terminal::with_stdout(drawing(&world, ""));
    assert!(!terminal.sees(|it| it.contains("for this tool:")).contains('░'));
    terminal.press("y\n");
    let seen = terminal.sees(|it| it.contains("thinking") && it.contains("children: 1 running"));
    assert!(seen.contains("I will ask.\n") && seen.contains("for this tool: y\n\ncoordinator "), "{seen}");
}

#[test]
fn the_answer_shows_before_it_is_whole_and_once_and_a_split_escape_code_does_nothing() {
    let world = World::new(|_| Reply::Stall(&["one\x1b", "[2Jtwo\r", "\nthree"]));
    let mut terminal = Terminal::with_stdout(drawing(&world, ""));
    assert!(!terminal.sees(|it| it.contains("one\\u001b[2Jtwo\nthree")).contains('░'));
    interrupt(&terminal);
    let seen = terminal.sees(|it| it.contains("total: "));
    assert!(seen.contains("three\n\ncoordinator") && seen.matches("three").count() == 1, "{seen}");
}

#[test]
fn progress_in_a_file_puts_no_line_end_into_the_answer() {
    let world = World::new(|request| match (request.task(), request.results().len()) {
        ("go", 0) => Reply::Calls(vec![("delegate_start", json!({"posture": "worker", "task": "hang"}))]),
        ("go", _) => Reply::Stall(&["one"]),
        _ => Reply::Hang,
    });
    world.put("team/lead.yaml", "background_children: true");
    world.put("team/worker.yaml", "default_budget: {max_turns: 1}");
    let mut command = drawing(&world, "--postures team --posture lead");
    command.stderr(std::fs::File::create(world.path("log")).unwrap());
    let mut terminal = Terminal::with_only_stdout(command);
    assert_eq!(terminal.until("one"), "one");
    interrupt(&terminal);
    assert_eq!(terminal.rest(), "\n");
    assert!(std::fs::read_to_string(world.path("log")).unwrap().contains("  worker  interrupted"));
}

#[test]
fn json_in_a_pipe_stays_whole_beside_the_tree() {
    let world = World::new(one_stuck_child);
    let mut terminal = Terminal::start(drawing(&world, "--json"), "");
    terminal.sees(|it| it.contains("└ reader    報告書\\u001b[2J"));
    interrupt(&terminal);
    let report = read_to_string(terminal.process.stdout.take().unwrap()).unwrap();
    assert_eq!(serde_json::from_str::<serde_json::Value>(&report).unwrap()["output"]["Status"], "cancelled");
}

#[test]
fn no_color_takes_the_colours_and_a_dumb_terminal_gets_no_escape_code() {
    let world = World::new(one_stuck_child);
    let shown = |name, value, until| {
        let mut command = drawing(&world, "");
        command.env(name, value);
        let mut terminal = Terminal::with_stdout(command);
        let shown = terminal.until(until);
        interrupt(&terminal);
        shown + &terminal.end(130)
    };
    assert!(shown("NO_COLOR", "", "└").contains("\x1b[0m"));
    assert!(!shown("NO_COLOR", "1", "└").contains("\x1b[0m"));
    assert!(!shown("TERM", "dumb", "[1] reader started").contains('\x1b'));
}

#[test]
fn a_resumed_run_shows_what_it_had_done_and_spent_against_its_own_limit() {
    let world = World::new(|request| match request.task() {
        "go" => Reply::Calls(vec![delegate("reader", "quick"), delegate("searcher", "slow")]),
        "quick" => Reply::Text("done"),
        _ => Reply::Hang,
    });
    let is_halfway = |seen: &str| seen.contains("thinking") && seen.contains("children: 1 running, 1 done");
    let mut terminal = Terminal::with_stdout(drawing(&world, "--max-tokens 500000"));
    terminal.sees(is_halfway);
    interrupt(&terminal);
    terminal.end(130);

    let mut resume = world.subcommand("resume");
    resume.arg("--last").env("TERM", "xterm");
    let seen = Terminal::with_stdout(resume).sees(|seen| is_halfway(seen) && seen.contains("of 500k tokens"));
    assert!(seen.lines().any(|row| row.contains("quick") && row.contains("success") && row.contains(" 50 ")), "{seen}");
}
