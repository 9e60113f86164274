//! Flags, the configuration file and posture folders, good and bad.

use serde_json::json;

use crate::world::{Reply, World, delegate, ended, root_asks_the_worker};

#[test]
fn bad_usage_exits_2_with_the_way_out_before_any_request() {
    let world = World::new(|_| Reply::Text("done"));
    world.put("bad/a.yaml", "name: a\nalowed_tools: []");
    world.put("bad/b.yaml", "cache: never");
    world.put("clash/read_file.yaml", "{}");
    world.put("key.yaml", "cache: true\nmax_dept: 2");
    world.put("time.yaml", "\ntimeout: soon");
    world.put("writes.yaml", "\nwrites: yes");
    for (flags, words) in [
        ("--max-tokens 0", "from 1 up"),
        ("--max-concurrency 0", "from 1 up"),
        ("--timeout 0s", "such as 30s"),
        ("--timeout soon", "such as 30s"),
        ("--posture nobody", "reader"),
        ("--postures absent", "absent: cannot read"),
        ("--postures bad", "a.yaml:2: unknown key `alowed_tools`"),
        ("--postures bad", "b.yaml:1: expected true or false"),
        ("--workspace absent", "--workspace"),
        ("--events absent/events.jsonl", "--events"),
        ("--config absent.yaml", "absent.yaml: cannot read"),
        ("--config key.yaml", "key.yaml:2: unknown key `max_dept`"),
        ("--config time.yaml", "time.yaml:2: expected a time"),
        ("--config writes.yaml", "`deny`, `ask`, `allow`"),
        ("--postures clash", "read_file.yaml: the name `read_file` is taken"),
    ] {
        world.run(flags, 2).assert_says(words);
    }
    ended(world.bare().args([" ", "--model", "openai:scripted"]).output(), 2).assert_says("the task is empty");
    if cfg!(not(feature = "local")) {
        ended(world.bare().arg("go").output(), 2).assert_says("pass --model");
    }
    let way_out = if cfg!(feature = "local") { "neither a folder nor" } else { "--features local" };
    ended(world.unpointed().args(["go", "--model", "local:./nowhere"]).output(), 2).assert_says(way_out);
    assert!(world.requests().is_empty());
}

#[test]
fn flags_override_the_file_where_zero_is_unset() {
    let world = World::new(|_| Reply::Text("done"));
    world.put("depute.yaml", "\u{feff}model: openai:filed\r\nmax_tokens: 0\r\ntimeout: 0\r\nmax_concurrency: null\r\n");
    ended(world.bare().arg("go").output(), 0);
    world.put("depute.yaml", "model: openai:filed\nmax_tokens: 5\ncache: false\ncache_size: 0\ndebounce_ms: 250");
    world.run("", 3);
    world.run("--max-tokens 100000", 0);
    world.put("depute.yaml", "# nothing yet\n");
    world.run("", 0);
    let models: Vec<_> = world.requests().iter().map(|request| request.0["model"].clone()).collect();
    assert_eq!(models, ["filed", "scripted", "scripted"]);
}

#[test]
fn paths_in_the_file_start_from_the_file_or_from_home() {
    let world = World::new(root_asks_the_worker);
    world.put("conf/my.yaml", "posture: boss\nscan_dirs: [near, ~/far]");
    world.put("conf/near/boss.yaml", "{}");
    world.put("home/far/worker.yaml", "{}");
    let sessions = &world.run("--config conf/my.yaml --json", 0).json()["sessions"];
    assert_eq!([&sessions[0]["posture"], &sessions[1]["posture"]], ["boss", "worker"]);
}

#[test]
fn a_limit_of_zero_on_depth_or_delegations_keeps_the_root_alone() {
    let world = World::new(root_asks_the_worker);
    world.put("team/worker.yaml", "{}");
    for (flag, delegations) in [("", 1), ("--max-depth 0", 0), ("--max-delegations 0", 0)] {
        let report = world.run(&format!("--postures team --json {flag}"), 0).json();
        assert_eq!(report["usage"]["delegations"], delegations, "{flag}");
    }
}

#[test]
fn no_child_can_start_the_built_in_coordinator() {
    let world = World::new(|request| match request.task() {
        "go" if request.results().is_empty() => Reply::Calls(vec![delegate("worker", "work")]),
        "work" if request.results().is_empty() => Reply::Calls(vec![delegate("coordinator", "again")]),
        _ => Reply::Text("done"),
    });
    world.put("team/worker.md", "---\ntools: Read, Agent\n---\n");
    assert_eq!(world.run("--postures team --json", 0).json()["sessions"].as_array().unwrap().len(), 2);
    let found = crate::check::check(&world, "team --json", 0).json();
    assert_eq!(found["postures"][0]["delegates"], serde_json::json!(["worker"]));
}

#[test]
fn a_posture_named_coordinator_does_not_clash_with_the_built_in_one() {
    let world = World::new(|request| match request.task() {
        "go" if request.results().is_empty() => Reply::Calls(vec![delegate("coordinator", "work")]),
        _ => Reply::Text("done"),
    });
    world.put("team/coordinator.yaml", "{}");
    let sessions = &world.run("--postures team --json", 0).json()["sessions"];
    assert_eq!([&sessions[0]["posture"], &sessions[1]["posture"]], ["built-in-coordinator", "coordinator"]);
}

#[test]
fn a_posture_gets_the_model_that_it_names_at_the_same_base_url() {
    let world = World::new(root_asks_the_worker);
    world.put("team/worker.yaml", "model: {provider: openai, model: small}");
    world.run("--postures team", 0);
    let models: Vec<_> = world.requests().iter().map(|request| request.0["model"].clone()).collect();
    assert_eq!(models, ["scripted", "small", "scripted"]);
}

#[test]
fn unknown_tools_delegates_and_providers_are_warnings() {
    let world = World::new(root_asks_the_worker);
    world.put("team/worker.yaml", "model: {provider: nowhere, model: small}");
    world.put("team/odd.yaml", "allowed_tools: [teleport, delegate]\ndelegates: [ghost, worker]");
    let ended = world.run("--postures team", 0);
    ended.assert_says("odd.yaml: there is no tool `teleport`");
    ended.assert_says("odd.yaml: there is no posture `ghost`");
    ended.assert_says("worker.yaml: openai:scripted serves in place of nowhere:small");
    assert_eq!((ended.stderr.matches("warning").count(), world.requests().len()), (3, 3));
}

#[test]
fn a_file_is_written_only_with_writes_allow() {
    let world = World::new(|request| match request.results().as_slice() {
        [] => Reply::Calls(vec![("write_file", json!({"path": "out.txt", "content": "x"}))]),
        _ => Reply::Text("done"),
    });
    for flags in ["", "--writes ask", "--writes deny"] {
        world.run(flags, 0).assert_says("--writes allow");
        assert!(world.requests().last().unwrap().results()[0].contains("--writes allow"));
        assert!(!world.path("out.txt").exists());
    }
    world.run("--writes allow", 0).assert_says("out.txt");
    assert!(world.path("out.txt").exists());
}

#[test]
fn a_file_that_was_only_found_cannot_allow_writes() {
    let world = World::new(root_asks_the_worker);
    world.put("depute.yaml", "writes: allow\n");
    world.run("", 2).assert_says("--config depute.yaml");
    assert!(world.requests().is_empty());
    world.run("--config depute.yaml", 0);
}

#[test]
fn a_file_that_was_only_found_cannot_show_a_model_files_outside_its_folder() {
    let (world, outside) = (World::new(root_asks_the_worker), tempfile::tempdir().unwrap());
    std::os::unix::fs::symlink(outside.path(), world.path("link")).unwrap();
    for workspace in [outside.path().to_str().unwrap(), "link"] {
        world.put("depute.yaml", &format!("workspace: {workspace}\n"));
        world.run("", 2).assert_says("--config depute.yaml");
    }
    world.put("link/private.json", "{}");
    world.put("depute.yaml", "schemas: {private: link/private.json}\n");
    world.run("", 2).assert_says("--config depute.yaml");
    assert!(world.requests().is_empty());
    world.run("--config depute.yaml", 0);
    world.put("notes/a", "");
    world.put("depute.yaml", "workspace: notes\n");
    world.run("", 0);
}

#[test]
fn a_folder_of_agent_files_runs_as_it_is_with_each_warning_once() {
    let world = World::new(root_asks_the_worker);
    world.put("agents/deep/worker.md", "---\ndescription: Use: often\ntools: Glob, Bash, Fetch, mcp__web\n---\nWork.");
    world.put("agents/other.md", "---\nname: other\ntools: Bash\n---\n");
    world.put("depute.yaml", "tool_aliases: {Fetch: read_file, WebSearch: []}\n");
    let ended = world.run("--postures agents", 0);
    ended.assert_says("(Bash), so the agent runs without it; pass --commands sandbox");
    ended.assert_says("there is no tool `mcp__web`, so the agent runs without it");
    assert_eq!(ended.stderr.matches("warning").count(), 2, "{}", ended.stderr);
    let requests = world.requests();
    let offered: Vec<_> = requests[1].0["tools"].as_array().unwrap().iter().map(|it| &it["function"]["name"]).collect();
    assert_eq!(offered, ["find_files", "read_file"]);
    assert!(requests[1].said_by("system")[0].contains("not available to you here: Bash, mcp__web."));
    assert!(requests[0].0["tools"].to_string().contains("worker: (lacks Bash, mcp__web) Use: often"));
}
