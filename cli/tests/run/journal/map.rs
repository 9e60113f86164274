//! `depute map`.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use super::{depute, elsewhere, kill};
use crate::pty::Terminal;
use crate::world::{Reply, Request, World, ended};

fn sorts(request: &Request) -> Reply {
    match request.task() {
        task if task.contains("slow") && request.key() != Some("later") => Reply::Hang,
        task if task.contains("bad") => Reply::Refuse,
        _ => Reply::Billed(100, Box::new(Reply::Text(r#"{"queue": "billing"}"#))),
    }
}

fn world() -> World {
    let world = World::new(sorts);
    world.put("postures/triage.yaml", "name: triage\nallowed_tools: []\nmodel: {max_tokens: 200}");
    world
}

fn map(world: &World, flags: &str) -> Command {
    let settings = format!("--posture triage --postures postures --model openai:scripted --base-url {}", world.url);
    super::command(world, &format!("map Sort {settings} {flags}"))
}

fn rows(text: &str) -> Vec<Value> {
    let mut rows = Vec::from_iter(text.lines().map(|line| line.parse::<Value>().unwrap()));
    rows.sort_by_key(|row| row["index"].as_u64());
    rows
}

fn written(world: &World) -> Vec<Value> {
    rows(&fs::read_to_string(world.path("out")).unwrap())
}

#[test]
fn lines_are_read_as_users_save_them_and_a_bad_one_is_named_and_can_be_mended() {
    let world = world();
    world.put("in.JSONL", "\u{feff}{\"n\": 1}\r\n\r\n{torn\r\n  \n\"three\"");
    ended(map(&world, "--input in.JSONL --output out --id b -q").output(), 3).assert_says("line 3 is not JSON");
    let inputs = || Value::from_iter(written(&world).iter().map(|row| row["input"].clone()));
    assert_eq!(inputs(), json!([{"n": 1}, "{torn", "three"]));
    world.put("in.JSONL", "{\"n\": 1}\n{\"n\": 2}\n\"three\"\n");
    ended(map(&world, "--input in.JSONL --output out --id b --retry-failed").output(), 0);
    assert_eq!((inputs(), world.request_count()), (json!([{"n": 1}, {"n": 2}, "three"]), 3));

    let utf16 = "\u{feff}007\r\n{é\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    fs::write(world.path("plain"), Vec::from_iter(utf16)).unwrap();
    let piped = ended(map(&world, "--input -").stdin(fs::File::open(world.path("plain")).unwrap()).output(), 0);
    assert_eq!(Value::from_iter(rows(&piped.stdout).iter().map(|row| row["input"].clone())), json!(["007", "{é"]));
}

#[test]
fn after_a_kill_the_output_has_each_item_once_and_changed_input_leaves_it_alone() {
    let world = world();
    world.put("in", "one\ntwo\nslow\nfour");
    let flags = "--input in --output out --id b --max-concurrency 1";
    let child = map(&world, flags).spawn().unwrap();
    world.await_request(|request| request.task().contains("slow"));
    kill(child);
    world.put("out", "{\"index\": 0, \"torn");
    ended(map(&world, flags).env("OPENAI_API_KEY", "later").output(), 0);
    assert_eq!(Value::from_iter(written(&world).iter().map(|row| row["index"].clone())), json!([0, 1, 2, 3]));

    world.put("in", "one\n2\nslow\nfour");
    ended(map(&world, flags).output(), 2).assert_says("has changed");
    assert_eq!(written(&world).len(), 4);
    assert!(depute(&world, "show b --item 1", 0).stdout.contains("two"));
    assert!(depute(&world, "show b", 0).stdout.contains("4 done"));
}

#[test]
fn a_map_pauses_at_its_budget_and_is_resumed_from_any_folder() {
    let world = world();
    world.put("in", &(0..30).map(|i| format!("ticket {i}\n")).collect::<String>());
    ended(map(&world, "--input in --output out --id b --max-delegations 10").output(), 4)
        .assert_says("20 items are left");
    assert_eq!(written(&world).len(), 10);
    let report = elsewhere(&world, "resume b --max-delegations 30 --json", 0).json();
    assert_eq!((&report["items"]["succeeded"], written(&world).len(), world.request_count()), (&json!(30), 30, 30));
    let mut piped = map(&world, "--input - --max-delegations 10");
    ended(piped.stdin(fs::File::open(world.path("in")).unwrap()).output(), 4).assert_says("20 left");
}

#[test]
fn a_glob_makes_each_file_an_item_and_a_reduce_step_answers_for_the_map() {
    let world = world();
    ["a.txt", "b.txt", ".hidden.txt"]
        .into_iter()
        .for_each(|name| world.put(&format!("in/{name}"), &format!("in {name}")));
    world.put("schema.json", r#"{"type": "object", "required": ["queue"]}"#);
    let done =
        ended(map(&world, "--input in/*.txt --output out --output-schema schema.json --reduce Count").output(), 0);
    let written = written(&world);
    assert_eq!(
        (written.len(), &written[1]["input"], &written[1]["answer"]),
        (2, &json!("in/b.txt"), &json!({"queue": "billing"}))
    );
    assert!(world.requests().iter().any(|request| request.task().contains("in b.txt")));
    assert!(world.requests()[2].task().contains("res_") && done.stdout.contains("billing"));
}

#[test]
fn a_map_that_cannot_work_spends_nothing_and_spoils_no_file() {
    let world = world();
    world.put("in", "one");
    for (flags, words) in [
        ("--input in --output in", "it is the input"),
        ("--input in --events in", "it is the input"),
        ("--input missing", "cannot read it"),
        ("--input *.pdf", "no file matches"),
        ("--input postures", "it is a folder"),
        ("--input in --output no/folder", "cannot write"),
        ("--input in --reduce Count --reduce-posture nobody", "no posture `nobody`"),
        ("--input in --max-cost 1", "no known price"),
    ] {
        ended(map(&world, flags).output(), 2).assert_says(words);
    }
    assert_eq!((fs::read_to_string(world.path("in")).unwrap().as_str(), world.request_count()), ("one", 0));
}

#[test]
fn a_terminal_shows_the_items_the_spend_and_what_is_projected() {
    let world = world();
    world.put("in", "one\nbad\nslow");
    let mut command = map(&world, "--input in --output out --drain 0");
    command.env("TERM", "xterm");
    let mut terminal = Terminal::start(command, "");
    terminal.sees(|screen| screen.contains("] 1 done, 1 failed, 1 left, about") && screen.contains("tokens in all"));
    crate::watch::interrupt(&terminal);
    assert!(terminal.rest().contains("\ninterrupted\n"));
}

#[test]
fn the_commands_of_the_guides_run() {
    let world = World::new(|_| Reply::Text(r#"{"approved": true}"#));
    let read = |page| fs::read_to_string(format!("{}/../docs/{page}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let pages = ["batches.md", "ci.md"].map(read).concat();
    let blocks: String = pages.split("```sh\n").skip(1).filter_map(|block| block.split("```").next()).collect();
    let prelude = format!(
        r#"git() {{ echo '+ a line'; }}
        depute() {{ case $1 in run | map) set -- "$@" --model openai:scripted --base-url {};; esac; "$DEPUTE" "$@"; }}"#,
        world.url
    );
    let (depute, mut shell) = (world.unpointed(), Command::new("sh"));
    shell
        .args(["-ec", &format!("{prelude}\n{blocks}")])
        .current_dir(world.path(""))
        .env("DEPUTE", depute.get_program());
    ended(
        shell
            .envs(depute.get_envs().filter_map(|(name, it)| Some((name, it?))))
            .stdin(std::process::Stdio::null())
            .output(),
        0,
    );
    let report: Value = fs::read_to_string(world.path("report.json")).unwrap().parse().unwrap();
    assert_eq!(
        (rows(&fs::read_to_string(world.path("sorted.jsonl")).unwrap()).len(), &report["answer"]["approved"]),
        (2, &json!(true))
    );
}
