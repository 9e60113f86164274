//! `depute mcp` over a folder that is large, and that changes.

use std::fs;
use std::io::{BufRead, BufReader};

use serde_json::json;

use crate::serve_client::Client;
use crate::world::{Reply, World, delegate};

#[test]
fn a_client_finds_a_posture_that_the_tool_does_not_list() {
    let world = World::new(|_| Reply::Text("done"));
    for index in 0..400 {
        world.put(&format!("team/a-rather-long-name-{index}.yaml"), "description: Does chores.");
    }
    world.put("team/zoologist.md", "---\nname: zoologist\ndescription: Knows okapis.\n---\nAnswer.");
    let mut client = Client::start(&world, "--postures team");
    let tool = client.tools()[0].to_string();
    assert!(tool.len() < 8192 && !tool.contains("zoologist"), "{tool}");
    let id = client.begin(("find_postures", json!({"query": "okapi"})));
    assert_eq!(client.result(id)["content"][0]["text"], "1 of 401 postures match.\n- zoologist: Knows okapis.");
    assert_eq!(client.call(delegate("zoologist", "work"))["Status"], "success");
    client.end(0);
}

#[test]
fn a_server_follows_its_folders_and_outlives_a_broken_edit() {
    let world = World::new(|_| Reply::Text("done"));
    world.put("depute.yaml", "scan_dirs: [team]\ndebounce_ms: 50\nroles: {fast: 'openai:small'}");
    world.put("team/worker.yaml", "system_prompt: first");
    let mut client = Client::start(&world, "");
    let mut stderr = BufReader::new(client.server.stderr.take().unwrap()).lines().map(Result::unwrap);
    let mut hear = |words: &str| assert!(stderr.any(|line| line.contains(words)), "no {words:?}");
    assert_eq!(client.call(delegate("worker", "work"))["Status"], "success");

    world.put("team/worker.yaml", "");
    hear("worker.yaml: it is empty");
    assert_eq!(client.call(delegate("worker", "work"))["Status"], "cache_hit");

    world.put("team/.swap", "system_prompt: second\nmodel: {model_role: fast}");
    fs::rename(world.path("team/.swap"), world.path("team/worker.yaml")).unwrap();
    hear("in place of `fast` until a restart");
    client.until(|message| message["method"] == "notifications/tools/list_changed");
    assert_eq!(client.call(delegate("worker", "work"))["Status"], "success");
    assert_eq!(world.requests().last().unwrap().0["messages"][0]["content"], "second");

    world.put("team/new/helper.yaml", "allowed_tools: [teleport]");
    hear("there is no tool `teleport`");
    assert!(client.tools().to_string().contains("helper"));
    client.end(0);
}
