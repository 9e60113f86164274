//! `--commands`, `--allow`, `--deny` and `--instructions`.

use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::json;

use crate::world::{PATIENCE, Reply, Request, World, ended};

/// Runs the file `script` as a command.
fn runs_the_script(request: &Request) -> Reply {
    match request.turn() {
        0 => Reply::Calls(vec![("run_command", json!({"command": ". ./script"}))]),
        _ => Reply::Text("done"),
    }
}

fn result(world: &World) -> String {
    world.requests().pop().unwrap().results().concat()
}

#[test]
fn there_is_no_shell_unless_it_is_asked_for_and_no_sandbox_in_name_only() {
    let world = World::new(runs_the_script);
    world.put("script", "echo ran $OPENAI_API_KEY");
    world.run("--writes allow", 0);
    assert!(result(&world).contains("not allowed"));
    let refused = ended(world.command("--commands sandbox").env("PATH", world.path("none")).output(), 2);
    ["apt-get install bubblewrap", "--commands unsandboxed"].into_iter().for_each(|words| refused.assert_says(words));
    world.run("--commands unsandboxed", 0).assert_says("no sandbox");
    assert!(result(&world).contains("denied"));
    ended(world.command("--commands unsandboxed --allow").arg("Bash(. ./script)").output(), 0);
    assert_eq!(result(&world), "exit status 0\nran\n");
    world.run("--commands unsandboxed --allow run_command --deny Bash", 0);
    assert!(result(&world).contains("a rule denies"));
    world.run("--deny read_flie(.env)", 2).assert_says("names no tool");
}

#[test]
fn a_file_that_was_only_found_can_narrow_and_cannot_widen() {
    let world = World::new(|_| Reply::Text("done"));
    for wider in [
        "commands: sandbox",
        "sandbox: {network: true}",
        "sandbox: {read: /}",
        "sandbox: {env: [A]}",
        "allow: write_file",
        "instructions: /",
    ] {
        world.put("depute.yaml", wider);
        world.run("", 2).assert_says("if you trust it");
    }
    world.put("depute.yaml", "commands: off\ndeny: [read_file(.env)]\nsandbox: {protect: x}");
    world.run("", 0);
}

#[test]
fn instructions_reach_every_session_and_a_conversation_keeps_them() {
    let world = World::new(crate::world::root_asks_the_worker);
    world.put("team/worker.yaml", "system_prompt: Work.");
    world.put("AGENTS.md", "\u{feff}Use\r\ntabs.\r\n");
    world.put("more.md", "Be kind.");
    world.run("--postures team --instructions AGENTS.md --instructions more.md", 0);
    assert_eq!(world.requests()[1].said_by("system"), ["Work.\n\nUse\ntabs.\n\nBe kind."]);
    fs::remove_file(world.path("AGENTS.md")).unwrap();
    world.run("--continue --last", 0);
    assert!(world.requests().iter().all(|request| request.said_by("system")[0].ends_with("tabs.\n\nBe kind.")));
    world.run("--instructions AGENTS.md", 2).assert_says("AGENTS.md: cannot read it");
}

#[test]
#[ignore = "needs bubblewrap"]
fn sandboxed_commands_cannot_change_what_depute_loads_and_check_says_what_they_can() {
    let world = World::new(runs_the_script);
    world.put("team/reviewer.md", "---\ntools: Read, Bash(pytest:*)\n---\n");
    world.put("script", "for f in team/new.md depute.yaml j.db made; do echo x > $f; done");
    let path = std::env::var_os("PATH").unwrap();
    let flags = "--commands sandbox --writes allow --postures team --journal j.db --deny Read(.env)";
    ended(world.command(flags).env("PATH", &path).output(), 0);
    assert_eq!(["team/new.md", "depute.yaml", "made"].map(|name| world.path(name).exists()), [false, false, true]);
    let check = world
        .subcommand("check")
        .args(["team", "--commands", "sandbox", "--deny", "Read(.env)"])
        .env("PATH", path)
        .output();
    let lines = "only: run_command(pytest:*)\n    never: read_file(.env)\n    sandbox: its changes are thrown away, has no network";
    assert!(ended(check, 0).stdout.contains(lines));
}

/// The daemon has a file locked, so it lives for as long as the lock does.
#[cfg(target_os = "linux")]
fn a_kill_ends_a_daemon(mode: &str) {
    let world = World::new(runs_the_script);
    world.put("script", "setsid flock lock sh -c 'touch started; sleep 600' >/dev/null 2>&1 & sleep 600");
    let mut command = world.command(&format!("--commands {mode} --writes allow"));
    let mut process = command.env("PATH", std::env::var_os("PATH").unwrap()).spawn().unwrap();
    let until = |holds: &dyn Fn() -> bool| {
        let started = Instant::now();
        while !holds() {
            assert!(started.elapsed() < PATIENCE);
            thread::sleep(Duration::from_millis(10));
        }
    };
    until(&|| world.path("started").exists());
    let lock = fs::File::open(world.path("lock")).unwrap();
    assert!(lock.try_lock().is_err());
    process.kill().and_then(|()| process.wait()).unwrap();
    until(&|| lock.try_lock().is_ok());
}

#[cfg(target_os = "linux")]
#[test]
fn a_kill_ends_a_daemon_with_no_sandbox() {
    a_kill_ends_a_daemon("unsandboxed");
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs bubblewrap"]
fn a_kill_ends_a_sandboxed_daemon() {
    a_kill_ends_a_daemon("sandbox");
}
