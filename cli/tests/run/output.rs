//! What a run prints and writes.

use std::fs;

use serde_json::{Value, json};

use crate::world::{Reply, Request, World, delegate, ended};

fn root_asks_the_reader(request: &Request) -> Reply {
    match (request.task(), request.results().as_slice()) {
        ("go", []) => Reply::Calls(vec![delegate("reader", "read it")]),
        ("go", [output]) if output.contains("it rose") => Reply::Text("up"),
        (_, []) => Reply::Calls(vec![("read_file", json!({"path": "q3.txt"}))]),
        (_, ["revenue rose"]) => Reply::Text("it rose"),
        _ => Reply::Refuse,
    }
}

#[test]
fn the_answer_goes_to_stdout_and_the_bill_to_stderr() {
    let world = World::new(root_asks_the_reader);
    world.put("q3.txt", "revenue rose");
    let ended = world.run("", 0);
    assert_eq!(ended.stdout, "up\n");
    ended.assert_says("coordinator  success       100 tokens\n  reader     success       100 tokens\n");
    ended.assert_says("total: 200 tokens, 4 requests, 1 tool call, 1 delegation");
}

#[test]
fn the_report_and_every_event_are_written_before_exit() {
    let world = World::new(root_asks_the_reader);
    world.put("docs/q3.txt", "revenue rose");
    let report = world.run("--json --events events.jsonl --workspace docs", 0).json();
    assert_eq!((&report["output"]["Result"], &report["usage"]["tokens"]), (&json!("up"), &json!(200)));
    assert_eq!(report["sessions"][1]["parent"], report["sessions"][0]["id"]);

    let events = fs::read_to_string(world.path("events.jsonl")).unwrap();
    let events: Vec<Value> = events.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let count = |kind| events.iter().filter(|event| event["type"] == kind).count();
    assert_eq!(["delegate.start", "delegate.complete", "llm.response"].map(count), [1, 1, 4]);
}

#[test]
fn the_bill_of_a_large_tree_is_short() {
    let world = World::new(|request| match request.task() {
        "go" if request.results().is_empty() => {
            Reply::Calls((0..50).map(|n| delegate("reader", &n.to_string())).collect())
        }
        "7" | "8" => Reply::Refuse,
        _ => Reply::Text("done"),
    });
    let ended = world.run("", 0);
    let bill: Vec<_> = ended.stderr.split_once("\n\n").unwrap().1.lines().collect();
    assert_eq!(bill[..2], ["reader ×50      2 failed     2400 tokens", "coordinator ×1  success       100 tokens"]);
    assert_eq!(bill[2], "2 children did not succeed:");
    assert!(bill[3].starts_with("  reader: ") && bill[4].starts_with("total: "), "{bill:#?}");
}

#[test]
fn a_pipe_gets_the_answer_alone_and_stderr_plain_lines_unless_it_is_quiet() {
    let world = World::new(|request| match (request.task(), request.results().len()) {
        ("go", 0) => Reply::Both("I will ask.", vec![delegate("reader", "read it")]),
        _ => Reply::Text("done"),
    });
    let ended = world.run("", 0);
    assert_eq!(ended.stdout, "done\n");
    ended.assert_says("[1] reader started: read it\n[1] reader ended: success, 50 tokens, ");
    let quiet = world.run("--quiet", 0);
    assert_eq!((&*quiet.stdout, &*quiet.stderr), ("done\n", ""));
    assert_eq!(world.run("--json", 0).stderr, "");
    World::new(|_| Reply::Refuse).run("--quiet", 1).assert_says("error: ");
}

#[test]
fn control_characters_from_a_model_never_reach_the_terminal() {
    const TEXT: &str = "a\x1b[2Jb\u{9b}c\rd\r\n\te";
    let world = World::new(|_| Reply::Text(TEXT));
    assert_eq!(world.run("", 0).stdout, "a\\u001b[2Jb\\u009bc\\u000dd\n\te\n");
    let ended = world.run("--json", 0);
    assert!(!ended.stdout.trim_end().contains(char::is_control));
    assert_eq!(ended.json()["output"]["Result"], TEXT);
    assert!(!World::new(|_| Reply::Refuse).run("", 1).stderr.contains('\x1b'));
}

#[test]
fn closed_pipes_do_not_change_the_exit_status() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let world = World::new(|_| Reply::Text("unread"));
    ended(world.command("").stdout(writer.try_clone().unwrap()).stderr(writer).output(), 0);
}

#[cfg(target_os = "linux")]
#[test]
fn output_lost_to_a_full_disk_is_an_error() {
    let world = World::new(|_| Reply::Text("done"));
    world.run("--events /dev/full", 1).assert_says("events are missing");
    let full = fs::File::options().write(true).open("/dev/full").unwrap();
    ended(world.command("").stdout(full).output(), 1).assert_says("cannot print");
}
