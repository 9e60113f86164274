//! No request is sent unless its worst case fits the budget.

use depute::testing::ScriptedModel;
use depute::*;
use tokio::time::{Instant, sleep};

use crate::cast::*;

/// Every worker takes a second and uses all the output that it may. Parents fan out, and then answer.
///
/// A worker's input is billed as the model counts it, since a bill past an exact count is an overrun.
fn greedy(width: usize) -> ScriptedModel {
    ScriptedModel::from_async(move |request| async move {
        sleep(secs(1)).await;
        Ok(match (request.posture(), request.turn()) {
            ("worker", _) => Reply::text("spent").usage(TokenUsage::new(1, request.max_output_tokens().get())),
            (_, 0) if request.task() == "deep" => Reply::calls([to("mid", "go")]),
            (_, 0) => Reply::calls(vec![to("worker", "go"); width]),
            _ => Reply::text("summary"),
        })
    })
}

fn spent_by(report: &Report, posture: &str) -> u64 {
    report.sessions.iter().filter(|line| &*line.posture == posture).map(|line| line.usage.tokens.get()).sum()
}

#[tokio::test(start_paused = true)]
async fn racing_siblings_stay_under_the_ceiling() {
    let model = greedy(0);
    let runtime = team(&model, [Posture::new("worker").max_output_tokens(1000)]).build().unwrap();
    let report = runtime.delegate_all(vec![Delegation::new("worker", "go"); 50]).budget(tokens(10_000)).await.unwrap();
    assert!(model.billed() <= 10_000 && model.billed() > 9_000, "billed {}", model.billed());
    assert_eq!(report.usage.tokens, model.billed());
    let unpaid = statuses(&report).into_iter().filter(|&status| status == Status::Partial).count();
    assert_eq!(unpaid, 50 - model.requests().len());
}

#[tokio::test(start_paused = true)]
async fn racing_siblings_stay_under_a_limit_on_cost() {
    let model = greedy(0).priced(Price::per_million(10.0, 10.0));
    let runtime = team(&model, [Posture::new("worker").max_output_tokens(1000)]).build().unwrap();
    let budget = Budget::new().cost(Cost::from_dollars(0.05));
    let report = runtime.delegate_all(vec![Delegation::new("worker", "go"); 20]).budget(budget).await.unwrap();
    assert!((40_000..=50_000).contains(&report.usage.cost.micros()), "{}", report.usage.cost);
    assert_eq!(report.usage.cost.micros(), model.billed().get() * 10);
}

#[tokio::test(start_paused = true)]
async fn a_model_with_no_price_does_not_run_under_a_limit_on_cost() {
    let model = play([]);
    let budget = Budget::new().cost(Cost::from_dollars(100.0));
    let refused = trio(&model).build().unwrap().run("lead", "go").budget(budget).await;
    assert_eq!(refused.unwrap_err(), StartError::Unpriced("scripted".into()));

    // So too if the limit is a posture's, and the model serves only a session below it.
    let postures = [
        Posture::new("lead").delegates(["mid"]),
        Posture::new("mid").delegates(["worker"]).max_budget(budget),
        Posture::new("worker").model_role("cheap"),
    ];
    let priced = model.clone().priced(Price::per_million(1.0, 1.0));
    let runtime = team(&priced, postures).role("cheap", model.clone().named("cheap")).build().unwrap();
    assert_eq!(runtime.run("lead", "go").await.unwrap_err(), StartError::Unpriced("cheap".into()));
    assert!(model.requests().is_empty());
}

#[tokio::test(start_paused = true)]
async fn every_node_has_its_own_bill_and_an_output_covers_the_subtree() {
    let model = greedy(2);
    let report = trio(&model).build().unwrap().run("lead", "deep").await.unwrap();
    let [lead, mid, workers] = ["lead", "mid", "worker"].map(|posture| spent_by(&report, posture));
    assert_eq!(workers, 2 * (1 + 8192));
    assert_eq!(outputs(&model, "lead")[0]["TokensUsed"], mid + workers);
    assert_eq!(model.billed(), lead + mid + workers);
    assert_eq!((report.usage.tokens, report.output.tokens_used), (model.billed(), model.billed()));
}

#[tokio::test(start_paused = true)]
async fn a_childs_limit_covers_its_subtree() {
    let runtime = trio(&greedy(8)).build().unwrap();
    let report = runtime.delegate(Delegation::new("mid", "go").budget(tokens(20_000))).await.unwrap();
    assert!(report.usage.tokens <= 20_000 && report.usage.tokens > 15_000, "{:?}", report.usage);
}

#[tokio::test(start_paused = true)]
async fn a_child_gets_no_more_than_its_ancestors_have_left() {
    let model = play([]);
    let delegation = Delegation::new("worker", "ramble").budget(tokens(1_000_000));
    trio(&model).build().unwrap().delegate(delegation).budget(tokens(2000)).await.unwrap();
    assert!(model.billed() <= 2000 && model.billed() > 1000, "billed {}", model.billed());
}

#[tokio::test(start_paused = true)]
async fn the_output_limit_is_clamped_to_what_is_left() {
    let model = play([]);
    let report = trio(&model).build().unwrap().run("worker", "go").budget(tokens(3000)).await.unwrap();
    assert_eq!(report.output.status, Status::Success);
    assert!((2000..3000).contains(&model.requests()[0].max_output_tokens().get()));
}

#[tokio::test(start_paused = true)]
async fn the_output_limit_is_never_clamped_to_a_useless_size() {
    let model = play([]);
    let report = ask(&trio(&model).build().unwrap(), "worker", "go").budget(tokens(10)).await.unwrap();
    assert_eq!(report.output.status, Status::Partial);
    assert!(model.requests().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_request_blocked_by_holds_waits_in_order_and_is_not_clamped() {
    let model = play([]);
    let tasks = ["sleep 4", "sleep 3", "sleep 2", "sleep 1"];
    let (runtime, start) = (trio(&model).max_output_tokens(8192).build().unwrap(), Instant::now());
    let run = runtime.delegate_all(tasks.map(|task| Delegation::new("worker", task))).budget(tokens(10_000));
    assert_eq!(run.await.unwrap().output.status, Status::Success);
    assert_eq!(start.elapsed().as_secs(), 10, "only one hold fits at a time");
    assert_eq!(model.requests().iter().map(Request::task).collect::<Vec<_>>(), tasks);
    assert!(model.requests().iter().all(|request| request.max_output_tokens() == 8192));
}

#[tokio::test(start_paused = true)]
async fn waiting_at_one_account_holds_up_no_other() {
    let model = play([("mid", vec![to("worker", "sleep 10"); 2])]);
    let blocked = Delegation::new("mid", "go").budget(tokens(12_000));
    let runtime = trio(&model).build().unwrap();
    let report = runtime.delegate_all([blocked, Delegation::new("mid", "free")]).await.unwrap();
    let seconds = report.delegated.iter().map(|output| output.as_ref().unwrap().elapsed.as_secs());
    assert_eq!(seconds.collect::<Vec<_>>(), [20, 10]);
}

#[tokio::test(start_paused = true)]
async fn a_tool_call_keeps_neither_hold_nor_permit() {
    let model = play([("mid", vec![call("pause")])]);
    let runtime = trio(&model).tool(slow("pause", 60)).max_concurrency(1).build().unwrap();
    let both = [Delegation::new("mid", "go"), Delegation::new("worker", "go")];
    let report = runtime.delegate_all(both).budget(tokens(12_000)).await.unwrap();
    assert_eq!(report.output.status, Status::Success);
    assert!(report.delegated[1].as_ref().unwrap().elapsed < secs(1));
}

/// Runs a task of 40,000 bytes, which the model bills as 10,000 tokens.
async fn long_task(count: Option<fn(Tokens) -> TokenCount>, strict: bool, limit: u64) -> (Status, usize) {
    let model = Quirky::counting(&ScriptedModel::new(|_| Reply::text("read")), count);
    let runtime = trio(&model).strict(strict).build().unwrap();
    let report = ask(&runtime, "worker", &"x".repeat(40_000)).budget(tokens(limit)).await.unwrap();
    (report.output.status, model.counts())
}

#[tokio::test(start_paused = true)]
async fn input_is_counted_only_when_the_cheap_bound_cannot_fit() {
    assert_eq!(long_task(Some(TokenCount::Exact), false, 100_000).await, (Status::Success, 0));
    assert_eq!(long_task(Some(TokenCount::Exact), false, 20_000).await, (Status::Success, 1));
    assert_eq!(long_task(None, false, 20_000).await.0, Status::Partial);
}

#[tokio::test(start_paused = true)]
async fn strict_takes_an_exact_count_but_no_estimate() {
    assert_eq!(long_task(Some(TokenCount::Estimate), false, 20_000).await.0, Status::Success);
    assert_eq!(long_task(Some(TokenCount::Estimate), true, 20_000).await.0, Status::Partial);
    assert_eq!(long_task(Some(TokenCount::Exact), true, 20_000).await.0, Status::Success);
}

#[tokio::test(start_paused = true)]
async fn the_cheap_bound_starts_from_the_providers_last_count() {
    let model = Quirky::counting(&play([("worker", vec![call("read")])]), None);
    let runtime = trio(&model).tool(reader("read").tool()).build().unwrap();
    // 50,000 covers the task's bytes once, but not again after the first request is paid for.
    let task = "x".repeat(40_000);
    let report = runtime.delegate(Delegation::new("worker", task)).budget(tokens(50_000)).await.unwrap();
    assert_eq!((report.usage.requests, model.counts()), (2, 0));
}

#[tokio::test(start_paused = true)]
async fn a_parent_keeps_a_tenth_to_answer_with() {
    let report = trio(&greedy(20)).build().unwrap().run("lead", "go").budget(tokens(100_000)).await.unwrap();
    assert!((85_000..=90_000).contains(&spent_by(&report, "worker")), "{}", spent_by(&report, "worker"));
    assert_eq!((report.output.status, report.output.result.as_str()), (Status::Success, "summary"));
}

#[tokio::test(start_paused = true)]
async fn a_parent_at_depth_one_keeps_its_share_too() {
    let report = trio(&greedy(20)).build().unwrap().run("lead", "deep").budget(tokens(100_000)).await.unwrap();
    assert_eq!(statuses(&report)[..2], [Status::Success; 2]);
    assert!(statuses(&report).contains(&Status::Partial), "the workers were to run dry");
    assert!(report.usage.tokens <= 100_000);
}

#[tokio::test(start_paused = true)]
async fn the_share_can_be_changed() {
    let runtime = trio(&greedy(20)).parent_share(50).build().unwrap();
    let report = runtime.run("lead", "go").budget(tokens(100_000)).await.unwrap();
    assert!((45_000..=50_000).contains(&spent_by(&report, "worker")));
}

#[tokio::test(start_paused = true)]
async fn results_are_cut_to_what_the_parent_can_afford() {
    let model = play([("lead", vec![to("worker", "write 16000"), to("worker", "write 15000"), to("worker", "brief")])]);
    let report = trio(&model).build().unwrap().run("lead", "go").budget(tokens(12_000)).await.unwrap();
    assert_eq!(statuses(&report), [Status::Success; 4]);
    assert!(model.billed() <= 12_000);
    let read = outputs(&model, "lead");
    assert_says(read[0]["Result"].as_str().unwrap(), "truncated");
    assert_eq!(read[2]["Result"], "brief done");
    assert_eq!(report.sessions[1].result.len(), 16_000);
}

#[tokio::test(start_paused = true)]
async fn a_request_with_cut_results_is_still_affordable_when_it_is_sent_again() {
    let failed = std::sync::atomic::AtomicBool::new(false);
    let model = ScriptedModel::from_async(move |request| {
        std::future::ready(match (request.posture(), request.turn()) {
            ("worker", _) => Ok(Reply::text("x".repeat(16_000))),
            (_, 0) => Ok(Reply::calls([to("worker", "go")])),
            _ if failed.swap(true, std::sync::atomic::Ordering::SeqCst) => Ok(Reply::text("summary")),
            _ => Err(ModelError::Unavailable("503".to_owned())),
        })
    });
    let runtime = trio(&Quirky::counting(&model, None)).build().unwrap();
    let report = runtime.run("lead", "go").budget(tokens(12_000)).await.unwrap();
    assert_eq!(report.output.result, "summary", "{}", report.output.error);
    let sent = model.requests_from("lead");
    assert_eq!(sent[1].messages(), sent[2].messages());
}

#[tokio::test(start_paused = true)]
async fn a_parent_that_cannot_afford_to_read_is_partial_and_the_host_has_the_results() {
    let runtime = trio(&greedy(400)).build().unwrap();
    let report = runtime.run("lead", "go").budget(tokens(10_000)).await.unwrap();
    assert_eq!(report.output.status, Status::Partial);
    assert_eq!(report.sessions[1].result, "spent");
    assert!(report.usage.tokens <= 10_000);
}

#[tokio::test(start_paused = true)]
async fn a_bill_past_the_hold_is_recorded_and_ends_the_spending() {
    let model = ScriptedModel::new(|_| Reply::calls([call("read")]).usage(TokenUsage::new(50_000, 5)));
    let runtime = trio(&model).tool(reader("read").tool()).build().unwrap();
    let report = runtime.run("worker", "go").budget(tokens(20_000)).await.unwrap();
    assert_eq!((report.output.status, report.usage.requests), (Status::Partial, 1));
    assert_eq!(report.usage.tokens, 50_005);
    assert!(report.usage.overrun_tokens >= 30_005, "{:?}", report.usage);
}

#[tokio::test(start_paused = true)]
async fn a_cut_request_is_charged_its_whole_hold_each_time_that_it_is_sent() {
    let model = ScriptedModel::from_async(async |_| Err(ModelError::Interrupted("connection reset".to_owned())));
    let usage = trio(&model).retries(2).build().unwrap().run("worker", "go").await.unwrap().usage;
    assert!(usage.tokens > 3 * 8192 && usage.estimated_tokens == usage.tokens, "{usage:?}");
    assert_eq!(model.requests().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_request_is_charged_an_estimate_and_one_that_waited_nothing() {
    let runtime = trio(&play([])).max_concurrency(1).build().unwrap();
    let run = runtime.delegate_all(vec![Delegation::new("worker", "hang"); 2]).start().await.unwrap();
    sleep(secs(1)).await;
    run.cancel();
    let report = run.await;
    let (sent, waited) = (report.sessions[0].usage, report.sessions[1].usage);
    assert!(sent.tokens > 0 && sent.estimated_tokens == sent.tokens, "{sent:?}");
    assert_eq!(waited.tokens, 0);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_the_provider_refused_is_free() {
    let report = trio(&play([])).build().unwrap().run("worker", "fail").await.unwrap();
    assert_eq!((report.output.status, report.usage), (Status::Error, Usage::default()));
}

/// Its second prompt is far longer than its first with the new messages, though within a token a byte.
struct Relaying;

impl Model for Relaying {
    fn name(&self) -> &str {
        "relaying"
    }

    async fn complete(&self, request: &Request, _: Progress<'_>) -> Result<Reply, ModelError> {
        Ok(match request.turn() {
            0 => Reply::calls([call("missing")]).usage(TokenUsage::new(1, 1)),
            _ => Reply::text("done").usage(TokenUsage::new(request.task().len() as u64, 1)),
        })
    }
}

#[tokio::test(start_paused = true)]
async fn the_last_bill_is_no_bound_for_a_model_that_lays_out_each_prompt_afresh() {
    let runtime =
        Runtime::builder().model(Relaying).posture(Posture::new("root").max_output_tokens(1)).build().unwrap();
    let report = runtime.run("root", "x".repeat(5000)).await.unwrap();
    assert_eq!((report.usage.tokens.get(), report.usage.overrun_tokens.get()), (5003, 0));
}
