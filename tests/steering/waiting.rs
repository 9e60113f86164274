//! `delegate_wait`: when it returns, and that each `Output` comes once.

use std::collections::BTreeSet;

use depute::*;
use serde_json::json;

use crate::cast::*;
use crate::script::*;

#[tokio::test(start_paused = true)]
async fn any_returns_with_the_first_and_all_with_the_last_and_then_none_is_left() {
    let starts = vec![start("sleep 3"), start("sleep 1"), start("sleep 2")];
    let model = steer([starts, vec![wait("any")], vec![wait("all")], vec![wait("any"), wait("all")]]);
    let report = lead(crew(&model)).await;
    assert_eq!(each(&read(&model, 1)[0], "Result"), ["sleep 1 done"]);
    assert_eq!(each(&read(&model, 2)[0], "Result"), ["sleep 3 done", "sleep 2 done"]);
    assert_eq!(read(&model, 3), [json!([]), json!([])]);
    assert_eq!(read(&model, 1)[0][0].as_object().unwrap().len(), 10, "an Output has its ten keys");
    assert_eq!((report.output.elapsed, report.usage.tool_calls), (secs(3), 0));
}

#[tokio::test(start_paused = true)]
async fn a_wait_for_some_leaves_the_others_for_later() {
    let starts = vec![start("sleep 1"), start("sleep 2"), start("sleep 3")];
    let some = wait_with(json!({"ids": ["$1", "$1"], "mode": "any"}));
    let model = steer([starts, vec![some.clone()], vec![some], vec![wait("all")]]);
    lead(crew(&model)).await;
    assert_eq!(each(&read(&model, 1)[0], "Result"), ["sleep 2 done"]);
    assert_eq!(read(&model, 2), [json!([])]);
    assert_eq!(each(&read(&model, 3)[0], "Result"), ["sleep 1 done", "sleep 3 done"]);
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_times_out_gives_what_has_ended_and_cancels_nothing() {
    let briefly = vec![wait_with(json!({"mode": "all", "timeout_seconds": 2}))];
    let model = steer([vec![start("sleep 1"), start("sleep 9")], briefly.clone(), briefly, vec![wait("all")]]);
    lead(crew(&model)).await;
    assert_eq!(each(&read(&model, 1)[0], "Result"), ["sleep 1 done"]);
    assert_eq!(read(&model, 2), [json!([])]);
    assert_eq!(each(&read(&model, 3)[0], "Result"), ["sleep 9 done"]);
}

async fn a_hundred_are_given_once(task: &str, first: Vec<ToolCall>) {
    let model = steer([vec![start(task); 100], first, vec![wait("any"), wait("all")], vec![wait("all")]]);
    lead(crew(&model)).await;
    let lists: Vec<_> = (1..=3).flat_map(|turn| read(&model, turn)).filter(|result| result.is_array()).collect();
    let mut given: Vec<_> = lists.iter().flat_map(|list| each(list, "SubSessionID")).collect();
    given.sort_unstable();
    let starts = read(&model, 0);
    let started: BTreeSet<_> = starts.iter().map(|start| start["SubSessionID"].as_str().unwrap()).collect();
    assert_eq!((started.len(), given), (100, Vec::from_iter(started)));
}

#[tokio::test(start_paused = true)]
async fn a_hundred_children_that_end_at_one_instant_give_a_hundred_results_among_racing_waits() {
    a_hundred_are_given_once("sleep 1", vec![wait("any"), wait("all"), wait("any"), wait("all")]).await;
}

#[tokio::test(start_paused = true)]
async fn a_hundred_children_that_end_before_the_wait_give_a_hundred_results() {
    a_hundred_are_given_once("sleep 1", vec![call("nap")]).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn a_hundred_children_give_a_hundred_results_on_several_threads() {
    for _ in 0..10 {
        a_hundred_are_given_once("quick", vec![wait("any"), wait("all"), wait("any"), wait("all")]).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_waiting_parent_holds_no_permit_and_asks_nothing() {
    let model = steer([vec![start("use nap"), start("use nap"), wait("all")]]);
    let runtime = crew(&model).max_concurrency(1).build().unwrap();
    let run = runtime.run("lead", "go").start().await.unwrap();
    tokio::time::sleep(secs(4)).await;
    assert_eq!((runtime.load().requests, model.requests_from("lead").len()), (0, 1));
    run.await;
    assert_eq!(each(&read(&model, 0)[2], "Status"), ["success"; 2]);
    assert_eq!(model.requests_from("lead").len(), 2);
}

#[tokio::test(start_paused = true)]
async fn the_list_is_cut_to_what_the_parent_can_afford_and_the_host_keeps_the_whole() {
    let model = steer([vec![start("write 12000"), start("write 12001"), start("short"), wait("all")]]);
    let report = crew(&model).build().unwrap().run("lead", "go").budget(tokens(10_000)).await.unwrap();
    assert_eq!(statuses(&report), [Status::Success; 4]);
    let list = &read(&model, 0)[3];
    let [long, _, short] = each(list, "Result")[..] else { panic!("{list}") };
    assert!(long.len() < 6000 && long.starts_with("xxx") && short == "short done", "{list}");
    assert!(report.usage.tokens <= 10_000 && report.sessions[1].result.len() == 12000);
}

#[tokio::test(start_paused = true)]
async fn each_result_in_the_list_is_cut_to_the_size_cap() {
    let model = steer([vec![start("write 30000"), wait("all")]]);
    lead(crew(&model)).await;
    assert!(each(&read(&model, 0)[1], "Result")[0].len() <= 16 * 1024);
}

#[tokio::test(start_paused = true)]
async fn every_kind_of_ending_is_in_the_list_and_costs_its_child_alone() {
    let late = ToolCall::new("delegate_start", json!({"posture": "worker", "task": "hang", "timeout_seconds": 1}));
    let model = steer([vec![start("fail"), start("panic"), start("write 40000"), late, start("a"), wait("all")]]);
    assert_eq!(lead(crew(&model)).await.output.status, Status::Success);
    assert_eq!(each(&read(&model, 0)[5], "Status"), ["error", "error", "partial", "timeout", "success"]);
}

#[tokio::test(start_paused = true)]
async fn a_wait_with_bad_arguments_says_what_would_work_and_takes_nothing() {
    let bad = [json!({"mode": "some"}), json!({"mode": "all", "ids": ["$0", 7]}), json!({"timeout_seconds": -1})];
    let model = steer([vec![start("a")], bad.map(wait_with).to_vec(), vec![wait_with(json!({"ids": "$0"}))]]);
    lead(crew(&model)).await;
    for (output, why) in read(&model, 1).iter().zip(["\"any\" or \"all\"", "no child", "positive"]) {
        assert_refused(output, why);
    }
    assert_eq!(each(&read(&model, 2)[0], "Result"), ["a done"]);
}

/// Takes a second over each start, and vetoes that of the task `forbidden`.
struct Ponders;

impl Hook for Ponders {
    async fn before_call(&self, _: &Caller, call: &mut ToolCall) -> Result<(), Veto> {
        if &*call.name == "delegate_start" {
            tokio::time::sleep(secs(1)).await;
        }
        if call.arguments.contains("forbidden") { Err("not that".into()) } else { Ok(()) }
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_includes_a_start_of_its_turn_that_is_still_with_a_hook() {
    for (task, mode, results) in
        [("a", "all", vec!["a done"]), ("a", "any", vec!["a done"]), ("forbidden", "all", vec![])]
    {
        let model = steer([vec![start(task), wait(mode)]]);
        lead(crew(&model).hook(Ponders)).await;
        assert_eq!(each(&read(&model, 0)[1], "Result"), results);
    }
}
