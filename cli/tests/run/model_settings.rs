//! Model settings and headers, from flags, postures and the configuration, and the warnings about them.

use std::fs;

use serde_json::json;

use crate::world::{Reply, World, delegate, ended};

#[test]
fn flags_set_what_a_posture_or_an_agent_file_leaves_unset() {
    let world = World::new(|request| match (request.task(), request.turn()) {
        ("go", 0) => Reply::Calls(vec![delegate("own", "own"), delegate("agent", "agent")]),
        _ => Reply::Text("done"),
    });
    let own = "model: {max_tokens: 900, reasoning_effort: Low, top_p: 0.5, stop: END, extra_body: {seed: 7}}";
    world.put("team/own.yaml", own);
    world.put("team/agent.md", "---\r\ndescription: Thinks\r\nEffort: MAX\r\n---\r\nThink.\r\n");
    let ended = world.run("--postures team --max-output-tokens 20000 --reasoning-effort high", 0);
    ended.assert_says(" s; 160 input (0 cached), 40 output (0 reasoning)\n");
    assert!(!ended.stderr.contains("warning"), "{}", ended.stderr);
    let sent = |task| {
        let body = world.requests().into_iter().find(|request| request.task() == task).unwrap().0;
        json!(["max_tokens", "reasoning_effort", "top_p", "stop", "seed"].map(|field| &body[field]))
    };
    assert_eq!(sent("go"), json!([20_000, "high", null, null, null]));
    assert_eq!(sent("own"), json!([900, "low", 0.5, ["END"], 7]));
    assert_eq!(sent("agent"), json!([20_000, "max", null, null, null]));
}

#[test]
fn a_bad_setting_stops_a_run_before_any_request_and_fails_a_check() {
    let world = World::new(|_| Reply::Text("done"));
    for (model, cause) in [
        ("{reasoning_effort: lots}", "worker.yaml:1: `reasoning_effort`: expected one of"),
        ("{top_p: 2}", "`top_p` must be"),
        ("{stop: [7]}", "`stop` must be"),
        ("{extra_body: seed}", "`extra_body` must be"),
        ("{extra_body: {n: 3}}", "may not set `n`"),
    ] {
        world.put("team/worker.yaml", &format!("model: {model}"));
        world.run("--postures team", 2).assert_says(cause);
        assert!(ended(world.subcommand("check").arg("team").output(), 2).stdout.contains(cause));
    }
    world.put("team/worker.yaml", "model: {extra_body: {web_search_options: {}}}");
    world.run("--postures team --max-tokens 90000", 2).assert_says("no limit can bound");
    assert!(world.requests().is_empty());
    world.run("--postures team -q", 0).assert_says("warning: `web_search_options`");
}

#[test]
fn a_model_that_bills_past_its_limit_gets_one_warning_under_a_limit_and_is_refused_if_strict() {
    let world = World::new(|_| Reply::Text("done"));
    let run = |flags: &[&str], status| {
        ended(world.bare().args(["go", "-q", "--model", "openai:grok-4.3"]).args(flags).output(), status)
    };
    assert_eq!(run(&[], 0).stderr, "");
    assert_eq!(run(&["--max-tokens", "90000"], 0).stderr.matches("outside the output limit").count(), 1);
    world.put("depute.yaml", "strict: true");
    run(&[], 2).assert_says("`strict` forbids that");
}

#[test]
fn a_server_that_counts_far_less_than_it_was_sent_gets_a_warning() {
    let world = World::new(|_| Reply::Text("done"));
    world.put("team/long.yaml", &format!("system_prompt: {}", "Some ordinary words. ".repeat(2000)));
    world.run("--postures team --posture long -q", 0).assert_says("it may have cut the prompt");
}

#[test]
fn headers_need_trust_and_their_values_reach_no_file() {
    let world = World::new(|_| Reply::Text("done"));
    let headers = "providers: {openai: {headers: {x-team: 'Bearer ${TEAM}', x-plain: written-secret, x-number: 7}}}";
    world.put("depute.yaml", headers);
    world.run("", 2).assert_says("it sets `headers`");
    world
        .run("--config depute.yaml", 2)
        .assert_says("`providers.openai.headers` in the configuration: `x-team`: the variable `TEAM` is not set");

    let first = "--config depute.yaml --id first --events events";
    ended(world.command(first).env("TEAM", "variable-secret").output(), 0);
    let next = |flags, status| ended(world.command(flags).env("TEAM", "rotated-secret").output(), status);
    next("--continue first", 2).assert_says("give it again, with --config");
    next("--continue first --config depute.yaml", 0);
    let requests = world.requests();
    let sent = |index: usize| ["x-team", "x-plain", "x-number"].map(|name| requests[index].header(name).unwrap());
    assert_eq!(sent(0), ["Bearer variable-secret", "written-secret", "7"]);
    assert_eq!(sent(1), ["Bearer rotated-secret", "written-secret", "7"]);

    let journal = fs::read_dir(world.data.path().join("depute")).unwrap().map(|entry| entry.unwrap().path());
    for file in journal.chain([world.path("events")]).filter(|path| path.is_file()) {
        assert!(!String::from_utf8_lossy(&fs::read(&file).unwrap()).contains("-secret"), "{file:?}");
    }
}
