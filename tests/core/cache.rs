//! What is served again, to whom, and for how long.

use depute::testing::ScriptedModel;
use depute::*;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::cast::*;

async fn hits(run: RunBuilder) -> bool {
    run.await.unwrap().output.status == Status::CacheHit
}

/// Which of these tasks hit, when `worker` is given them one after another.
async fn pattern(runtime: RuntimeBuilder, tasks: &str) -> String {
    let (runtime, mut pattern) = (runtime.build().unwrap(), String::new());
    for task in tasks.split(',') {
        pattern.push(if hits(ask(&runtime, "worker", task)).await { 'H' } else { '-' });
    }
    pattern
}

/// `worker` reads, `mid` delegates to it, and `lead` makes a write that takes ten seconds.
fn reading() -> Runtime {
    let model = play([("worker", vec![call("read")]), ("mid", vec![to("worker", "go")]), ("lead", vec![call("pay")])]);
    trio(&model).tools([reader("read").tool(), slow("pay", 10)]).build().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_hit_has_a_fresh_id_and_its_own_events_and_spends_nothing() {
    let model = play([]);
    let runtime = trio(&model).build().unwrap();
    let first = ask(&runtime, "worker", "go").await.unwrap().output;
    let (run, events) = ask(&runtime, "worker", "go").budget(tokens(0).delegations(0)).watch().await.unwrap();
    let report = run.await;
    assert_eq!((report.output.status, &report.output.result), (Status::CacheHit, &first.result));
    assert_ne!(report.output.session, first.session);
    assert_eq!((report.usage, report.output.tokens_used.get(), model.requests().len()), (Usage::default(), 0, 1));
    let events = crate::events::lines(events).await;
    assert_eq!(events.iter().map(|event| &event["type"]).collect::<Vec<_>>(), ["delegate.start", "delegate.complete"]);
    assert!(events.iter().all(|event| event["sub_session_id"] == json!(report.output.session)));
}

#[tokio::test(start_paused = true)]
async fn a_model_and_the_host_share_the_cache() {
    let model = play([("lead", vec![to("worker", "go")])]);
    let runtime = trio(&model).build().unwrap();
    ask(&runtime, "worker", "go").await.unwrap();
    runtime.run("lead", "go").await.unwrap();
    assert_eq!(outputs(&model, "lead")[0]["Status"], "cache_hit");
}

#[tokio::test(start_paused = true)]
async fn the_least_recently_used_entry_is_evicted() {
    assert_eq!(pattern(trio(&play([])).cache_size(2), "a,b,a,c,a,b").await, "--H-H-");
}

#[tokio::test(start_paused = true)]
async fn the_default_size_is_256_and_zero_never_evicts() {
    let then_first = |count| (0..count).chain([0]).map(|task: u32| task.to_string()).collect::<Vec<_>>().join(",");
    assert!(pattern(trio(&play([])), &then_first(256)).await.ends_with('H'));
    assert!(pattern(trio(&play([])), &then_first(257)).await.ends_with('-'));
    assert!(pattern(trio(&play([])).cache_size(0), &then_first(300)).await.ends_with('H'));
}

#[tokio::test(start_paused = true)]
async fn it_can_be_turned_off_for_the_runtime_or_for_a_posture() {
    assert_eq!(pattern(trio(&play([])).cache(false), "a,a").await, "--");
    assert_eq!(pattern(team(&play([]), [Posture::new("worker").cache(false)]), "a,a").await, "--");
}

#[tokio::test(start_paused = true)]
async fn every_field_of_the_posture_is_in_the_key() {
    let runtime = trio(&play([])).tool(reader("read").tool()).build().unwrap();
    let worker = || Posture::new("worker");
    let versions = [
        worker(),
        worker().description("new"),
        worker().system("new"),
        worker().allowed_tools(["read"]),
        worker().grant_tools(["read"]),
        worker().delegates(["lead"]),
        worker().child(AgentDescriptor::new("ask", ""), Posture::new("clerk"), []),
        worker().model_role("new"),
        worker().max_output_tokens(500),
        worker().temperature(0.5),
        worker().default_budget(tokens(50_000)),
        worker().max_budget(tokens(50_000)),
        worker().max_delegation_depth(2),
    ];
    for version in versions {
        for expected in [false, true] {
            runtime.register_posture(version.clone()).unwrap();
            assert_eq!(hits(ask(&runtime, "worker", "go")).await, expected, "{version:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_postures_that_it_can_reach_are_in_the_key_and_no_others() {
    let runtime = trio(&play([])).posture(Posture::new("top").delegates(["mid"])).build().unwrap();
    ask(&runtime, "top", "go").await.unwrap();
    runtime.register_posture(Posture::new("lead").system("new")).unwrap();
    assert!(hits(ask(&runtime, "top", "go")).await);
    runtime.register_posture(Posture::new("worker").system("new")).unwrap();
    assert!(!hits(ask(&runtime, "top", "go")).await);
}

#[tokio::test(start_paused = true)]
async fn the_model_is_in_the_key() {
    let runtime = trio(&play([])).build().unwrap();
    ask(&runtime, "worker", "go").await.unwrap();
    assert!(!hits(ask(&runtime, "worker", "go").model(play([]).named("other"))).await);
}

#[tokio::test(start_paused = true)]
async fn the_context_is_in_the_key_but_the_order_of_its_fields_is_not() {
    let runtime = trio(&play([])).build().unwrap();
    let with = |context| {
        runtime.delegate(Delegation::new("worker", "go").context(serde_json::from_str::<Value>(context).unwrap()))
    };
    assert!(!hits(with(r#"{"a": 1, "b": {"c": 2, "d": 3}}"#)).await);
    assert!(hits(with(r#"{"b": {"d": 3, "c": 2}, "a": 1}"#)).await);
    assert!(!hits(with(r#"{"a": 1, "b": {"c": 2, "d": 4}}"#)).await);
    assert!(!hits(ask(&runtime, "worker", "go")).await);
}

#[tokio::test(start_paused = true)]
async fn effective_authority_is_in_the_key_and_a_hit_skips_no_check() {
    let runtime = reading();
    ask(&runtime, "worker", "go").await.unwrap();
    assert!(!hits(ask(&runtime, "worker", "go").capabilities(["worker", "read"])).await);
    let report = ask(&runtime, "worker", "go").capabilities(["read", "pay"]).await.unwrap();
    assert!(matches!(report.delegated[0], Err(Refusal::RouteNotHeld { .. })));
}

#[tokio::test(start_paused = true)]
async fn a_replaced_tool_retires_what_was_read_with_it() {
    let runtime = reading();
    ask(&runtime, "worker", "go").await.unwrap();
    runtime.register_tool(reader("read").tool()).unwrap();
    assert!(!hits(ask(&runtime, "worker", "go")).await);
}

#[tokio::test(start_paused = true)]
async fn scopes_share_nothing_with_each_other() {
    let runtime = trio(&play([])).build().unwrap();
    ask(&runtime, "worker", "go").await.unwrap();
    for (scope, expected) in [("acme", false), ("globex", false), ("acme", true)] {
        assert_eq!(hits(ask(&runtime, "worker", "go").data(scope).cache_scope(scope)).await, expected, "{scope}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_with_host_data_and_no_scope_shares_only_with_itself() {
    let model = ScriptedModel::new(|request| match (request.posture(), request.turn()) {
        ("lead", 0 | 1) => Reply::calls([to("worker", "go")]),
        _ => Reply::text("done"),
    });
    let runtime = trio(&model).build().unwrap();
    assert_eq!(runtime.run("lead", "go").data("acme").await.unwrap().usage.delegations, 1);
    assert!(!hits(ask(&runtime, "worker", "go")).await);
    assert!(!hits(ask(&runtime, "worker", "go").data("acme")).await);
}

#[tokio::test(start_paused = true)]
async fn only_a_success_is_stored() {
    assert_eq!(pattern(trio(&play([])), "fail,fail,write 99999,write 99999,hang,hang").await, "------");
}

#[tokio::test(start_paused = true)]
async fn a_subtree_that_used_more_than_reads_is_not_stored() {
    for (effect, stored) in [(Effect::Read, true), (Effect::Idempotent, false), (Effect::Write, false)] {
        let model = play([("mid", vec![to("worker", "go")]), ("worker", vec![call("tool")])]);
        let runtime = trio(&model).tool(writer("tool").tool().effect(effect)).build().unwrap();
        ask(&runtime, "mid", "go").await.unwrap();
        assert_eq!(hits(ask(&runtime, "mid", "go")).await, stored, "{effect:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_that_overlapped_a_write_is_not_stored() {
    // One reader ends while the write runs, and the other after it.
    for task in ["sleep 1", "sleep 20"] {
        let runtime = reading();
        let write = runtime.run("lead", "go").start().await.unwrap();
        sleep(secs(1)).await;
        ask(&runtime, "worker", task).await.unwrap();
        write.await;
        assert!(!hits(ask(&runtime, "worker", task)).await, "{task}");
        assert!(hits(ask(&runtime, "worker", task)).await, "{task}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_retires_the_reads_of_its_own_scope_from_its_start() {
    let runtime = reading();
    let read = |scope| ask(&runtime, "worker", "go").cache_scope(scope);
    assert!(!hits(read("acme")).await && !hits(read("globex")).await);
    let write = runtime.run("lead", "go").cache_scope("acme").start().await.unwrap();
    sleep(secs(1)).await;
    assert!(!hits(read("acme")).await);
    write.await;
    assert!(!hits(read("acme")).await);
    assert!(hits(read("globex")).await);
}

#[tokio::test(start_paused = true)]
async fn an_entry_that_used_tools_expires_after_five_minutes_even_through_a_parent() {
    let runtime = reading();
    ask(&runtime, "worker", "go").await.unwrap();
    sleep(secs(299)).await;
    assert_eq!(ask(&runtime, "mid", "go").await.unwrap().usage.delegations, 1, "the worker is a hit");
    assert!(hits(ask(&runtime, "mid", "go")).await);
    sleep(secs(2)).await;
    assert_eq!(ask(&runtime, "mid", "go").await.unwrap().usage.delegations, 2);
}

#[tokio::test(start_paused = true)]
async fn an_entry_that_used_no_tools_outlasts_time_and_writes() {
    let runtime = trio(&play([("lead", vec![call("pay")])])).tool(writer("pay").tool()).build().unwrap();
    ask(&runtime, "worker", "go").await.unwrap();
    runtime.run("lead", "go").await.unwrap();
    sleep(secs(86_400)).await;
    assert!(hits(ask(&runtime, "worker", "go")).await);
}

#[tokio::test(start_paused = true)]
async fn the_calls_of_one_turn_all_run_even_if_the_first_end_before_the_last_start() {
    let model = play([("lead", vec![to("worker", "go"); 100])]);
    trio(&model).build().unwrap().run("lead", "go").await.unwrap();
    assert_eq!(model.requests_from("worker").len(), 100);
}

#[tokio::test(start_paused = true)]
async fn depth_is_in_the_key_only_of_a_child_that_could_delegate() {
    let model = play([("top", vec![to("mid", "go"), to("worker", "go")])]);
    let runtime = trio(&model).posture(Posture::new("top").delegates(["mid", "worker"])).build().unwrap();
    ask(&runtime, "mid", "go").await.unwrap();
    ask(&runtime, "worker", "go").await.unwrap();
    ask(&runtime, "top", "go").await.unwrap();
    assert_eq!(outputs(&model, "top").iter().map(|it| &it["Status"]).collect::<Vec<_>>(), ["success", "cache_hit"]);
}

#[tokio::test(start_paused = true)]
async fn a_scope_remembers_its_writes_while_many_others_come_and_go() {
    let runtime = reading();
    let read = |scope: &str| ask(&runtime, "worker", "go").cache_scope(scope);
    read("acme").await.unwrap();
    runtime.run("lead", "go").cache_scope("acme").await.unwrap();
    for other in 0..20 {
        read(&other.to_string()).await.unwrap();
    }
    assert!(!hits(read("acme")).await);
}
