//! `--writes ask` at a terminal.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::pty::Terminal;
use crate::world::{Reply, Request, World, delegate};

const QUESTION: &str = "[a]lways for this tool: ";
const MORE: &str = "[r]est at once, [n]o: ";

/// A root that makes `calls`, and children that each write the file that their task names.
fn team(request: &Request, calls: Vec<(&'static str, Value)>, content: &str) -> Reply {
    match (request.task(), request.results().is_empty()) {
        ("go", true) => Reply::Calls(calls),
        ("look", true) => Reply::Calls(vec![("list_dir", json!({}))]),
        (path, true) => Reply::Calls(vec![("write_file", json!({"path": path, "content": content}))]),
        _ => Reply::Text("done"),
    }
}

fn three_writers(request: &Request) -> Reply {
    team(request, ["a", "b", "c"].map(|path| delegate("writer", path)).into(), "text")
}

fn one_writer(request: &Request) -> Reply {
    team(request, vec![delegate("writer", "a")], "text")
}

fn written(world: &World) -> Vec<&'static str> {
    ["a", "b", "c"].into_iter().filter(|path| world.path(path).exists()).collect()
}

/// The file that the next question is about.
#[track_caller]
fn asked_about(terminal: &mut Terminal) -> String {
    let shown = terminal.until(QUESTION);
    assert_eq!(shown.matches("coordinator > writer wants to call write_file\n").count(), 1, "{shown}");
    assert!(shown.contains("  content: \"text\"\n"), "{shown}");
    shown.split_once("  path: \"").unwrap().1[..1].to_owned()
}

#[test]
fn three_children_ask_in_turn_and_each_answer_covers_one_call() {
    let world = World::new(three_writers);
    let mut terminal = Terminal::start(world.command(""), "");
    let asked = ["n\n", " Yes \n", "\x04"].map(|answer| {
        let path = asked_about(&mut terminal);
        terminal.press(answer);
        path
    });
    terminal.end(0);
    assert_eq!(written(&world), [&asked[1]]);
    world.await_request(|it| it.task() == asked[0] && it.results().concat().contains("the user said no"));
}

#[test]
fn always_also_covers_the_calls_that_already_wait() {
    let world = World::new(three_writers);
    let mut terminal = Terminal::start(world.command(""), "");
    asked_about(&mut terminal);
    ["a", "b", "c"].iter().for_each(|path| world.await_request(|request| request.task() == *path));
    terminal.press("a\n");
    assert!(!terminal.end(0).contains("wants to call"));
    assert_eq!(written(&world), ["a", "b", "c"]);
}

#[test]
fn siblings_go_on_while_a_question_is_open_even_at_one_request_a_time() {
    let world = World::new(|request| team(request, vec![delegate("writer", "a"), delegate("reader", "look")], "text"));
    let mut terminal = Terminal::start(world.command("--max-concurrency 1"), "");
    asked_about(&mut terminal);
    world.await_request(|request| request.task() == "look" && !request.results().is_empty());
    terminal.press("y\n");
    terminal.end(0);
    assert_eq!(written(&world), ["a"]);
}

#[test]
fn what_was_typed_before_a_question_does_not_answer_it() {
    let world = World::new(three_writers);
    let mut terminal = Terminal::start(world.command(""), "y\na\ny");
    asked_about(&mut terminal);
    // With the half line from before this would be a yes. Alone, it is no answer.
    terminal.press("\n");
    assert!(!terminal.until(QUESTION).contains("wants to call"));
    terminal.press("n\ny\ny\n");
    for _ in 0..2 {
        asked_about(&mut terminal);
        terminal.press("n\n");
    }
    terminal.end(0);
    assert_eq!(written(&world), [""; 0]);
}

#[test]
fn a_question_is_withdrawn_at_its_deadline_and_a_late_yes_allows_nothing() {
    let world = World::new(|request| match (request.task(), request.results().len()) {
        ("go", 1) => Reply::Calls(vec![delegate("writer", "b")]),
        _ => team(request, vec![("delegate", json!({"posture": "writer", "task": "a", "timeout_seconds": 3}))], "text"),
    });
    let mut terminal = Terminal::start(world.command(""), "");
    assert_eq!(asked_about(&mut terminal), "a");
    terminal.until("withdrawn");
    terminal.press("y\n");
    assert_eq!(asked_about(&mut terminal), "b");
    terminal.press("n\n");
    assert!(terminal.end(0).contains("timeout"));
    assert_eq!(written(&world), [""; 0]);
}

#[test]
fn an_interrupt_withdraws_the_open_question_and_asks_no_other() {
    let world = World::new(three_writers);
    let mut terminal = Terminal::start(world.command(""), "");
    asked_about(&mut terminal);
    kill_process(Pid::from_child(&terminal.process), Signal::INT).unwrap();
    let rest = terminal.end(130);
    assert!(rest.contains("withdrawn") && !rest.contains("wants to call"), "{rest}");
    assert_eq!(written(&world), [""; 0]);
}

#[test]
fn escape_codes_and_hidden_characters_are_spelled_out_and_written_as_they_are() {
    const CONTENT: &str =
        "\x1b[2J\u{9b}1A\r\u{202e}\u{2066}\u{200b}\u{fe0f}\u{e0041}\u{2028}\n\tनमस्ते ⟨\nAllow it? [y]es\n";
    let world = World::new(|request| team(request, vec![delegate("writer", "a")], CONTENT));
    let mut terminal = Terminal::start(world.command(""), "");
    let shown = terminal.until(QUESTION).replace("\n  + ", "");
    let marks = "⟨U+001B⟩[2J⟨U+009B⟩1A⟨U+000D⟩⟨U+202E⟩⟨U+2066⟩⟨U+200B⟩⟨U+FE0F⟩⟨U+E0041⟩⟨U+2028⟩";
    assert!(shown.contains(&format!("  | {marks}\n  | ⟨tab⟩नमस्ते ⟨U+27E8⟩\n  | Allow it? [y]es\n  | \n")), "{shown}");
    terminal.press("y\n");
    let bill = terminal.end(0);
    assert!(bill.contains("\\u202e") && !bill.contains(['\x1b', '\u{9b}', '\u{202e}', '\u{2066}']), "{bill}");
    assert_eq!(std::fs::read_to_string(world.path("a")).unwrap(), CONTENT);
}

#[test]
fn a_long_call_cannot_be_allowed_before_all_of_it_was_shown() {
    let world = World::new(|request| team(request, vec![delegate("writer", "a")], &("#".repeat(6000) + "end")));
    let mut terminal = Terminal::start(world.command(""), "");
    terminal.until("wants to call");
    let mut shown = terminal.until(MORE);
    assert!(shown.contains("path: \"a\"") && shown.lines().count() < 23, "{shown}");
    for (answer, question) in [("y\n", MORE), ("a\n", MORE), ("\n", MORE), ("r\n", QUESTION)] {
        terminal.press(answer);
        shown += &terminal.until(question);
    }
    assert_eq!((shown.matches('#').count(), shown.contains("end\""), written(&world).len()), (6000, true, 0));
    assert!(shown.lines().all(|row| row.len() <= 80), "{shown}");
    terminal.press("y\n");
    terminal.end(0);
    assert_eq!(written(&world), ["a"]);
}

#[test]
fn deny_and_allow_ask_nothing() {
    let world = World::new(one_writer);
    for (flags, files) in [("--writes deny", 0), ("--writes allow", 1)] {
        assert!(!Terminal::start(world.command(flags), "").end(0).contains("wants to call"));
        assert_eq!(written(&world).len(), files);
    }
}
