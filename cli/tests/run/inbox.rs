//! `--pause-on`, and the commands that answer a run which waits.

use std::fs;

use serde_json::{Value, json};

use crate::pty::Terminal;
use crate::world::{Ended, Reply, Request, World, delegate, ended};

fn writing(request: &Request) -> Reply {
    match (request.task(), request.turn()) {
        ("go", 0) => Reply::Calls(vec![delegate("writer", "write")]),
        ("write", 0) => Reply::Calls(vec![("write_file", json!({"path": "a", "content": "one\n2\x1b[2J\n"}))]),
        _ => Reply::Text("done"),
    }
}

#[track_caller]
fn depute(world: &World, words: &[&str], status: i32) -> Ended {
    ended(world.subcommand(words[0]).args(&words[1..]).output(), status)
}

#[track_caller]
fn only_item(world: &World) -> (String, Value) {
    let [item] = &depute(world, &["inbox", "--json"], 0).json().as_array().unwrap().clone()[..] else { panic!() };
    (item["id"].as_str().unwrap().to_owned(), item.clone())
}

fn last_result(world: &World, task: &str) -> String {
    world.requests().iter().rfind(|it| it.task() == task).unwrap().results().concat()
}

#[test]
fn a_run_that_waits_says_what_to_type_and_is_shown_as_pending() {
    let world = World::new(writing);
    depute(&world, &["inbox"], 0).assert_says("nothing is waiting");
    let waiting = world.run("--pause-on Approval --id r", 4);
    let (id, _) = only_item(&world);
    waiting.assert_says(&format!("depute approve {id}"));
    assert_eq!(waiting.stdout, "");
    let [inbox, runs, shown] = [&["inbox"][..], &["runs"], &["show", "r"]].map(|words| depute(&world, words, 0).stdout);
    assert!(inbox.contains("writer: write_file") && runs.contains("waiting"), "{inbox}{runs}");
    assert!(shown.contains(&id) && !shown.contains("may have"), "{shown}");
    assert!(![inbox, shown, waiting.stderr].concat().contains('\x1b'));

    depute(&world, &["answer", &id, "yes"], 2).assert_says("approve it or deny it");
    depute(&world, &["approve", &id, "--by", "finance", "--arguments", r#"{"path": "b", "content": "x"}"#], 0)
        .assert_says("depute resume");
    depute(&world, &["deny", &id], 1).assert_says("from finance");
    assert_eq!(depute(&world, &["resume", "r"], 0).stdout, "done\n");
    assert!(!world.path("a").exists() && world.path("b").exists());
    assert!(depute(&world, &["show", "r"], 0).stdout.contains("finance"));
}

#[test]
fn a_denial_has_a_reason_and_an_item_may_expire() {
    let world = World::new(writing);
    world.run("--pause-on approval --id r", 4);
    depute(&world, &["deny", &only_item(&world).0, "--reason", "not on a Friday"], 0);
    depute(&world, &["resume", "r"], 0);
    assert!(last_result(&world, "write").contains("not on a Friday"));

    while world.command("--pause-on approval --item-expiry 1s --id e").output().unwrap().status.code() == Some(4) {}
    assert!(last_result(&world, "write").contains("nobody answered in time") && !world.path("a").exists());
}

#[test]
fn pausing_needs_a_journal_and_a_known_kind() {
    let world = World::new(writing);
    world.run("--pause-on approval --no-journal", 2).assert_says("journal");
    world.run("--pause-on lunch", 2).assert_says("expected approval, question, budget or outage");
    assert_eq!(world.request_count(), 0);
}

#[test]
fn a_waiting_run_is_corrected_or_cancelled() {
    let world = World::new(writing);
    world.run("--pause-on approval --id r", 4);
    let (id, item) = only_item(&world);
    depute(&world, &["send", "r", "stop", "--withdraw"], 0).assert_says(item["session"].as_str().unwrap());
    depute(&world, &["send", "r", "leave it", "--withdraw", "--session", item["session"].as_str().unwrap()], 0);
    depute(&world, &["resume", "r"], 0);
    world.await_request(|it| it.said_by("user") == ["write", "leave it"]);
    depute(&world, &["approve", &id], 1).assert_says("no longer open");
    depute(&world, &["send", "r", "more"], 1).assert_says("not delivered");

    world.run("--pause-on approval --id c", 4);
    depute(&world, &["cancel", "c"], 0);
    assert!(depute(&world, &["inbox", "--json"], 0).json() == json!([]) && !world.path("a").exists());
}

#[test]
fn to_run_the_same_id_again_writes_no_event_twice() {
    let world = World::new(writing);
    let count = |file| fs::read_to_string(world.path(file)).unwrap().matches("llm.response").count();
    for file in ["first", "first", "second"] {
        world.run(&format!("--pause-on approval --id r --events {file}"), 4);
        assert_eq!(count(file), 2);
    }
}

fn asking() -> World {
    let world = World::new(|request| match request.turn() {
        0 => Reply::Calls(vec![("ask_user", json!({"question": "Which order?"}))]),
        _ => Reply::Text("done"),
    });
    world.put("team/asker.yaml", "allowed_tools: [ask_user]");
    world
}

#[test]
fn a_question_is_answered_in_the_inbox_or_at_the_terminal() {
    let (world, flags) = (asking(), "--postures team --posture asker");
    world.run(&format!("{flags} --pause-on question --id r"), 4).assert_says("Which order?");
    depute(&world, &["answer", &only_item(&world).0, "Order 9"], 0);
    depute(&world, &["resume", "r"], 0);
    assert_eq!(last_result(&world, "go"), "Order 9");

    let mut terminal = Terminal::start(world.command(flags), "");
    assert!(terminal.until("Your answer: ").contains("Which order?"));
    terminal.press("Order 11\n");
    terminal.end(0);
    assert_eq!(last_result(&world, "go"), "Order 11");
}

#[test]
fn the_prompt_shows_an_overwrite_as_a_diff_and_takes_a_reason_or_leaves_it_for_later() {
    let world = World::new(writing);
    world.put("a", "one\ntwo\n");
    for (flags, answer, status) in [("", "n keep the two\n", 0), ("--pause-on approval", "l\n", 4)] {
        let mut terminal = Terminal::start(world.command(flags), "");
        let shown = terminal.until("for this tool: ");
        assert!(shown.contains("-two\n") && shown.contains("+2") && !shown.contains("content:"), "{shown}");
        terminal.press(answer);
        terminal.end(status);
    }
    world.await_request(|it| it.results().concat().contains("keep the two"));
    assert_eq!(only_item(&world).1["tool"], "write_file");
}
