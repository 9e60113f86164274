//! Compaction and closing answers, from flags, the configuration and postures, and what `show` keeps of them.

use std::fs;

use depute::ResultHandle;
use serde_json::json;

use crate::world::{Reply, Request, World, ended};

fn reads_a_long_file(request: &Request) -> Reply {
    match (request.turn(), request.results().last().and_then(|result| ResultHandle::all_in(result).next())) {
        _ if request.0["tool_choice"] == "none" => Reply::Text("so far"),
        (0, _) => Reply::Calls(vec![("read_file", json!({"path": "long.txt"}))]),
        (_, Some(handle)) => Reply::Calls(vec![("read_result", json!({"handle": handle, "pattern": "needle"}))]),
        _ => Reply::Text("done"),
    }
}

fn world() -> World {
    let world = World::new(reads_a_long_file);
    world.put("long.txt", &format!("{}the needle", "hay\n".repeat(5000)));
    world
}

#[test]
fn a_long_result_is_set_aside_and_the_events_the_page_and_show_have_it() {
    let world = world();
    world.run("--compaction on --events events.jsonl", 0);
    let last = world.requests().pop().unwrap();
    let [start, found] = last.results()[..] else { panic!("{}", last.0) };
    assert!(start.len() < 2200 && found.contains("the needle"), "{start} {found}");
    assert!(fs::read_to_string(world.path("events.jsonl")).unwrap().contains(r#""type":"session.compact""#));

    let show = |flags: &[&str], status| ended(world.subcommand("show").arg("--last").args(flags).output(), status);
    assert_eq!(show(&[], 0).stdout.matches("| hay").count(), 5000);
    let handle = ResultHandle::all_in(start).next().unwrap().to_string();
    assert_eq!(show(&["--handle", &handle], 0).stdout.trim_end(), fs::read_to_string(world.path("long.txt")).unwrap());
    show(&["--handle", &ResultHandle::of("other").to_string()], 2).assert_says("has no res_");
    show(&["--html", "run.html"], 0);
    assert!(fs::read_to_string(world.path("run.html")).unwrap().contains("set a long result aside"));
}

#[test]
fn a_flag_comes_before_the_configuration_and_a_posture_before_both() {
    for (config, flags, posture, is_on) in [
        ("", "", "", false),
        ("\u{feff}compaction: ON\r\n", "", "", true),
        ("compaction: true", "--compaction off", "", false),
        ("", "--compaction OFF", "compaction: on", true),
        ("", "--compaction on", "compaction: false", false),
        (r#"compaction: "off""#, "", r#"compaction: "on""#, true),
        ("working_size: 100000", "--compaction on", "", false),
        ("", "--compaction on --working-size 100000", "working_size: 8000", true),
    ] {
        let world = world();
        world.put("depute.yaml", config);
        world.put("team/reader.yaml", &format!("description: Reads\n{posture}"));
        world.run(&format!("--postures team --posture reader {flags}"), 0);
        assert_eq!(world.request_count(), if is_on { 3 } else { 2 }, "{config} {flags} {posture}");
    }
}

#[test]
fn a_closing_answer_is_the_result_unless_it_is_turned_off() {
    for (flags, posture, result) in [
        ("", "", "so far\n"),
        ("--closing-answer off", "", ""),
        ("", "closing_answer: Off", ""),
        ("", "closing_answer: false", ""),
    ] {
        let world = world();
        world.put("team/reader.yaml", &format!("default_budget: {{max_turns: 1}}\n{posture}"));
        assert_eq!(world.run(&format!("--postures team --posture reader {flags}"), 3).stdout, result);
    }
}

#[test]
fn a_bad_setting_is_named_before_any_request() {
    let world = world();
    world.run("--working-size 100", 2).assert_says("at least 2000");
    world.run("--closing-answer soon", 2).assert_says("on, off or early");
    for (posture, cause) in
        [("working_size: 100", "reader.yaml:1: `working_size`"), ("closing_answer: soon", "on, off or early")]
    {
        world.put("team/reader.yaml", posture);
        world.run("--postures team", 2).assert_says(cause);
    }
    assert!(world.requests().is_empty());
}

#[test]
fn an_agent_file_can_turn_compaction_on() {
    let world = world();
    world.put("team/reader.md", "---\r\ndescription: Reads\r\nCompaction: On\r\n---\r\nRead.");
    assert!(!world.run("--postures team --posture reader", 0).stderr.contains("warning"));
    assert_eq!(world.request_count(), 3);
}
