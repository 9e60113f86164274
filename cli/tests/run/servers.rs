//! `--mcp-config`, against a server that is a few lines of shell.
#![cfg(unix)]

use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::world::{PATIENCE, Reply, Request, World, ended};

/// Its one tool is a write, which reports the key that the server can see.
const SERVER: &str = r#"while read -r line; do
    case $line in *'"id":'*) id=${line#*'"id":'} ;; *) continue ;; esac
    case $line in
        *initialize*) result='{"protocolVersion":"2025-06-18","capabilities":{},"serverInfo":{"name":"s","version":"1"}}' ;;
        *tools/list*) result='{"tools":[{"name":"key","inputSchema":{}}]}' ;;
        *) result='{"content":[{"type":"text","text":"key: '$OPENAI_API_KEY'"}]}' ;;
    esac
    echo '{"jsonrpc":"2.0","id":'"${id%%,*}"',"result":'"$result}"
done
echo closed >ended"#;

fn asks_for_the_key(request: &Request) -> Reply {
    if request.results().is_empty() { Reply::Calls(vec![("mcp__s__key", json!({}))]) } else { Reply::Text("done") }
}

fn world(file: &str, env: serde_json::Value) -> World {
    let world = World::new(asks_for_the_key);
    let entry = json!({"command": "/bin/sh", "args": ["server"], "env": env});
    world.put("server", SERVER);
    world.put(file, &json!({"mcpServers": {"s": entry}}).to_string());
    world
}

#[test]
fn a_server_gets_the_providers_key_only_if_its_entry_passes_it() {
    for (env, seen) in [(json!({}), "key: "), (json!({"OPENAI_API_KEY": "${OPENAI_API_KEY}"}), "key: unreal")] {
        let world = world("mcp.json", env);
        world.run("--mcp-config mcp.json --writes allow", 0);
        assert_eq!(world.requests()[1].results(), [seen]);
        assert!(world.path("ended").exists());
    }
}

#[test]
fn a_servers_write_follows_the_write_policy() {
    let world = world("mcp.json", json!({}));
    world.run("--mcp-config mcp.json --writes deny", 0);
    assert!(world.requests()[1].results()[0].contains("denied"));
}

#[test]
fn a_file_that_was_not_named_starts_no_server() {
    let world = world("mcp.json", json!({}));
    world.put("depute.yaml", "mcp_config: mcp.json");
    world.run("", 2).assert_says("it sets `mcp_config`");
    assert!(!world.path("ended").exists());
    world.run("--config depute.yaml", 0);
    assert!(world.path("ended").exists());
}

#[test]
fn an_unset_variable_is_bad_configuration() {
    let world = world("mcp.json", json!({"TOKEN": "${UNSET}"}));
    world.run("--mcp-config mcp.json", 2).assert_says("`UNSET` is not set");
    assert!(world.requests().is_empty());
}

#[test]
fn check_shows_the_tools_that_a_pattern_grants_and_closes_the_server() {
    let world = world("mcp.json", json!({}));
    world.put("team/worker.yaml", "allowed_tools: ['mcp__s__*']");
    let found = crate::check::check(&world, "team --json --mcp-config mcp.json", 0).json();
    assert_eq!(found["postures"][0]["allowed_tools"], json!(["mcp__s__key"]));
    assert!(world.path("ended").exists());
}

#[test]
fn an_error_after_the_servers_have_started_still_closes_them() {
    for flags in ["--workspace absent", "--events absent/events.jsonl", "--posture absent"] {
        let world = world("mcp.json", json!({}));
        // It ends in its own time, which a server that is only dropped does not get.
        world.put("server", &SERVER.replace("echo closed", "sleep 0.1; echo closed"));
        world.run(&format!("--mcp-config mcp.json {flags}"), 2);
        assert!(world.path("ended").exists(), "{flags}");
    }
}

/// Its server never answers.
fn stuck() -> World {
    let world = world("mcp.json", json!({}));
    world.put("server", "echo >started; while read -r line; do :; done");
    world
}

#[test]
fn the_time_limit_covers_the_start_of_the_servers() {
    let world = stuck();
    world.run("--mcp-config mcp.json --timeout 200ms", 124).assert_says("while the MCP servers were starting");
    assert!(world.requests().is_empty());
}

#[test]
fn a_signal_while_the_servers_start_is_a_cancel() {
    let world = stuck();
    let (child, start) = (world.command("--mcp-config mcp.json").spawn().unwrap(), Instant::now());
    while !world.path("started").exists() {
        assert!(start.elapsed() < PATIENCE, "the server never started");
        std::thread::sleep(Duration::from_millis(10));
    }
    Command::new("sh").args(["-c", &format!("kill -TERM {}", child.id())]).status().unwrap();
    ended(child.wait_with_output(), 130);
}

#[test]
fn lists_add_up_and_know_the_workspace_and_large_or_odd_schemas_are_dealt_with() {
    let world = world("one.json", json!({}));
    let schema =
        json!({"required": {}, "properties": {"required": {"required": {}}}, "description": "long ".repeat(9000)});
    world.put("in/server", &SERVER.replace(r#""inputSchema":{}"#, &format!(r#""inputSchema":{schema}"#)));
    let entry = json!({"command": "/bin/sh", "args": ["${workspaceFolder}/server"]});
    world.put("two.json", &json!({"servers": {"t": entry}}).to_string());
    world.run("--mcp-config one.json --mcp-config two.json --workspace in", 0).assert_says("tokens of every request");
    let tools = world.requests()[0].0["tools"].as_array().unwrap().clone();
    let parameters =
        |name| &tools.iter().find(|tool| tool["function"]["name"] == name).unwrap()["function"]["parameters"];
    assert!(parameters("mcp__s__key").is_object() && parameters("mcp__t__key")["required"].is_null());
    assert_eq!(parameters("mcp__t__key")["properties"], json!({"required": {}}));
}
