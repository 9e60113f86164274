//! Prices, the limit on cost, and cost in the bill. The server bills 40 tokens in and 10 out for each request.

use crate::world::{Reply, World, delegate, ended, root_asks_the_worker};

#[test]
fn two_hundred_racing_siblings_use_most_of_the_cost_limit_and_never_pass_it() {
    let world = World::new(|request| match request.task() {
        "go" if request.results().is_empty() => {
            Reply::Calls((0..200).map(|n| delegate("worker", &n.to_string())).collect())
        }
        _ => Reply::Text("done"),
    });
    world.put("depute.yaml", "prices: {'openai:scripted': {input: 1, output: 1000}}");
    for posture in ["team/boss.yaml", "team/worker.yaml"] {
        world.put(posture, "model: {max_tokens: 10}");
    }
    let flags = "--postures team --posture boss --max-cost 1 --max-delegations 200 --max-concurrency 200 --json";
    let report = world.run(flags, 0).json();
    let billed = world.requests().len() as u64 * (40 + 10 * 1000);
    assert!((850_000..=1_000_000).contains(&billed), "the server billed {billed} micro-dollars");
    assert_eq!(report["usage"]["cost_micros"], billed);
    let sessions = report["sessions"].as_array().unwrap();
    assert_eq!(sessions.iter().map(|session| session["cost_micros"].as_u64().unwrap()).sum::<u64>(), billed);
}

#[test]
fn an_unpriced_model_under_a_limit_sends_nothing_and_the_advice_works() {
    let world = World::new(root_asks_the_worker);
    world.put("team/worker.yaml", "{}");
    world.put("capped/worker.yaml", "default_budget: {max_cost: 1}");
    world.put("limit.yaml", "max_cost: 0.5");
    let refusals = ["--postures team --max-cost 1", "--postures capped", "--config limit.yaml"].map(|flags| {
        let ended = world.run(flags, 2);
        ended.assert_says("`openai:scripted` has no known price");
        ended.stderr
    });
    assert!(world.requests().is_empty());
    let advice = refusals[0].split_once("\n\n").unwrap().1;
    // Pasted as it is, it must not pass for the model's price.
    world.put("depute.yaml", advice);
    world.run("--postures team --max-cost 1", 2);
    world.put("depute.yaml", &advice.replacen("DOLLARS", "0.25", 1).replacen("DOLLARS", "2.00", 1));
    world.run("--postures team --max-cost 1", 0).assert_says("total: 150 tokens, $0.000090,");
}

#[test]
fn a_well_known_model_behind_a_proxy_has_its_listed_price_unless_the_file_gives_one() {
    let world = World::new(|_| Reply::Text("done"));
    let run = || ended(world.bare().args(["go", "--model", "openai:gpt-4o", "--max-cost", "$1"]).output(), 0);
    run().assert_says("50 tokens  $0.000200\n");
    world.put("depute.yaml", "prices:\n  openai:GPT-4o: {input: 0, output: 0}");
    run().assert_says("50 tokens  $0.000000\n");
}

#[test]
fn tokens_with_no_price_do_not_look_free_in_the_bill() {
    let world = World::new(root_asks_the_worker);
    world.put("team/worker.yaml", "model: {provider: openai, model: small}");
    assert!(!world.run("--postures team", 0).stderr.contains('$'));
    world.put("depute.yaml", "prices: {'openai:small': {input: 10, output: 100}}");
    let ended = world.run("--postures team", 0);
    ended.assert_says("100 tokens   no price\n");
    ended.assert_says("50 tokens  $0.001400\ntotal: 150 tokens, $0.001400 (without 100 tokens that had no price)");
}

#[test]
fn the_flag_overrides_the_files_limit_and_a_bad_amount_is_refused() {
    let world = World::new(|_| Reply::Text("done"));
    let prices = "prices: {'openai:scripted': {input: 1, output: 2}}";
    world.put("depute.yaml", &format!("{prices}\nmax_cost: 0.00001"));
    world.run("", 3).assert_says("cost budget");
    for amount in ["0", "-1", "1,50", "NaN", "inf", "1e-9"] {
        world.run(&format!("--max-cost {amount}"), 2).assert_says("such as");
    }
    assert!(world.requests().is_empty());
    world.run("--max-cost 0.5", 0);
    world.put("depute.yaml", "max_cost: 0");
    world.run("", 0);
}

#[test]
fn a_price_for_claude_has_the_surcharge_on_cache_writes_unless_it_sets_their_rate() {
    // A request that is never answered is charged its input at the dearest rate, and its whole output limit.
    let world = World::new(|_| Reply::Hang);
    for (more, rate) in [("", 5), (", cache_write: 4", 4)] {
        let prices = format!("prices: {{'openrouter:anthropic/m': {{input: 4, output: 9{more}}}}}");
        world.put("depute.yaml", &format!("{prices}\nproviders: {{openrouter: {{idle_timeout: 100ms}}}}\nretries: 0"));
        let report = ended(world.bare().args(["go", "--model", "openrouter:anthropic/m", "--json"]).output(), 1).json();
        let input = report["usage"]["tokens"].as_u64().unwrap() - 8192;
        assert_eq!(report["usage"]["cost_micros"], input * rate + 8192 * 9);
    }
}
