//! `depute mcp`.

use std::process::Command;
use std::{env, fs};

use serde_json::{Value, json};

use crate::serve_client::{Client, command};
use crate::world::{Reply, Request, World, delegate, ended};

fn model(request: &Request) -> Reply {
    match (request.task(), request.results().is_empty()) {
        ("hang", _) => Reply::Hang,
        ("look", true) => Reply::Calls(vec![("list_dir", json!({}))]),
        ("write", true) => Reply::Calls(vec![("write_file", json!({"path": "out", "content": "x"}))]),
        ("pass on", true) => Reply::Calls(vec![delegate("worker", "work")]),
        _ => Reply::Text("done"),
    }
}

fn world_with_postures() -> World {
    let world = World::new(model);
    world.put("team/lead.yaml", "delegates: [worker]\n");
    world.put("team/worker.yaml", "model: {max_tokens: 100}\nallowed_tools: []\n");
    world
}

fn statuses(world: &World) -> Vec<Value> {
    let events = fs::read_to_string(world.path("events")).unwrap();
    let events = events.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    events.filter(|event| event["type"] == "delegate.complete").map(|mut event| event["status"].take()).collect()
}

#[test]
fn the_client_gets_the_tool_that_a_root_gets_and_an_output_after_its_progress() {
    let world = World::new(model);
    world.run("", 0);
    let offered = world.requests()[0].0["tools"].as_array().unwrap().clone();
    let offered = &offered.iter().find(|tool| tool["function"]["name"] == "delegate").unwrap()["function"];

    let mut client = Client::start(&world, "");
    let same = json!({"name": "delegate", "description": offered["description"], "inputSchema": offered["parameters"]});
    assert_eq!(client.tools(), json!([same]));
    let output = client.call(delegate("reader", "look"));
    assert_eq!(
        (output.as_object().unwrap().len(), &output["Result"], &output["Depth"]),
        (10, &json!("done"), &json!(1))
    );
    let progress = client.received.iter().filter(|message| message["method"] == "notifications/progress");
    let progress: Vec<_> =
        progress.map(|it| format!("{} {}", it["params"]["progress"], it["params"]["message"])).collect();
    assert_eq!(
        progress,
        [r#"1.0 "reader started""#, r#"2.0 "reader calls list_dir""#, r#"3.0 "reader ended: success, 100 tokens""#]
    );
    client.end(0);
}

#[test]
fn bad_calls_are_refused_with_what_would_work_and_send_nothing() {
    let world = World::new(model);
    let mut client = Client::start(&world, "--writes allow");
    for (call, advice) in [
        (delegate("nobody", "work"), "reader"),
        (("delegate", json!({"posture": "reader"})), "task"),
        (("delegate", json!({"posture": "reader", "task": "work", "max_tokens": -1})), "max_tokens"),
        (("write_file", json!({"path": "out", "content": "x"})), "you may call: delegate"),
    ] {
        let id = client.begin(call);
        let result = client.result(id);
        assert!(result["isError"] == true && result["content"].to_string().contains(advice), "{result}");
    }
    client.end(0);
    assert!(world.requests().is_empty() && !world.path("out").exists());
}

#[test]
fn the_limit_on_tokens_covers_all_calls_together() {
    let world = world_with_postures();
    let mut client = Client::start(&world, "--postures team --max-tokens 1500");
    let calls: Vec<_> = (0..40).map(|number| client.begin(delegate("worker", &format!("job {number}")))).collect();
    let outputs: Vec<_> = calls.into_iter().map(|id| client.output(id)).collect();
    let count = |status: &str| outputs.iter().filter(|output| output["Status"] == status).count();
    assert_eq!((count("success"), count("partial")), (world.requests().len(), 40 - world.requests().len()));
    assert!((10..=1500 / 50).contains(&count("success")), "{outputs:?}");
    client.end(0);
}

#[test]
fn the_limit_on_delegations_covers_all_calls_at_any_depth() {
    let world = world_with_postures();
    let mut client = Client::start(&world, "--postures team --max-delegations 3");
    assert_eq!(client.call(delegate("lead", "pass on"))["Status"], "success");
    assert_eq!(client.call(delegate("worker", "third"))["Status"], "success");
    assert!(client.call(delegate("worker", "fourth"))["Error"].to_string().contains("no delegations left"));
    client.end(0);
}

#[test]
fn a_timeout_covers_the_life_of_the_server() {
    let world = World::new(model);
    let mut client = Client::start(&world, "--timeout 3s");
    assert_eq!(client.call(delegate("reader", "hang"))["Status"], "timeout");
    let id = client.begin(delegate("reader", "work"));
    assert!(client.result(id).to_string().contains("--timeout has passed"));
    client.end(0);
}

#[test]
fn the_client_has_only_the_routes_of_the_root_posture() {
    let world = world_with_postures();
    let mut client = Client::start(&world, "--postures team --posture lead");
    assert_eq!(client.tools()[0]["inputSchema"]["properties"]["posture"]["enum"], json!(["worker"]));
    assert!(client.call(delegate("lead", "work"))["Error"].to_string().contains("may not delegate"));
    client.end(0);
}

#[test]
fn a_cancel_stops_its_call_alone_and_frees_its_place() {
    let world = World::new(model);
    let mut client = Client::start(&world, "--max-concurrency 2 --events events");
    let [first, second] = ["reader", "searcher"].map(|posture| client.begin(delegate(posture, "hang")));
    world.await_request(|_| world.requests().len() == 2);
    let third = client.begin(delegate("reader", "work"));
    client.send(json!({"method": "notifications/cancelled", "params": {"requestId": first}}));
    assert_eq!(client.output(third)["Status"], "success");
    assert!(client.received.iter().all(|message| message["id"] != first && message["id"] != second));
    client.end(0);
    assert_eq!(statuses(&world).iter().filter(|status| *status == "cancelled").count(), 2);
}

#[test]
fn the_end_of_stdin_cancels_the_calls_in_flight_and_answers_them() {
    let world = World::new(model);
    let mut client = Client::start(&world, "--events events");
    let id = client.begin(delegate("reader", "hang"));
    world.await_request(|_| true);
    client.server.stdin.take();
    assert_eq!(client.output(id)["Status"], "cancelled");
    assert_eq!((client.end(0).stderr.as_str(), statuses(&world)), ("", vec![json!("cancelled")]));
}

#[cfg(unix)]
#[test]
fn a_signal_cancels_the_calls_in_flight_and_ends_the_server_with_stdin_open() {
    use rustix::process::{Pid, Signal, kill_process};
    let world = World::new(model);
    let mut client = Client::start(&world, "");
    let id = client.begin(delegate("reader", "hang"));
    world.await_request(|_| true);
    let _still_open = client.server.stdin.take();
    kill_process(Pid::from_child(&client.server), Signal::TERM).unwrap();
    assert_eq!(client.output(id)["Status"], "cancelled");
    client.end(130);
}

#[test]
fn with_no_client_it_ends_quietly_and_bad_settings_end_it_before_it_serves() {
    let world = World::new(model);
    for (flags, status, words) in [("", 0, ""), ("--posture nobody", 2, "no posture"), ("--max-cost 1", 2, "price")] {
        let ended = ended(command(&world, flags).output(), status);
        ended.assert_says(words);
        assert_eq!(ended.stdout, "");
    }
}

#[test]
fn a_write_needs_writes_allow() {
    let world = World::new(model);
    for (flags, is_written) in [("", false), ("--writes allow", true)] {
        let mut client = Client::start(&world, flags);
        client.call(delegate("writer", "write"));
        assert_eq!(client.end(0).stderr.contains("denied write_file"), !is_written);
        assert_eq!(world.path("out").exists(), is_written);
    }
}

#[test]
fn a_result_is_used_again_only_if_it_read_nothing() {
    let world = World::new(model);
    let mut client = Client::start(&world, "");
    let statuses = ["work", "work", "look", "look"].map(|task| client.call(delegate("reader", task))["Status"].take());
    assert_eq!(statuses, ["success", "cache_hit", "success", "success"]);
    client.end(0);
}

#[test]
#[ignore = "needs the PyPI package `mcp`; .ci/mcp runs it"]
fn the_python_client_lists_calls_follows_and_cancels() {
    let world = World::new(model);
    let python = env::var("MCP_PEERS").expect("MCP_PEERS is where .ci/mcp installs the peers") + "/venv/bin/python";
    let server = command(&world, "--max-concurrency 1 --max-delegations 4 --events events");
    let mut client = Command::new(python);
    client.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/run/serve_client.py"));
    client
        .arg(server.get_program())
        .args(server.get_args())
        .current_dir(world.path(""))
        .env("HOME", world.path("home"));
    ended(client.output(), 0);
    let mut statuses = statuses(&world);
    statuses.sort_by_key(Value::to_string);
    assert_eq!(statuses, ["cancelled", "success", "success", "success"]);
}
