//! What a server's process inherits, and that it ends when we do.

use std::process::{Command, Stdio};
use std::{env, fs};

use serde_json::{Value, json};

use crate::world::*;

/// As `npx` does, it runs the server as a grandchild. Both ignore SIGTERM and the end of their input.
fn stubborn(world: &World) -> Value {
    let program = env::current_exe().unwrap();
    let mut args = vec!["-c", r#"trap '' TERM; "$0" "$@"; true"#, program.to_str().unwrap()];
    args.extend(rerun("stand_in::serve"));
    world.entry(json!({"command": "sh", "args": args, "env": {"STAND_IN_STAYS": true}}))
}

/// A zombie does not count: in a container, nobody may be there to collect it.
fn is_running(world: &World) -> bool {
    let pid = fs::read_to_string(world.log().with_extension("pid")).unwrap();
    let state = if cfg!(target_os = "linux") {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
        stat.rsplit(") ").next().unwrap().to_owned()
    } else {
        String::from_utf8(Command::new("ps").args(["-o", "state=", "-p", &pid]).output().unwrap().stdout).unwrap()
    };
    !state.is_empty() && !state.starts_with(['Z', 'X'])
}

#[tokio::test]
async fn a_server_gets_only_the_basics_and_what_its_entry_passes() {
    assert!(env::var("CARGO_MANIFEST_DIR").is_ok(), "cargo sets this, and it stands for a key here");
    let world = World::new();
    let servers = world.connect(json!({"env": {"OPENAI_API_KEY": "${SECRET}"}})).await;
    let seen = run(&servers, [call("environment")]).await.output.result;
    assert!(seen.contains(&format!("OPENAI_API_KEY={SECRET}\n")) && seen.contains("PATH="));
    assert!(!seen.contains("CARGO_MANIFEST_DIR"));
}

#[tokio::test]
async fn closing_ends_a_stubborn_grandchild_and_refuses_later_calls() {
    let world = World::new();
    let servers = connect(json!({"s": stubborn(&world)})).await.unwrap();
    assert!(is_running(&world));
    servers.close().await;
    until(|| !is_running(&world)).await;
    assert_has(&run(&servers, [call("echo")]).await.output.result, "it was shut down");
}

#[tokio::test]
async fn dropping_the_last_tool_ends_the_server() {
    let world = World::new();
    let tools = connect(json!({"s": stubborn(&world)})).await.unwrap().tools();
    assert!(is_running(&world));
    drop(tools);
    until(|| !is_running(&world)).await;
}

#[tokio::test]
async fn a_stubborn_grandchild_does_not_outlive_a_host_that_is_killed() {
    let world = World::new();
    let mut host = Command::new(env::current_exe().unwrap());
    host.args(rerun("processes::host")).env("HOST_ENTRY", stubborn(&world).to_string()).stdout(Stdio::null());
    let mut host = host.spawn().unwrap();
    until(|| world.called() == ["hang"]).await;
    assert!(is_running(&world));
    host.kill().unwrap();
    host.wait().unwrap();
    until(|| !is_running(&world)).await;
}

#[tokio::test]
#[ignore = "not a test: the host that another test kills"]
async fn host() {
    let Ok(entry) = env::var("HOST_ENTRY") else { return };
    run(&connect(json!({"s": entry.parse::<Value>().unwrap()})).await.unwrap(), [call("hang")]).await;
}
