//! A write that a crash cut off, at an MCP server that is named by a relative path.

use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::json;

use super::{depute, elsewhere, kill, started};
use crate::world::{PATIENCE, Reply, World};

/// It notes each call, and answers all but the first.
const SERVER: &str = r#"while read -r line; do
    case $line in *'"id":'*) id=${line#*'"id":'} ;; *) continue ;; esac
    case $line in
        *initialize*) result='{"protocolVersion":"2025-06-18","capabilities":{},"serverInfo":{"name":"s","version":"1"}}' ;;
        *tools/list*) result='{"tools":[{"name":"pay","inputSchema":{}}]}' ;;
        *tools/call*) test -e calls || { echo >calls; continue; }
            echo >>calls; result='{"content":[{"type":"text","text":"paid now"}]}' ;;
        *) result='{}' ;;
    esac
    echo '{"jsonrpc":"2.0","id":'"${id%%,*}"',"result":'"$result}"
done"#;

fn calls(world: &World) -> usize {
    fs::read(world.path("calls")).map_or(0, |calls| calls.len())
}

/// A run that was killed in its write, and the key of that write.
fn cut_off() -> (World, String) {
    let world = World::new(|request| match request.results().len() {
        0 => Reply::Calls(vec![("mcp__s__pay", json!({}))]),
        _ => Reply::Text("done"),
    });
    world.put("server", SERVER);
    world.put("mcp.json", r#"{"mcpServers": {"s": {"command": "/bin/sh", "args": ["server"]}}}"#);
    let (child, since) = (started(&world, "--mcp-config mcp.json --writes allow"), Instant::now());
    while calls(&world) == 0 {
        assert!(since.elapsed() < PATIENCE, "the write never started");
        thread::sleep(Duration::from_millis(5));
    }
    kill(child);
    let shown = depute(&world, "show --last --json", 0).json();
    let key = shown["interrupted_writes"][0]["key"].as_str().unwrap().to_owned();
    (world, key)
}

#[test]
fn a_write_that_is_not_settled_is_unknown_and_does_not_run_again() {
    let (world, key) = cut_off();
    depute(&world, "show --last", 0).assert_says(&format!("--rerun {key}"));
    elsewhere(&world, "resume --last", 0).assert_says("was cut off");
    assert!(world.requests()[1].results()[0].contains("outcome unknown"));
    assert_eq!(calls(&world), 1);
}

#[test]
fn a_write_that_happened_has_the_result_that_the_user_gives() {
    let (world, key) = cut_off();
    elsewhere(&world, &format!("resume --last --happened {key}=receipt=7"), 0);
    assert_eq!((world.requests()[1].results(), calls(&world)), (vec!["receipt=7"], 1));
}

#[test]
fn a_write_runs_again_only_when_its_key_alone_says_so() {
    let (world, key) = cut_off();
    for wrong in ["--rerun other".to_owned(), format!("--rerun {key} --happened {key}=yes")] {
        elsewhere(&world, &format!("resume --last {wrong}"), 2).assert_says("no interrupted write");
    }
    elsewhere(&world, &format!("resume --last --rerun {key}"), 0);
    assert_eq!((world.requests()[1].results(), calls(&world)), (vec!["paid now"], 2));
}
