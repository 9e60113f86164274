//! The four steering tools, from a posture file to the wire.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::{Value, json};

use crate::world::{Reply, Request, World, ended};

fn team(model: fn(&Request) -> Reply) -> World {
    let world = World::new(model);
    world.put("team/lead.yaml", "background_children: true");
    world.put("team/worker.yaml", "default_budget: {max_turns: 1}");
    world
}

fn start(task: &str) -> (&'static str, Value) {
    ("delegate_start", json!({"posture": "worker", "task": task}))
}

fn read(request: &Request) -> Vec<Value> {
    request.results().iter().map(|result| result.parse().unwrap()).collect()
}

fn last_of_the_lead(world: &World) -> Request {
    world.requests().into_iter().rfind(|request| request.task() == "go").unwrap()
}

fn statuses(report: &Value) -> Vec<&str> {
    report["sessions"].as_array().unwrap().iter().map(|session| session["status"].as_str().unwrap()).collect()
}

#[test]
fn a_lead_starts_waits_cancels_and_continues() {
    let world = team(|request| match request.task() {
        "go" => match &read(request)[..] {
            [] => Reply::Calls(vec![start("hang")]),
            [_] => Reply::Calls(vec![start("look")]),
            [_, _] => Reply::Calls(vec![("delegate_wait", json!({"mode": "any"}))]),
            [stuck, _, ended] => Reply::Calls(vec![
                ("delegate_cancel", json!({"id": stuck["SubSessionID"]})),
                ("delegate_continue", json!({"id": ended[0]["SubSessionID"], "task": "finish", "max_tokens": 30000})),
                ("delegate_wait", json!({"mode": "all", "timeout_seconds": 60})),
            ]),
            _ => Reply::Text("all done"),
        },
        "hang" => Reply::Hang,
        _ if request.results().is_empty() => Reply::Calls(vec![("list_dir", json!({"path": "team"}))]),
        _ => Reply::Text("two files"),
    });
    let report = world.run("--postures team --posture lead --json", 0).json();
    assert_eq!(statuses(&report), ["success", "cancelled", "partial", "success"]);
    assert_eq!(report["usage"]["delegations"], 3);

    let [stuck, looker, first, cancelled, continued, rest] = &read(&last_of_the_lead(&world))[..] else { panic!() };
    assert_eq!(*stuck, json!({"SubSessionID": report["sessions"][1]["id"]}));
    assert_eq!((&first[0]["SubSessionID"], &first[0]["Status"]), (&looker["SubSessionID"], &json!("partial")));
    assert_eq!((&cancelled["SubSessionID"], &cancelled["Status"]), (&stuck["SubSessionID"], &json!("cancelled")));
    assert_eq!((&continued["Result"], rest), (&json!("two files"), &json!([])));
    let taken_up = world.requests().into_iter().rfind(|request| request.task() == "look").unwrap();
    assert!(taken_up.results()[0].contains("worker.yaml"));
    assert_eq!(taken_up.0["messages"].as_array().unwrap().last().unwrap()["content"], "finish");
}

#[test]
fn a_hundred_children_give_a_hundred_results_with_one_request_at_a_time() {
    let world = team(|request| match (request.task(), request.results().len()) {
        ("go", 0) => Reply::Calls((0..100).map(|index| start(&index.to_string())).collect()),
        ("go", 100 | 101) => Reply::Calls(vec![("delegate_wait", json!({"mode": "all"}))]),
        _ => Reply::Text("done"),
    });
    world.run("--postures team --posture lead --max-concurrency 1", 0);
    let results = read(&last_of_the_lead(&world));
    let ids = |outputs: &[Value]| outputs.iter().map(|output| output["SubSessionID"].clone()).collect::<Vec<_>>();
    assert_eq!(ids(results[100].as_array().unwrap()), ids(&results[..100]));
    assert_eq!((&results[101], world.requests().len()), (&json!([]), 104));
}

#[test]
fn a_lead_that_answers_early_is_told_once_and_its_child_is_cancelled() {
    let world = team(|request| match request.task() {
        "go" if request.results().is_empty() => Reply::Calls(vec![start("hang")]),
        "go" => Reply::Text("done"),
        _ => Reply::Hang,
    });
    let report = world.run("--postures team --posture lead --json", 0).json();
    assert_eq!((statuses(&report), &report["output"]["Result"]), (vec!["success", "cancelled"], &json!("done")));
    assert_eq!(last_of_the_lead(&world).0.to_string().matches("still running").count(), 1);
}

#[test]
fn a_killed_run_is_resumed_with_the_child_that_ended_and_the_one_that_ran() {
    static RESUMED: AtomicBool = AtomicBool::new(false);
    let world = team(|request| match (request.task(), request.results().len()) {
        ("go", 0) => Reply::Calls(vec![start("quick"), start("slow")]),
        ("go", 2) => Reply::Calls(vec![("delegate_wait", json!({"mode": "any"}))]),
        ("go", 3) | ("slow", _) if !RESUMED.load(SeqCst) => Reply::Hang,
        ("go", 3) => Reply::Calls(vec![("delegate_wait", json!({"mode": "all"}))]),
        _ => Reply::Text("done"),
    });
    let mut first = world.command("--postures team --posture lead --journal runs.db").spawn().unwrap();
    world.await_request(|request| request.results().len() == 3);
    first.kill().unwrap();
    first.wait().unwrap();

    RESUMED.store(true, SeqCst);
    let report =
        ended(world.subcommand("resume").args(["--last", "--journal", "runs.db", "--json"]).output(), 0).json();
    assert_eq!(statuses(&report), ["success"; 3]);
    let [quick, slow, before, after] = &read(&last_of_the_lead(&world))[..] else { panic!() };
    for (started, list) in [(quick, before), (slow, after)] {
        assert_eq!((&list[0]["SubSessionID"], &list[1]), (&started["SubSessionID"], &Value::Null));
    }
    assert_eq!(world.requests().iter().filter(|request| request.task() == "quick").count(), 1);
}
