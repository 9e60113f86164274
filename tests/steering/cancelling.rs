//! `delegate_cancel`, and that no child outlives its parent.

use depute::middleware::{Middleware, Next, Outcome, Retry};
use depute::*;
use serde_json::json;

use crate::cast::*;
use crate::script::*;

#[tokio::test(start_paused = true)]
async fn a_cancel_gives_the_output_of_that_child_and_leaves_its_sibling_at_work() {
    let model = steer([vec![start("hang"), start("sleep 9"), call("nap")], vec![cancel("$0")], vec![wait("all")]]);
    let report = lead(crew(&model)).await;
    let output = &read(&model, 1)[0];
    assert_eq!((&output["Status"], &output["SubSessionID"]), (&json!("cancelled"), &json!(report.sessions[1].id)));
    assert!(output["TokensUsed"].as_u64() > Some(0), "the request that was cut off is charged");
    assert_eq!(each(&read(&model, 2)[0], "Result"), ["sleep 9 done"]);
}

#[tokio::test(start_paused = true)]
async fn a_wait_in_the_same_turn_does_not_repeat_the_output_of_a_cancel() {
    for (turn, list) in [(vec![cancel("$0"), wait("all")], 1), (vec![wait("any"), cancel("$0")], 0)] {
        let model = steer([vec![start("hang")], turn]);
        lead(crew(&model)).await;
        let results = read(&model, 1);
        assert_eq!((&results[list], &results[1 - list]["Status"]), (&json!([]), &json!("cancelled")));
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancel_of_a_child_that_has_ended_gives_its_true_ending() {
    let model = steer([vec![start("a"), call("nap")], vec![cancel("$0")], vec![wait("all")]]);
    lead(crew(&model)).await;
    assert_eq!((&read(&model, 1)[0]["Result"], &read(&model, 2)[0]), (&json!("a done"), &json!([])));
}

#[tokio::test(start_paused = true)]
async fn a_cancel_lets_a_started_write_finish_and_names_it() {
    let model = steer([vec![start("use pay"), call("nap")], vec![cancel("$0")]]);
    let report = lead(crew(&model).tool(slow("pay", 7))).await;
    assert_says(read(&model, 1)[0]["Error"].as_str().unwrap(), "pay");
    assert_eq!((report.output.elapsed, report.writes[0].outcome), (secs(7), WriteOutcome::Done));
}

#[tokio::test(start_paused = true)]
async fn a_child_that_is_cancelled_between_attempts_is_not_tried_again() {
    let model = steer([vec![start("fail"), call("nap")], vec![cancel("$0")]]);
    let report = lead(crew(&model).middleware(Retry::times(1).delay(secs(8)))).await;
    assert_refused(&read(&model, 1)[0], "400 bad request");
    assert_eq!(report.usage.delegations, 1);
}

/// Tries twice, and returns whatever the second try gives.
struct Twice;

impl Middleware for Twice {
    async fn handle(&self, task: Task, next: Next<'_>) -> Result<Outcome, Refusal> {
        next.run(task.clone()).await?;
        tokio::time::sleep(secs(8)).await;
        next.run(task).await
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancel_gives_what_the_last_attempt_did_though_middleware_returns_a_refusal() {
    for (task, text, writes) in [("hang", "", 0), ("a", "a done", 0), ("use pay", "use pay done", 1)] {
        let model = steer([vec![start(task), call("nap")], vec![cancel("$0")]]);
        let report = lead(crew(&model).tool(slow("pay", 1)).middleware(Twice)).await;
        let output = &read(&model, 1)[0];
        assert_eq!((&output["Status"], &output["Result"]), (&json!("cancelled"), &json!(text)));
        assert_eq!(output["TokensUsed"], json!(report.sessions[1].usage.tokens));
        assert_eq!(output["Error"].as_str().unwrap().matches("pay").count(), writes);
    }
}

/// Makes two attempts at once, and returns the first's.
struct Hedge;

impl Middleware for Hedge {
    async fn handle(&self, task: Task, next: Next<'_>) -> Result<Outcome, Refusal> {
        tokio::join!(next.run(task.clone()), next.run(format!("{} again", task.text).into())).0
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancel_reaches_every_attempt() {
    let model = steer([vec![start("hang"), call("nap")], vec![cancel("$0")]]);
    let report = lead(crew(&model).middleware(Hedge)).await;
    assert_eq!(statuses(&report), [Status::Success, Status::Cancelled, Status::Cancelled]);
}

#[tokio::test(start_paused = true)]
async fn a_continued_child_has_the_history_of_the_attempt_whose_output_was_read() {
    let model = steer([vec![to("worker", "a")], vec![carry_on("$0", "b")]]);
    lead(crew(&model).middleware(Hedge)).await;
    assert_eq!(read(&model, 1)[0]["Result"], "a, b");
}

#[tokio::test(start_paused = true)]
async fn a_parent_that_answers_while_children_run_is_told_once_and_then_they_are_cancelled() {
    let model = steer([vec![start("hang"), start("use pay"), start("a"), call("nap")]]);
    let report = lead(crew(&model).tool(slow("pay", 7))).await;
    let requests = model.requests_from("lead");
    let ["go", warning] = said_by_user(&requests[2])[..] else { panic!("{:?}", requests[2]) };
    assert_says(warning, "2 of your children are still running");
    assert_eq!((requests.len(), &*report.output.result), (3, "answer 2"));
    assert_eq!(statuses(&report), [Status::Success, Status::Cancelled, Status::Cancelled, Status::Success]);
    assert_eq!((report.output.elapsed, report.writes[0].outcome), (secs(7), WriteOutcome::Done));
}

#[tokio::test(start_paused = true)]
async fn a_parent_that_is_told_can_still_wait() {
    let model = steer([vec![start("sleep 9")], vec![], vec![wait("all")]]);
    let report = lead(crew(&model)).await;
    assert_eq!((statuses(&report), &*report.output.result), (vec![Status::Success; 2], "answer 3"));
}

#[tokio::test(start_paused = true)]
async fn a_parent_with_no_turn_left_to_be_told_in_is_partial_and_keeps_its_answer() {
    let model = steer([vec![start("hang")]]);
    let report = crew(&model).build().unwrap().run("lead", "go").budget(Budget::new().turns(2)).await.unwrap();
    assert_eq!((statuses(&report), &*report.output.result), (vec![Status::Partial, Status::Cancelled], "answer 1"));
}

#[tokio::test(start_paused = true)]
async fn a_parent_that_is_itself_a_child_has_no_output_until_its_children_have_stopped() {
    let model = steer([vec![start("hang"), start("use pay"), call("nap")]]);
    let lead = Posture::new("lead").background_children(true).inherit_tools().delegates(["worker"]);
    let tools = [slow("nap", 5).read_only(), slow("pay", 7)];
    let runtime = team(&model, [lead, Posture::new("worker").inherit_tools()]).tools(tools).build().unwrap();
    let run = runtime.open().start().await.unwrap();
    run.start_child(Delegation::new("lead", "go")).await.unwrap();
    let output = run.wait_all(&[]).await.unwrap().remove(0);
    let activities: Vec<_> = run.snapshot().into_iter().map(|view| view.activity).collect();
    assert_eq!(activities, [Status::Success, Status::Cancelled, Status::Cancelled].map(Activity::Ended));
    assert_eq!((output.elapsed, output.tool_calls_used, runtime.load().requests), (secs(7), 2, 0));
}

#[tokio::test(start_paused = true)]
async fn a_deadline_ends_a_wait_and_the_children_with_it() {
    let model = steer([vec![start("hang"), wait("all")]]);
    let run = crew(&model).build().unwrap().run("lead", "go").budget(Budget::new().timeout(secs(3)));
    let report = run.await.unwrap();
    assert_eq!((statuses(&report), report.output.elapsed), (vec![Status::Timeout; 2], secs(3)));
}

#[tokio::test(start_paused = true)]
async fn a_cancel_that_keeps_a_continuation_from_starting_gives_the_childs_own_ending() {
    let model = steer([vec![to("worker", "a")], vec![carry_on("$0", "b"), cancel("$0")]]);
    let report = lead(crew(&model).middleware(Doorman(1))).await;
    assert_eq!((&read(&model, 1)[1], report.usage.delegations), (&read(&model, 0)[0], 1));
}
