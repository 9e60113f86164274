//! The `roles`, `providers` and `schemas` of the configuration, and where each key goes.

use serde_json::Value;

use crate::world::{Reply, World, ended, root_asks_the_worker};

/// The model and the key of each request that a server got.
fn seen(world: &World) -> Vec<String> {
    let requests = world.requests();
    requests.iter().map(|it| format!("{} {}", it.0["model"].as_str().unwrap(), it.key().unwrap_or("-"))).collect()
}

/// A main server, and another that `my.yaml` calls `lab`. The worker has the role `fast`.
fn two_servers(lab: World, keys: &str, rest: &str) -> (World, World) {
    let main = World::new(root_asks_the_worker);
    main.put("team/worker.yaml", "model: {model_role: fast}");
    let lab_entry = format!("lab: {{protocol: openai, base_url: '{}', {keys}}}", lab.url);
    main.put("my.yaml", &format!("scan_dirs: [team]\n{rest}\nproviders:\n  {lab_entry}"));
    (main, lab)
}

#[test]
fn roles_mix_two_servers_and_each_gets_its_own_key_alone() {
    for (keys, expected) in [("", "small -"), ("api_key_env: LAB_KEY", "small labs")] {
        let (main, lab) = two_servers(World::new(root_asks_the_worker), keys, "roles: {fast: 'lab:small'}");
        ended(main.command("--config my.yaml").env("LAB_KEY", "labs").output(), 0);
        assert_eq!(seen(&main), ["scripted unreal"; 2]);
        assert_eq!(seen(&lab), [expected]);
    }
}

#[test]
fn a_fallback_answers_at_its_own_price_when_the_first_model_refuses() {
    let rest = "roles:\n  fast: {model: 'lab:small', fallback: 'openai:spare'}\n\
                prices: {'lab:small': {input: 9, output: 9}, 'openai:spare': {input: 1, output: 1}}";
    let (main, lab) = two_servers(World::new(|_| Reply::Refuse), "", rest);
    let worker = &main.run("--config my.yaml --json", 0).json()["sessions"][1];
    assert_eq!((&worker["status"], &worker["cost_micros"]), (&Value::from("success"), &Value::from(50)));
    assert_eq!((seen(&lab), &*seen(&main)[1]), (vec!["small -".to_owned()], "spare unreal"));
}

#[test]
fn a_base_url_stays_with_the_provider_that_it_was_given_for() {
    let (main, lab) = two_servers(World::new(|_| Reply::Text("done")), "api_key_env: LAB_KEY", "");
    let file = std::fs::read_to_string(main.path("my.yaml")).unwrap();
    main.put("my.yaml", &format!("model: openai:filed\nbase_url: {}\n{file}", main.url));
    let flags = ["go", "--config", "my.yaml", "--model", "lab:small"];
    ended(main.unpointed().args(flags).env("LAB_KEY", "labs").output(), 0);
    assert_eq!((seen(&main), seen(&lab)), (vec![], vec!["small labs".to_owned()]));
}

#[test]
fn a_file_that_was_only_found_cannot_redirect_a_key() {
    let world = World::new(|_| Reply::Text("done"));
    for keys in [format!("base_url: '{}'", world.url), "api_key_env: HOME".to_owned()] {
        world.put("depute.yaml", &format!("providers: {{openai: {{{keys}}}}}"));
        world.run("", 2).assert_says("--config depute.yaml");
    }
    assert!(world.requests().is_empty());
}

#[test]
fn a_limit_by_the_minute_holds_the_next_request_back() {
    for limit in ["requests_per_minute: 1", "tokens_per_minute: 60"] {
        let world = World::new(root_asks_the_worker);
        world.put("depute.yaml", &format!("providers: {{openai: {{{limit}}}}}"));
        world.run("--timeout 5s", 124);
        assert_eq!(world.requests().len(), 1, "{limit}");
    }
}

#[test]
fn a_silent_server_is_given_up_at_the_idle_timeout_and_asked_again_as_often_as_is_set() {
    let world = World::new(|_| Reply::Hang);
    world.put("depute.yaml", "providers: {openai: {idle_timeout: 300ms}}\nretries: 1");
    world.run("", 1).assert_says("idle timeout (tried 2 times)");
    assert!(world.requests().len() <= 2);
}

#[test]
fn a_schema_from_a_file_or_in_place_is_enforced_with_a_repair() {
    const SCHEMA: &str = r#"{"type": "object", "required": ["score"], "properties": {"score": {"type": "integer"}}}"#;
    for schema in ["score.json", SCHEMA] {
        let world = World::new(|request| match request.0["messages"].to_string().contains("seven") {
            false => Reply::Text(r#"{"score": "seven"}"#),
            true => Reply::Text(r#"{"score":7}"#),
        });
        world.put("conf/score.json", &format!("\u{feff}{SCHEMA}\r\n"));
        world.put("conf/my.yaml", &format!("schemas:\n  score: {schema}"));
        world.put("team/judge.yaml", "output_schema: score");
        let ended = world.run("--config conf/my.yaml --postures team --posture judge", 0);
        assert_eq!((&ended.json()["score"], world.requests().len()), (&Value::from(7), 2));
    }
}

#[test]
fn an_unknown_role_or_schema_is_a_warning_and_an_unused_role_needs_no_key() {
    let world = World::new(root_asks_the_worker);
    world.put("team/worker.yaml", "model: {model_role: fast}");
    world.put("team/judge.yaml", "output_schema: score");
    let lab = format!("{{protocol: openai, base_url: '{}', api_key_env: UNSET}}", world.url);
    world.put("my.yaml", &format!("roles: {{slow: 'lab:big'}}\nproviders: {{lab: {lab}}}"));
    let ended = world.run("--postures team --config my.yaml", 0);
    ended.assert_says("worker.yaml: there is no role `fast`, so openai:scripted serves");
    ended.assert_says("judge.yaml: there is no schema `score`");
}

#[test]
fn the_file_gives_the_same_result_however_it_was_saved() {
    let world = World::new(root_asks_the_worker);
    world.put("team/worker.yaml", "model: {model_role: fast}");
    let clean = "roles:\n  fast: openai:small\nprices:\n  openai:small:\n    input: 2.5\n    output: 10\n";
    let utf16 = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        clean.to_owned(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        format!("---\n{}providers:\nschemas: null", clean.replace('\n', "  # note\n\n")),
        clean.replace("2.5", "$2.50").replace("10", "'1e1'"),
        r#"{"roles": {"fast": {"model": "openai:small"}}, "prices": {"openai:small": {"input": 2.5, "output": 10}}}"#
            .to_owned(),
    ];
    for (index, bytes) in texts.map(String::into_bytes).into_iter().chain([utf16]).enumerate() {
        std::fs::write(world.path("depute.yaml"), bytes).unwrap();
        assert_eq!(world.run("--postures team --json", 0).json()["usage"]["cost_micros"], 200, "variant {index}");
    }
}

#[test]
fn a_bad_entry_is_named_before_any_request() {
    let world = World::new(root_asks_the_worker);
    world.put("team/worker.yaml", "model: {model_role: fast}");
    for (file, words) in [
        ("roles:\n  fast: {model: 'openai:a', falback: 'openai:b'}", "my.yaml:2: unknown key `falback`"),
        ("roles:\n  fast: [a, b]", "PROVIDER:NAME"),
        ("roles:\n  fast: small", "`roles.fast` in the configuration: `small` does not name a model"),
        ("prices:\n  openai:a: {input: 1}", "output"),
        ("prices:\n  openai:a: {input: -1, output: 1}", "my.yaml:2: expected US dollars"),
        ("prices:\n  gpt-5: {input: 1, output: 1}", "PROVIDER:NAME"),
        ("max_cost: 1,50", "my.yaml:1: expected US dollars"),
        ("providers:\n  opnai: {requests_per_minute: 1}", "unknown provider `opnai`"),
        ("providers:\n  lab: {protocol: openai}", "needs a `base_url`"),
        ("providers:\n  openai: {requests_per_minute: many}", "my.yaml:2: expected a whole number"),
        ("providers:\n  openai: {api_key_env: sk-pasted}", "the name of an environment variable"),
        ("providers:\n  openai: {api_key: sk-pasted}", "api_key_env"),
        ("schemas:\n  score: absent.json", "absent.json: cannot read"),
        ("schemas:\n  score: 5", "a JSON Schema"),
        ("schemas:\n  score: {type: thing}", "`score` is not a valid JSON Schema"),
    ] {
        world.put("my.yaml", file);
        let ended = world.run("--config my.yaml --postures team", 2);
        ended.assert_says(words);
        assert!(!ended.stderr.contains("sk-pasted"));
    }
    assert!(world.requests().is_empty());
}

#[test]
#[cfg(not(feature = "local"))]
fn with_no_model_the_key_that_is_set_chooses_one_or_the_choices_are_listed() {
    let world = World::new(|_| Reply::Text("done"));
    world.put("my.yaml", &format!("providers: {{openai: {{base_url: '{}'}}}}", world.url));
    let run = |key, status| {
        ended(world.unpointed().args(["go", "--config", "my.yaml"]).env("OPENAI_API_KEY", key).output(), status)
    };
    run(" ", 2).assert_says("set OPENAI_API_KEY, to use openai:");
    let ended = run("unreal", 0);
    let [request] = &world.requests()[..] else { panic!("not one request") };
    ended.assert_says(&format!("using openai:{}, since OPENAI_API_KEY is set", request.0["model"].as_str().unwrap()));
}
