//! `depute check`, with no key and no server.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::{Value, json};

use crate::world::{Ended, Reply, World, ended};

fn world() -> World {
    let world = World::new(|_| Reply::Text("done"));
    world.put("team/lead.yaml", "allowed_tools: [read_file]\ndelegates: [helper, scribe]");
    world.put("team/more/helper.yaml", "allowed_tools: inherit\nmax_budget: {max_tokens: 700}");
    world.put("team/scribe.yaml", "allowed_tools: [write_file]");
    world
}

#[track_caller]
pub(crate) fn check(world: &World, arguments: &str, status: i32) -> Ended {
    let mut command = Command::new(env!("CARGO_BIN_EXE_depute"));
    ended(command.current_dir(world.path("")).env_clear().arg("check").args(arguments.split(' ')).output(), status)
}

fn column(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|entry| entry[key].clone()).collect()
}

#[test]
fn json_has_effective_tools_the_graph_refused_routes_and_the_ceiling() {
    let found = check(&world(), "team --json --posture lead --max-tokens 9000 --max-cost 0.5", 0).json();
    let postures = &found["postures"];
    assert_eq!(column(postures, "name"), json!(["helper", "lead", "scribe"]));
    assert_eq!(postures[0]["file"], "team/more/helper.yaml");
    assert_eq!(column(postures, "allowed_tools"), json!([["read_file"], ["read_file"], ["write_file"]]));
    assert_eq!(column(postures, "delegates"), json!([[], ["helper", "scribe"], []]));
    assert_eq!(column(&column(postures, "max_spend"), "tokens"), json!([700, 9000, 9000]));
    assert_eq!(found["root"]["max_spend"]["cost_micros"], 500_000);
    assert_eq!(found["root"]["max_spend"]["timeout_seconds"], 3600.0);
    // The root holds every tool, to pass on.
    assert_eq!([&found["refused_routes"], &found["errors"], &found["warnings"]], [&json!([]); 3]);

    let found = check(&world(), "team --json", 0).json();
    assert_eq!(found["refused_routes"], json!([{"from": ["lead"], "to": ["scribe"], "lacks": ["write_file"]}]));
}

#[test]
fn the_text_tells_the_same() {
    let shown = check(&world(), "team", 0).stdout;
    for line in [
        "  scribe (team/scribe.yaml)\n    tools: write_file\n",
        "    at most: 700 tokens\n",
        "  coordinator (root) -> helper, lead, scribe\n  lead -> helper, scribe\n",
        "  lead -> scribe: the parent lacks write_file;",
        "  2000000 tokens, 100 delegations, 50 turns a session, 1h, no limit on cost, depth 3\n",
        "3 postures, 0 errors, 0 warnings\n",
    ] {
        assert!(shown.contains(line), "no {line:?} in:\n{shown}");
    }
}

#[test]
fn every_bad_file_is_an_error_and_the_good_ones_are_still_shown() {
    let world = world();
    world.put("team/broken.yaml", "description: fine\nalowed_tools: []");
    world.put("team/read_file.yaml", "description: named as a tool is");
    world.put("team/twin.yaml", "name: lead");
    let found = check(&world, "team absent --json", 2).json();
    let files = json!(["team/broken.yaml", "team/twin.yaml", "absent", "team/read_file.yaml"]);
    assert_eq!(column(&found["errors"], "file"), files);
    assert_eq!(found["errors"][0]["line"], 2);
    assert!(found["errors"][1]["message"].as_str().unwrap().contains("team/lead.yaml"));
    assert_eq!(column(&found["postures"], "name"), json!(["helper", "lead", "scribe"]));
}

#[test]
fn a_bad_root_or_configuration_is_an_error_in_the_json() {
    let world = world();
    let found = check(&world, "team --json --posture ghost", 2).json();
    assert!(found["errors"][0]["message"].as_str().unwrap().contains("there is no posture `ghost`"));
    assert_eq!(column(&found["postures"], "name"), json!(["helper", "lead", "scribe"]));
    world.put("depute.yaml", "max_dept: 2");
    let found = check(&world, "team --json", 2).json();
    assert_eq!((&found["errors"][0]["file"], &found["errors"][0]["line"]), (&json!("depute.yaml"), &json!(1)));
}

#[test]
fn an_error_in_the_configuration_has_a_real_file_or_none() {
    let world = world();
    for (configuration, file, words) in [
        ("schemas: {score: absent.json}", "absent.json", "cannot read"),
        ("providers: {opnai: {}}", "", "`providers.opnai` in the configuration"),
        ("roles: {fast: {model: 'openai:a', fallback: small}}", "", "`roles.fast` in the configuration"),
        ("model: gpt-5", "", "`gpt-5` does not name a model"),
    ] {
        world.put("depute.yaml", configuration);
        let error = &check(&world, "team --json", 2).json()["errors"][0];
        assert!(error["file"] == file && error["message"].as_str().unwrap().contains(words), "{error}");
    }
}

#[test]
fn its_warnings_are_those_of_run() {
    let world = world();
    world.put("team/odd.yaml", "allowed_tools: [shell]\ndelegates: [ghost]\noutput_schema: score");
    world.put("team/picky.yaml", "model: {model_role: fast}");
    world.put("team/exotic.yaml", "model: {provider: nowhere, model: small}");
    let warnings = |text: &str| text.lines().filter(|it| it.starts_with("warning:")).map(str::to_owned).collect();
    let checked: BTreeSet<String> = warnings(&check(&world, "team --model openai:scripted", 0).stdout);
    assert_eq!(checked.len(), 5, "{checked:?}");
    assert_eq!(checked, warnings(&world.run("--postures team", 0).stderr));
}

#[test]
fn text_from_a_file_neither_drives_the_terminal_nor_forges_a_line() {
    let world = world();
    world.put("team/odd.yaml", r#"allowed_tools: ["\e[2Jx\nerror: forged"]"#);
    world.put("team/turned.yaml", r#"allowed_tools: ["a\u202eb"]"#);
    let shown = check(&world, "team", 0).stdout;
    assert!(shown.contains(r"a\u202eb") && !shown.contains('\u{202e}'), "{shown}");
    assert!(shown.contains(r"\u001b[2Jx\nerror: forged") && !shown.contains('\x1b'), "{shown}");
    assert!(!shown.contains("\nerror: forged"), "{shown}");
}

#[test]
fn routes_among_many_postures_are_told_in_groups() {
    let world = World::new(|_| Reply::Text("done"));
    for index in 0..200 {
        let tool = ["read_file", "write_file"][index % 2];
        world.put(&format!("team/p{index}.yaml"), &format!("allowed_tools: [{tool}, delegate]"));
    }
    let routes = &check(&world, "team --json", 0).json()["refused_routes"];
    assert_eq!(column(routes, "lacks"), json!([["read_file"], ["write_file"]]));
    assert_eq!([&routes[0]["from"], &routes[0]["to"]].map(|names| names.as_array().unwrap().len()), [100, 100]);
}

#[test]
fn a_route_that_an_ancestor_is_denied_is_not_followed() {
    let world = world();
    world.put("team/top.yaml", "delegates: [boss]");
    world.put("team/boss.md", "---\nname: boss\ntools: Read, Agent(lead)\ndisallowedTools: Agent(helper)\n---\nLead.");
    let found = check(&world, "team --json --posture top", 0).json();
    assert_eq!(column(&found["postures"], "name"), json!(["boss", "helper", "lead", "scribe", "top"]));
    assert_eq!(column(&found["postures"], "depth"), json!([1, null, 2, null, 0]));
}

#[test]
fn a_denial_that_covers_nothing_is_a_warning() {
    let world = world();
    world.put("team/wary.md", "---\ndisallowedTools: Write, Agent(scribe, scirbe), mcp__absent__*\n---\n");
    let said = |name| format!("there is no tool or posture `{name}`, so to deny it has no effect");
    let warnings = column(&check(&world, "team --json", 0).json()["warnings"], "message");
    assert_eq!(warnings, json!([said("mcp__absent__*"), said("scirbe")]));
}
