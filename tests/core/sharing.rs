//! Who waits for a scarce budget, and with what output limit. `tests/useful` measures what comes of it.

use std::future::pending;
use std::time::Duration;

use depute::journal::{Journal, Wait};
use depute::testing::{MemoryStore, ScriptedModel};
use depute::*;
use serde_json::Value;
use tokio::time::sleep;

use crate::cast::*;

/// Takes a second for each request. A task `STEPS BYTES` calls `read` so often, and then answers at that length.
fn stepping() -> ScriptedModel {
    ScriptedModel::from_async(async |request| {
        sleep(secs(1)).await;
        let Some((steps, bytes)) = request.task().split_once(' ') else {
            return Ok(Reply::calls([call(request.task())]));
        };
        Ok(match request.turn() < steps.parse().unwrap() {
            true => Reply::calls([call("read")]),
            false => Reply::text("x".repeat(bytes.parse().unwrap())),
        })
    })
}

fn workers(model: &ScriptedModel) -> RuntimeBuilder {
    let read = Tool::new("read", "", async |_: Value| Ok("r".repeat(4000))).read_only();
    trio(model).tool(read).tool(Tool::new("stall", "", |_: Value| pending::<Result<(), ToolError>>())).cache(false)
}

fn tasks<'a>(tasks: impl IntoIterator<Item = &'a str>) -> Vec<Delegation> {
    tasks.into_iter().map(|task| Delegation::new("worker", task)).collect()
}

fn successes(report: &Report) -> usize {
    statuses(report).into_iter().filter(|&status| status == Status::Success).count()
}

#[tokio::test(start_paused = true)]
async fn with_an_ample_budget_nobody_waits_and_no_limit_is_lowered() {
    for (concurrency, seconds) in [(256, 3), (16, 9)] {
        let model = stepping();
        let runtime = workers(&model).max_concurrency(concurrency).journal(Journal::new(MemoryStore::default()));
        let report = runtime.build().unwrap().delegate_all(tasks(["2 400"; 48])).await.unwrap();
        assert_eq!((successes(&report), report.output.elapsed.as_secs()), (48, seconds));
        assert!(model.requests().iter().all(|request| request.max_output_tokens() == 8192));
    }
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_a_lowered_limit_cuts_is_asked_for_again_with_the_whole_limit() {
    let model = stepping();
    let all = tasks(["0 400"; 30].into_iter().chain(["0 12000"]).chain(["0 400"; 30]));
    let report = workers(&model).build().unwrap().delegate_all(all).budget(tokens(60_000)).await.unwrap();
    assert_eq!((successes(&report), report.sessions[30].result.len()), (61, 12_000));
    let long = model.requests().into_iter().filter(|request| request.task() == "0 12000");
    let [lowered, whole] = long.map(|request| request.max_output_tokens().get()).collect::<Vec<_>>()[..] else {
        panic!()
    };
    assert!(lowered < 3000 && whole == 8192 && report.usage.tokens == model.billed(), "{lowered} {whole}");
}

#[tokio::test(start_paused = true)]
async fn a_limit_that_the_host_set_is_never_lowered() {
    let model = stepping();
    let runtime = workers(&model).max_output_tokens(8000).build().unwrap();
    runtime.delegate_all(tasks(["0 400"; 40])).budget(tokens(60_000)).await.unwrap();
    assert!(model.requests().iter().all(|request| request.max_output_tokens() == 8000));
}

#[tokio::test(start_paused = true)]
async fn a_provider_that_refuses_a_lowered_limit_is_sent_the_whole_one() {
    let model = ScriptedModel::from_async(async |request| {
        sleep(secs(1)).await;
        let refusal = ModelError::Rejected("the limit must be above the budget for thinking".to_owned());
        if request.max_output_tokens() > 4096 { Ok(Reply::text("done")) } else { Err(refusal) }
    });
    let report = workers(&model).build().unwrap().delegate_all(tasks(["go"; 40])).budget(tokens(60_000)).await;
    assert!(successes(&report.unwrap()) == 40 && model.requests().len() > 40);
}

#[tokio::test(start_paused = true)]
async fn children_that_never_come_back_from_a_tool_do_not_stall_the_rest() {
    let runtime = workers(&stepping()).max_output_tokens(200).build().unwrap();
    let all = tasks(["stall"; 3].into_iter().chain(["4 400"; 40]));
    let report = runtime.delegate_all(all).budget(tokens(120_000).timeout(secs(60))).await.unwrap();
    assert!(successes(&report) >= 8, "eight fit beside what those three may need, and {} finished", successes(&report));
}

#[tokio::test(start_paused = true)]
async fn nor_do_many_such_children_if_the_budget_has_room_for_all() {
    let all = tasks(["stall"; 20].into_iter().chain(["4 400"; 20]));
    let run = workers(&stepping()).build().unwrap().delegate_all(all).budget(tokens(800_000).timeout(secs(25)));
    assert_eq!(successes(&run.await.unwrap()), 20);
}

#[tokio::test(start_paused = true)]
async fn slow_requests_that_fill_what_may_be_in_flight_do_not_stall_the_rest() {
    let runtime = trio(&play([])).cache(false).journal(Journal::new(MemoryStore::default())).build().unwrap();
    let all = tasks(["hang"; 5].into_iter().chain(["go"; 35]));
    let report = runtime.delegate_all(all).budget(tokens(100_000).timeout(secs(10))).await.unwrap();
    assert_eq!(successes(&report), 35);
}

#[tokio::test(start_paused = true)]
async fn a_child_that_runs_away_does_not_take_what_many_could_finish_on() {
    let runtime = workers(&stepping()).max_output_tokens(200).build().unwrap();
    let all = tasks(["49 400"].into_iter().chain(["2 400"; 90]));
    let report = runtime.delegate_all(all).budget(tokens(150_000)).await.unwrap();
    assert!(successes(&report) >= 34, "of the 45 that fit, {} finished", successes(&report));
}

#[tokio::test(start_paused = true)]
async fn a_child_that_is_held_back_shows_why_and_costs_nothing_if_it_never_starts() {
    let runtime = workers(&stepping()).build().unwrap();
    let run = runtime.delegate_all(tasks(["4 400"; 90])).budget(tokens(60_000)).start().await.unwrap();
    sleep(Duration::from_millis(10)).await;
    assert_eq!(run.snapshot()[89].waits_for, Some(Wait::Budget));
    let last = run.await.sessions.pop().unwrap();
    assert_eq!((last.status, &*last.error), (Status::Partial, "not started: the token budget ran out"));
    assert_eq!(last.usage, Usage::default());
}

#[tokio::test(start_paused = true)]
async fn a_parent_keeps_back_more_for_more_results() {
    for width in [5, 60, 95] {
        let model = play([("lead", vec![to("worker", "write 4000"); width])]);
        let runtime = trio(&model).cache(false).max_output_tokens(2000).build().unwrap();
        let report = runtime.run("lead", "go").budget(tokens(40_000)).await.unwrap();
        assert_eq!(report.output.status, Status::Success, "{width}: {}", report.output.error);
        assert!(successes(&report) > width.min(15), "{width}: the parent starved its children");
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_a_budget_cut_names_that_budget() {
    let runtime = trio(&play([]).priced(Price::per_million(1.0, 1.0))).build().unwrap();
    let account = Account::with_tokens(3000);
    for (run, cause) in [
        (runtime.run("worker", "write 90000").budget(tokens(3000)), "the token budget could pay for no more"),
        (
            runtime.run("worker", "write 90000").budget(Budget::new().cost(Cost::from_micros(3000))),
            "the cost budget could",
        ),
        (runtime.run("worker", "write 90000").account(&account), "the account"),
    ] {
        assert_says(&run.await.unwrap().output.error, cause);
    }
}
