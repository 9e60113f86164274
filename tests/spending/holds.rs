//! Tools that hold and settle, that have a price, and that tell their progress.

use depute::inbox::ItemKind;
use depute::journal::SpanKind;
use depute::testing::{RecordedTool, ScriptedModel};
use depute::*;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::broker::Broker;
use crate::cast::*;
use crate::disk::Disk;

fn cents(cents: u64) -> Cost {
    Cost::from_micros(cents * 10_000)
}

/// A free model whose `worker` makes these calls.
fn calling(calls: Vec<ToolCall>) -> ScriptedModel {
    play([("worker", calls)]).priced(Price::per_million(0.0, 0.0))
}

/// Holds 5,000 tokens and 10 cents for a second, and settles at the cents of its argument, if it has one.
fn search() -> Tool {
    let run = async |it: Value, caller: Caller| {
        let hold = caller.hold(Funds::new(5000.into(), cents(10))).await?;
        sleep(secs(1)).await;
        it["cents"]
            .as_u64()
            .into_iter()
            .zip([hold])
            .for_each(|(spent, hold)| hold.settle(Funds::new(100.into(), cents(spent))));
        Ok("found")
    };
    Tool::with_caller("search", "", run).read_only()
}

fn searching(spent: Option<u64>) -> ToolCall {
    ToolCall::new("search", json!({"cents": spent}))
}

#[tokio::test(start_paused = true)]
async fn what_is_settled_is_billed_and_a_hold_that_is_not_is_billed_whole() {
    for (spent, tokens, cost, estimated, overrun) in
        [(Some(3), 100, 3, 0, 0), (None, 5000, 10, 5000, 0), (Some(12), 100, 12, 0, 2)]
    {
        let (model, account, disk) = (calling(vec![searching(spent)]), Account::with_cost(cents(100)), Disk::default());
        let runtime = trio(&model).tool(search()).journal(disk.journal()).build().unwrap();
        let report = ask(&runtime, "worker", "go").account(&account).await.unwrap();
        let (usage, stored) = (report.usage, disk.journal().read(report.run_id).await.unwrap().unwrap());
        assert_eq!(
            (usage.tool_tokens.get(), usage.tool_cost, usage.overrun_cost),
            (tokens, cents(cost), cents(overrun))
        );
        assert_eq!(
            (usage.tokens.get(), usage.estimated_tokens.get(), usage.requests),
            (model.billed().get() + tokens, estimated, 2)
        );
        assert_eq!((account.balance().cost_spent, account.balance().cost_held), (cents(cost), cents(0)));
        assert_eq!(stored.report.usage, usage);
        let mut spans = stored.sessions.iter().flat_map(|it| &it.spans);
        assert!(spans.any(|it| matches!(it.kind, SpanKind::Spending { bill, .. } if bill.cost == cents(cost))));
    }
}

#[tokio::test(start_paused = true)]
async fn holds_wait_for_each_other_and_are_refused_at_the_childs_limit_here_and_in_a_pool() {
    for is_in_a_pool in [false, true] {
        let (model, broker) = (calling(vec![searching(Some(4)); 10]), Broker::default());
        let worker = Posture::new("worker").allowed_tools(["search"]);
        let machine = || {
            team(&model, [if is_in_a_pool { worker.clone().pool("gpu") } else { worker.clone() }])
                .tool(search())
                .pools(broker.link())
        };
        let far = machine().build().unwrap().worker("gpu");
        tokio::spawn(async { far.run_until(std::future::pending()).await });
        let child = Delegation::new("worker", "go").budget(Budget::new().cost(cents(25)));
        let usage = machine().build().unwrap().delegate(child).await.unwrap().usage;
        assert_eq!(
            (usage.cost, usage.tool_cost, usage.tokens),
            (cents(16), cents(16), model.billed() + Tokens::from(400))
        );
        let refused = results(&model, "worker").into_iter().filter(|it| it.contains("cost budget cannot pay"));
        assert_eq!(refused.count(), 6);
    }
}

#[tokio::test(start_paused = true)]
async fn a_hold_at_a_crash_stays_charged_and_the_call_that_runs_again_pays_again() {
    let (model, disk) = (calling(vec![searching(Some(3))]), Disk::default());
    let runtime = trio(&model).tool(search()).journal(disk.journal()).build().unwrap();
    let run = runtime.run("worker", "go").start().await.unwrap();
    sleep(secs(1) / 2).await;
    disk.fail_after(0, false);
    let crashed = run.await;
    assert!(crashed.resumable);
    assert_eq!(runtime.resume(crashed.run_id).await.unwrap().usage.cost, cents(13));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_cannot_pay_its_price_does_not_run_and_a_rejected_one_is_free() {
    let (pay, model) = (writer("pay"), calling(vec![call("picky"), call("pay"), call("pay"), call("pay")]));
    let picky =
        Tool::new("picky", "", async |_: Value| Err::<(), _>(ToolError::rejected("bad input"))).price(cents(20));
    let runtime = trio(&model).tools([picky, pay.tool().price(cents(10))]).build().unwrap();
    let report = runtime.run("worker", "go").budget(Budget::new().cost(cents(25))).await.unwrap();
    assert_eq!((pay.calls().len(), report.writes.len(), report.usage.cost), (2, 2, cents(20)));
    assert_says(&results(&model, "worker").concat(), "the call was not made: the cost budget cannot pay");
}

#[tokio::test(start_paused = true)]
async fn a_run_can_pause_for_a_price() {
    let (pay, model) = (writer("pay"), calling(vec![call("pay"); 3]));
    let runtime = trio(&model).tool(pay.tool().price(cents(10))).journal(Disk::default().journal());
    let runtime = runtime.pause_on([ItemKind::Budget]).build().unwrap();
    let waiting = runtime.run("worker", "go").budget(Budget::new().cost(cents(15))).await.unwrap();
    assert_eq!((waiting.waiting.len(), pay.calls().len()), (1, 1));
    let report = runtime.resume(waiting.run_id).raise(Budget::new().cost(cents(30))).await.unwrap();
    assert_eq!((report.output.status, report.usage.cost, pay.calls().len()), (Status::Success, cents(30), 3));
}

#[tokio::test(start_paused = true)]
async fn a_call_cannot_wait_for_its_own_hold_or_spend_after_its_end() {
    let (leak, mut leaked) = tokio::sync::mpsc::unbounded_channel();
    let tool = Tool::with_state("greedy", "", leak, async |_: Value, caller: Caller, leak| {
        let first = caller.hold(cents(10)).await?;
        assert_eq!(caller.hold(cents(10)).await.unwrap_err(), SpendError::Busy);
        assert!(caller.delegate(Delegation::new("mid", "go")).await.is_err());
        first.settle(cents(0));
        caller.hold(cents(10)).await?.settle(cents(1));
        leak.send(caller)?;
        Ok("fine")
    });
    let (tool, model) = (RecordedTool::wrap(tool.price(cents(4))), calling(vec![call("greedy")]));
    let report = trio(&model)
        .tool(tool.tool())
        .build()
        .unwrap()
        .run("worker", "go")
        .budget(Budget::new().cost(cents(14)))
        .await
        .unwrap();
    assert_eq!((results(&model, "worker"), report.usage.cost), (vec!["fine".to_owned()], cents(5)));
    assert_eq!(leaked.recv().await.unwrap().hold(cents(1)).await.unwrap_err(), SpendError::NoCall);
}

#[tokio::test(start_paused = true)]
async fn progress_is_an_event_and_in_the_snapshot_and_a_flood_of_it_is_thinned() {
    let tool = Tool::with_caller("copy", "", async |_: Value, caller: Caller| {
        for file in 1..=1000 {
            caller.progress(format_args!("{file} of 1000"));
            sleep(secs(1) / 100).await;
        }
        Ok("copied")
    });
    let (run, mut events) =
        trio(&calling(vec![call("copy")])).tool(tool).build().unwrap().run("worker", "go").watch().await.unwrap();
    sleep(secs(1) / 2).await;
    assert_eq!(run.snapshot()[0].progress.as_deref(), Some("1 of 1000"));
    let mut messages = Vec::new();
    while let Some(event) = events.next().await {
        if let EventKind::ToolProgress { message, .. } = event.kind {
            messages.push(message);
        }
    }
    assert!((10..=12).contains(&messages.len()) && messages.last().unwrap() == "1000 of 1000", "{messages:?}");
}
