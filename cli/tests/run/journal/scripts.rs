//! What a script can rely on: stdin, problems, exit statuses and events.

use std::fs::File;

use serde_json::{Value, json};

use super::depute;
use crate::world::{Reply, World, delegate, ended};

#[test]
fn the_task_can_come_from_stdin_and_data_that_nothing_reads_is_mentioned() {
    let world = World::new(|_| Reply::Text("done"));
    world.put("diff", "\u{feff}Review\r\nthis\r\n");
    let diff = || File::open(world.path("diff")).unwrap();
    let read = ended(world.bare().args(["-", "--model", "openai:scripted"]).stdin(diff()).output(), 0);
    assert_eq!((world.requests()[0].task(), read.stderr.contains("stdin")), ("Review\nthis", false));
    ended(world.command("-q").stdin(diff()).output(), 0).assert_says("stdin has data");
    let (silent, _open) = std::io::pipe().unwrap();
    assert_eq!(ended(world.command("-q").stdin(silent).output(), 0).stderr, "");
    ended(world.bare().args(["-", "--model", "openai:scripted"]).output(), 2).assert_says("it is empty");
}

#[test]
fn problems_are_named_even_when_quiet_and_can_fail_a_run_and_its_retry() {
    let world = World::new(|request| match (request.task(), request.turn()) {
        ("go", 0) => Reply::Calls(vec![delegate("nobody", "work")]),
        _ => Reply::Text("done"),
    });
    world.run("-q --fail-on child,denial", 0).assert_says("1 delegation was refused:\n  nobody: ");
    assert_eq!(world.run("--fail-on Refusal --id once", 5).stdout, "done\n");
    depute(&world, "resume once", 5);
    world.put("depute.yaml", "fail_on: [refusal]");
    assert_eq!(world.run("--json", 5).json()["problems"], json!({"child": 0, "refusal": 1, "denial": 0}));
}

#[test]
fn events_on_stdout_have_their_time_and_run_and_the_last_says_how_it_ended() {
    let world = World::new(|_| Reply::Text(r#"{"n": 1}"#));
    let events = Vec::from_iter(world.run("--events -", 0).stdout.lines().map(|line| line.parse::<Value>().unwrap()));
    let last = events.last().unwrap();
    assert!(
        events.len() > 2 && events.iter().all(|event| event["run_id"] == last["run_id"] && event["time"].is_string())
    );
    assert_eq!(
        (&last["type"], &last["status"], &last["exit_status"]),
        (&json!("run.end"), &json!("success"), &json!(0))
    );
    assert!(depute(&world, "show --last --html -", 0).stdout.contains("</html>") && !world.path("-").exists());

    world.put("schema.json", r#"{"type": "object", "required": ["n"]}"#);
    assert_eq!(world.run("--output-schema schema.json --json", 0).json()["answer"], json!({"n": 1}));
}

#[test]
fn mistakes_in_the_settings_are_named_as_the_user_made_them() {
    let world = World::new(|_| Reply::Text("done"));
    let bare = ended(world.bare().args(["go", "--model", "gpt-5"]).output(), 2);
    assert!(bare.stderr.contains("gpt-5") && !bare.stderr.contains("providers."), "{}", bare.stderr);
    world.put("depute.yaml", "max_tokens: 1");
    world.put("sub/keep", "");
    ended(world.command("").current_dir(world.path("sub")).output(), 0).assert_says("depute.yaml is not used");
}
