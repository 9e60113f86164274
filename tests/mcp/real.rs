//! Servers built on the official TypeScript and Python SDKs.

use std::process::Stdio;
use std::{env, fs};

use depute::{ToolCall, WriteOutcome};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::world::*;

fn peers() -> String {
    env::var("MCP_PEERS").expect("run .ci/mcp")
}

/// The Python server on `port`, where 0 is any, and the port that it took.
async fn python(world: &World, port: &str) -> (Child, String) {
    let mut command = Command::new(peers() + "/venv/bin/python");
    command.args(["tests/mcp/server.py", port]).current_dir(env!("CARGO_MANIFEST_DIR")).arg(world.0.path());
    let mut child = command.stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let port = BufReader::new(child.stdout.as_mut().unwrap()).lines().next_line().await.unwrap().unwrap();
    (child, port)
}

#[tokio::test]
#[ignore = "needs npm's filesystem server; run .ci/mcp"]
async fn the_filesystem_server_reads_and_writes_through_npx() {
    let world = World::new();
    let args = json!(["--no", "mcp-server-filesystem", world.0.path()]);
    let servers = connect(json!({"fs": {"command": "npx", "args": args, "cwd": peers()}})).await.unwrap();
    assert_eq!(warnings(&servers), "");
    let path = world.0.path().join("note.txt");

    let report = run(&servers, [ToolCall::new("mcp__fs__write_file", json!({"path": path, "content": "é"}))]).await;
    assert_eq!((outcomes(&report), &*fs::read_to_string(&path).unwrap()), (vec![WriteOutcome::Done], "é"));
    let report = run(&servers, [ToolCall::new("mcp__fs__read_text_file", json!({"path": path}))]).await;
    assert_eq!((outcomes(&report), &*report.output.result), (vec![], "é"));
    servers.close().await;
}

#[tokio::test]
#[ignore = "needs PyPI's mcp; run .ci/mcp"]
async fn a_python_server_over_http_is_called_cancelled_lost_and_found_again() {
    let world = World::new();
    let (mut server, port) = python(&world, "0").await;
    let entry = json!({"url": format!("http://127.0.0.1:{port}/mcp"), "silenceSeconds": 5});
    let servers = connect(json!({"s": entry})).await.unwrap();
    assert_eq!(warnings(&servers), "");
    let add = || run(&servers, [ToolCall::new("mcp__s__add", json!({"a": 2, "b": 40}))]);
    let notes = || fs::read_to_string(world.log()).unwrap_or_default();
    let report = add().await;
    assert_eq!((outcomes(&report), &*report.output.result), (vec![], "42"));

    let waiter = runtime(&servers, [call("wait")]);
    let cancelled = waiter.run("user", "go").start().await.unwrap();
    until(|| notes() == "started\n").await;
    cancelled.cancel();
    until(|| notes() == "started\ncancelled\n").await;

    let lost = waiter.run("user", "go").start().await.unwrap();
    until(|| notes() == "started\ncancelled\nstarted\n").await;
    server.kill().await.unwrap();
    let _successor = python(&world, &port).await;
    assert_eq!(outcomes(&lost.await), [WriteOutcome::Unknown]);
    assert_eq!(add().await.output.result, "42");
    assert_eq!(notes(), "started\ncancelled\nstarted\n");
    servers.close().await;
}
