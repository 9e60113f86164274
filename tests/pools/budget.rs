//! The ceiling, across the wire.

use depute::testing::ScriptedModel;
use depute::*;

use crate::broker::Broker;
use crate::cast::*;
use crate::world::*;

fn ramblers(count: usize) -> impl Iterator<Item = Delegation> {
    (0..count).map(|index| Delegation::new("far", format!("ramble {index}")))
}

#[tokio::test(start_paused = true)]
async fn two_hundred_children_on_three_workers_stay_under_a_limit_and_use_most_of_it() {
    let price = Price::per_million(1.0, 1.0);
    let account = Account::with_tokens(10_000);
    let many = Budget::new().delegations(200);
    for (budget, account) in
        [(many.tokens(10_000), None), (many.cost(Cost::from_micros(10_000)), None), (many, Some(&account))]
    {
        let (broker, there) = (Broker::default(), play([]).priced(price));
        (0..3).for_each(|_| drop(hire(&broker, &there, writer("pay").tool())));
        let runtime = host(&broker, &play([]).priced(price)).build().unwrap();
        let run = runtime.delegate_all(ramblers(200)).budget(budget);
        let report = account.into_iter().fold(run, RunBuilder::account).await.unwrap();
        assert!((9_000..=10_000).contains(&there.billed().get()), "{}", there.billed());
        assert_eq!((report.usage.tokens, report.sessions.len()), (there.billed(), 200));
        assert_eq!(report.account_ran_out, account.is_some());
        assert!(statuses(&report).iter().all(|status| matches!(status, Status::Success | Status::Partial)));
    }
    assert_eq!(account.balance().tokens_held, 0);
}

#[tokio::test(start_paused = true)]
async fn the_counts_of_calls_and_delegations_cover_all_workers() {
    let (broker, pay) = (Broker::default(), writer("pay"));
    let there = play([("far", vec![call("pay"), to("helper", "x")])]);
    (0..2).for_each(|_| drop(hire(&broker, &there, pay.tool())));
    let budget = Budget::new().tool_calls(4).delegations(13);
    let runtime = host(&broker, &play([])).build().unwrap();
    let report = runtime.delegate_all((0..10).map(|_| Delegation::new("far", "go"))).budget(budget).await.unwrap();
    assert_eq!((pay.calls().len(), report.usage.tool_calls, report.usage.delegations), (4, 4, 13));
}

#[tokio::test(start_paused = true)]
async fn a_remote_parent_keeps_its_share_from_its_children() {
    let broker = Broker::default();
    let there = ScriptedModel::new(|request| match (request.posture(), request.turn()) {
        ("far", 0) => Reply::calls((0..3).map(|index| to("helper", &index.to_string()))),
        ("far", _) => Reply::text("all done"),
        _ => Reply::calls([call("read")]).usage(TokenUsage::new(0, 256)),
    });
    hire(&broker, &there, writer("pay").tool());
    let report = ask(&host(&broker, &play([])).build().unwrap(), "far", "go").budget(tokens(20_000)).await.unwrap();
    assert_eq!(statuses(&report), [Status::Success, Status::Partial, Status::Partial, Status::Partial]);
    assert!(report.sessions[1..].iter().map(|session| session.usage.tokens.get()).sum::<u64>() <= 18_000);
}

#[tokio::test(start_paused = true)]
async fn a_workers_model_with_no_price_is_not_free_under_a_limit_on_cost() {
    let (broker, there) = (Broker::default(), play([]));
    hire(&broker, &there, writer("pay").tool());
    let runtime = host(&broker, &play([]).priced(Price::per_million(1.0, 1.0))).build().unwrap();
    let report = ask(&runtime, "far", "go").budget(Budget::new().cost(Cost::from_micros(1 << 30))).await.unwrap();
    assert_says(&report.output.error, "no known price");
    assert!(there.requests().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_workers_own_budget_narrows_each_job() {
    let (broker, there) = (Broker::default(), ScriptedModel::new(|_| Reply::calls([call("read")])));
    let worker = machine(&broker.link(), &there, writer("pay").tool()).build().unwrap().worker("gpu");
    employ(worker.prepare(async |_, run| Ok(run.budget(Budget::new().tool_calls(2)))));
    let output = ask(&host(&broker, &play([])).build().unwrap(), "far", "go").await.unwrap().output;
    assert_eq!((output.status, output.tool_calls_used), (Status::Partial, 2));
}
