//! One allowance that many runs draw on.

use depute::testing::ScriptedModel;
use depute::*;
use futures_util::future::join_all;
use tokio::time::sleep;

use crate::cast::*;
use crate::fixtures::*;

/// Takes a second, and bills all the output that it is allowed.
fn greedy() -> ScriptedModel {
    ScriptedModel::from_async(async |request| {
        sleep(secs(1)).await;
        Ok(Reply::text("x".repeat(request.max_output_tokens().get() as usize * 4)))
    })
}

fn runtime(model: &ScriptedModel) -> Runtime {
    team(model, [Posture::new("worker").max_output_tokens(1000)]).cache(false).build().unwrap()
}

/// Starts 50 runs of two children each, on each of the runtimes in turn.
async fn race(runtimes: &[Runtime], account: &Account) -> Vec<Report> {
    let run = |runtime| ask_all(runtime, ["a", "b"]).account(account);
    join_all(start_all(runtimes.iter().cycle().take(50).map(run)).await).await
}

#[tokio::test(start_paused = true)]
async fn racing_runs_of_two_runtimes_fill_an_account_and_never_pass_it() {
    let (model, account) = (greedy(), Account::with_tokens(20_000));
    let reports = race(&[runtime(&model), runtime(&model)], &account).await;
    let (balance, billed) = (account.balance(), model.billed().get());
    assert!((16_000..=20_000).contains(&billed), "{billed}");
    assert_eq!(reports.iter().map(|report| report.usage.tokens.get()).sum::<u64>(), billed);
    assert_eq!((balance.tokens_spent.get(), balance.tokens_held.get()), (billed, 0));
    assert_eq!(balance.tokens_left, Some((20_000 - billed).into()));
    assert!(reports.iter().all(|report| matches!(report.output.status, Status::Success | Status::Partial)));
}

#[tokio::test(start_paused = true)]
async fn racing_runs_never_pass_an_account_of_money() {
    let (model, account) =
        (greedy().priced(Price::per_million(1.0, 1.0)), Account::with_cost(Cost::from_micros(20_000)));
    race(&[runtime(&model)], &account).await;
    let spent = account.balance().cost_spent.micros();
    assert!((16_000..=20_000).contains(&spent), "{spent}");
    assert_eq!(spent, model.billed().get());

    account.top_up_cost(Cost::from_micros(5));
    assert_eq!(account.balance().cost_left, Some(Cost::from_micros(20_005 - spent)));
}

#[tokio::test(start_paused = true)]
async fn an_empty_account_sends_nothing_until_it_is_topped_up() {
    let (model, account) = (greedy(), Account::with_tokens(0));
    let runtime = runtime(&model);
    let run = || runtime.run("worker", "go").account(&account);
    let report = run().await.unwrap();
    assert_eq!((report.output.status, report.account_ran_out, model.requests().len()), (Status::Partial, true, 0));
    assert_says(&report.output.error, "the account's token allowance");
    account.top_up_tokens(5000);
    let report = run().await.unwrap();
    assert_eq!((report.output.status, report.account_ran_out), (Status::Success, false));
    assert_eq!(account.balance().tokens_left, Some((5000 - model.billed().get()).into()));
}

#[tokio::test(start_paused = true)]
async fn a_top_up_frees_a_request_that_waits_behind_another_runs_hold() {
    let (model, account) = (play([]), Account::with_tokens(1500));
    let runtime = runtime(&model);
    let _holding = runtime.run("worker", "hang").account(&account).start().await.unwrap();
    let waiting = runtime.run("worker", "go").account(&account).start().await.unwrap();
    sleep(secs(5)).await;
    assert_eq!(model.requests().len(), 1);
    account.top_up_tokens(1500);
    let output = waiting.await.output;
    assert_eq!((output.status, output.elapsed.as_secs()), (Status::Success, 5));
}

#[tokio::test(start_paused = true)]
async fn cancelled_runs_leave_no_hold_whether_they_held_or_waited() {
    let account = Account::with_tokens(1500);
    let runtime = runtime(&play([]));
    let runs = start_all([(); 3].map(|()| runtime.run("worker", "hang").account(&account))).await;
    sleep(secs(1)).await;
    assert!(account.balance().tokens_held > 1000);
    runs.iter().for_each(|run| run.cancel());
    let billed: u64 = join_all(runs).await.iter().map(|report| report.usage.tokens.get()).sum();
    assert_eq!((account.balance().tokens_spent.get(), account.balance().tokens_held.get()), (billed, 0));
}

#[tokio::test(start_paused = true)]
async fn a_rich_account_does_not_lift_the_runs_own_budget() {
    let (model, account) = (greedy(), Account::with_tokens(1_000_000));
    let report = ask_all(&runtime(&model), ["go"; 10]).account(&account).budget(tokens(3000)).await.unwrap();
    assert_eq!((report.output.status, account.balance().tokens_spent), (Status::Partial, model.billed()));
    assert!(model.billed() <= 3000 && !report.account_ran_out);
}

#[tokio::test(start_paused = true)]
async fn a_model_with_no_price_cannot_draw_on_money() {
    let model = greedy();
    let report = runtime(&model).run("worker", "go").account(&Account::with_cost(Cost::from_dollars(5.0))).await;
    assert!(matches!(report, Err(StartError::Unpriced(_))));
    assert!(model.requests().is_empty());
}

#[tokio::test(start_paused = true)]
async fn delegations_and_tool_calls_are_counted_across_runs_at_any_depth() {
    let (model, tool) = (play([("mid", vec![to("worker", "go")]), ("worker", vec![call("read")])]), reader("read"));
    let runtime = trio(&model).tool(tool.tool()).cache(false).build().unwrap();
    let account = Account::with_limits(Budget::new().delegations(5).tool_calls(1));
    let mut delegations = Vec::new();
    for _ in 0..4 {
        delegations.push(ask(&runtime, "mid", "go").account(&account).await.unwrap().usage.delegations);
    }
    assert_eq!((delegations, tool.calls().len()), (vec![2, 2, 1, 0], 1));
}
