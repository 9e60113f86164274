//! A remote child has only what both its parent and its worker allow.

use std::future::pending;
use std::sync::Arc;

use parking_lot::Mutex;

use depute::*;

use crate::broker::Broker;
use crate::cast::*;
use crate::world::*;

fn paying() -> testing::ScriptedModel {
    play([("far", vec![call("pay")])])
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_the_run_does_not_hold_is_refused_before_anything_is_queued() {
    let (broker, pay) = (Broker::default(), writer("pay"));
    hire(&broker, &paying(), pay.tool());
    let runtime = host(&broker, &play([])).build().unwrap();
    let report = ask(&runtime, "far", "go").capabilities(["far", "helper", "read"]).await.unwrap();
    assert!(matches!(&report.delegated[0], Err(Refusal::ExceedsParent { missing, .. }) if *missing == ["pay".into()]));
    assert_eq!((broker.traffic(), pay.calls().len()), ("[]".to_owned(), 0));
}

#[tokio::test(start_paused = true)]
async fn a_worker_grants_neither_its_other_tools_nor_those_that_it_withholds() {
    let (broker, pay, wipe) = (Broker::default(), writer("pay"), writer("wipe"));
    let there = play([("far", vec![call("pay"), call("wipe"), to("helper", "x")]), ("helper", vec![call("wipe")])]);
    let worker = machine(&broker.link(), &there, pay.tool()).tool(wipe.tool()).build().unwrap().worker("gpu");
    employ(worker.prepare(async |_, run| Ok(run.capabilities(["read", "wipe", "helper"]))));
    let report = ask(&host(&broker, &play([])).build().unwrap(), "far", "go").await.unwrap();
    assert_eq!(statuses(&report), [Status::Success; 2]);
    assert_eq!(
        (offered(&there, "far"), offered(&there, "helper")),
        (vec!["delegate".into(), "read".into()], vec!["read".into()])
    );
    assert_eq!((pay.calls().len(), wipe.calls().len()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_worker_refuses_a_posture_of_another_version_and_a_tool_that_it_lacks() {
    let changed = |place: usize| {
        let mut postures = postures();
        postures[place] = postures[place].clone().system("changed");
        postures
    };
    for (postures, tool, why) in [
        (changed(1), "pay", "of the posture `far`, not"),
        (changed(2), "pay", "of the posture `helper`, not"),
        (postures(), "other", "needs tools that are not registered: pay"),
    ] {
        let (broker, there) = (Broker::default(), paying());
        let tools = [writer(tool).tool(), reader("read").tool()];
        employ(team(&there, postures).tools(tools).pools(broker.link()).build().unwrap().worker("gpu"));
        let output = ask(&host(&broker, &play([])).build().unwrap(), "far", "go").await.unwrap().output;
        assert_eq!((output.status, there.requests().len()), (Status::Error, 0));
        assert_says(&output.error, why);
    }
}

#[tokio::test(start_paused = true)]
async fn the_depth_cap_holds_on_the_worker() {
    let (broker, there) = (Broker::default(), play([("far", vec![to("helper", "x")])]));
    hire(&broker, &there, writer("pay").tool());
    ask(&host(&broker, &play([])).max_depth(1).build().unwrap(), "far", "go").await.unwrap();
    assert_refused(&outputs(&there, "far")[0], "depth cap of 1");
}

#[tokio::test(start_paused = true)]
async fn a_pool_is_never_replaced_by_running_here() {
    let runtime = team(&play([]), postures()).build().unwrap();
    assert!(matches!(ask(&runtime, "far", "go").await.unwrap().delegated[0], Err(Refusal::NoPools { .. })));
    assert_says(&runtime.run("far", "go").await.unwrap_err().to_string(), "a root runs here");
    assert!(matches!(team(&play([]), [Posture::new("x").pool("a.b")]).build(), Err(BuildError::BadName(_))));
}

/// Notes who asks, and then allows, denies or hangs.
#[derive(Clone, Default)]
struct Desk(Option<bool>, Arc<Mutex<Vec<String>>>);

impl Approver for Desk {
    async fn approve(&self, approval: &Approval) -> Result<(), Veto> {
        self.1.lock().push(format!(
            "{} {} {:?}",
            approval.path().join("/"),
            approval.tool,
            approval.caller.idempotency_key()
        ));
        let Some(allows) = self.0 else { return pending().await };
        if allows { Ok(()) } else { Err("not today".into()) }
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_needs_the_approval_of_both_the_worker_and_the_host() {
    for (worker, host_says, runs, asked) in
        [(true, Some(true), 1, 1), (true, Some(false), 0, 1), (true, None, 0, 1), (false, Some(true), 0, 0)]
    {
        let (broker, pay, desk) = (Broker::default(), writer("pay"), Desk(host_says, Arc::default()));
        let there = play([("far", vec![to("helper", "x")]), ("helper", vec![call("pay")])]);
        let machine = machine(&broker.link(), &there, pay.tool()).approver(Desk(Some(worker), Arc::default()));
        employ(machine.build().unwrap().worker("gpu"));
        let runtime = host(&broker, &leading("go")).approver(desk.clone()).build().unwrap();
        let report = runtime.run("lead", "start").budget(Budget::new().timeout(secs(100))).await.unwrap();
        assert_eq!((pay.calls().len(), desk.1.lock().len(), report.writes.len()), (runs, asked, runs));
        assert_eq!(report.output.status, if host_says.is_some() { Status::Success } else { Status::Timeout });
        if let Some(write) = report.writes.first() {
            assert_eq!(desk.1.lock()[0], format!("lead/far/helper pay {:?}", Some(&write.key)));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_a_remote_child_holds_only_to_pass_on_is_not_its_to_call() {
    let postures = || [Posture::new("far").pool("gpu").allowed_tools([]).grant_tools(["pay"])];
    let (broker, there, pay) = (Broker::default(), play([("far", vec![call("pay")])]), writer("pay"));
    employ(team(&there, postures()).tool(pay.tool()).pools(broker.link()).build().unwrap().worker("gpu"));
    ask(&team(&play([]), postures()).pools(broker.link()).build().unwrap(), "far", "go").await.unwrap();
    assert_says(&results(&there, "far")[0], "not allowed here");
    assert!(pay.calls().is_empty());
}
