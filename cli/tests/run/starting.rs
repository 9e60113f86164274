//! `depute init` and `depute completions`.

use std::fs;
use std::process::Command;

use crate::world::{Reply, World, delegate, ended};

#[test]
fn the_starter_configuration_passes_check_with_no_warning_and_runs_a_delegation() {
    let world = World::new(|request| match (request.task(), request.results().is_empty()) {
        ("go", true) => Reply::Calls(vec![delegate("reader", "read")]),
        _ => Reply::Text("done"),
    });
    ended(world.subcommand("init").output(), 0).assert_says("wrote ./postures/lead.yaml");
    let checked = ended(world.subcommand("check").arg("--json").output(), 0).json();
    assert_eq!(checked["warnings"], serde_json::json!([]));
    let sessions = &world.run("--json", 0).json()["sessions"];
    assert_eq!((&sessions[0]["posture"], &sessions[1]["posture"]), (&"lead".into(), &"reader".into()));
}

#[test]
fn init_writes_nothing_if_any_of_its_files_exists() {
    let world = World::new(|_| Reply::Refuse);
    world.put("there/postures/writer.yaml", "mine");
    ended(world.subcommand("init").arg("there").output(), 2).assert_says("writer.yaml: it exists");
    assert_eq!(fs::read_to_string(world.path("there/postures/writer.yaml")).unwrap(), "mine");
    assert!(!world.path("there/depute.yaml").exists());
}

#[test]
fn each_shell_gets_a_script_and_bash_completes_a_flag_with_it() {
    let world = World::new(|_| Reply::Refuse);
    let script = |shell| ended(world.subcommand("completions").arg(shell).output(), 0).stdout;
    assert!(["zsh", "fish", "elvish", "PowerShell"].into_iter().all(|shell| script(shell).contains("max-tokens")));
    world.put("complete.bash", &script("bash"));
    let typing = "source complete.bash; COMP_WORDS=(depute run --max-t) COMP_CWORD=2; _depute depute --max-t run; echo $COMPREPLY";
    let completed = Command::new("bash").current_dir(world.path("")).args(["-c", typing]).output();
    assert_eq!(ended(completed, 0).stdout, "--max-tokens\n");
}
