//! `Audit`, `Routes`, `RateLimit` and `Retry`.

use depute::middleware::{Audit, RateLimit, Retry, Routes};
use depute::testing::ScriptedModel;
use depute::*;
use tokio::time::sleep;

use crate::cast::*;
use crate::fixtures::*;

fn audit() -> (Audit, Notes<String>) {
    let notes = Notes::new();
    let records = notes.clone();
    let audit = Audit::new(move |record| {
        let ending = record.result.map_or_else(|_| "refused".to_owned(), |output| output.status.to_string());
        records.add(format!("{} {} {}: {ending}", record.caller.depth(), record.route, record.task.text));
    });
    (audit, notes)
}

#[tokio::test(start_paused = true)]
async fn audit_has_one_record_for_each_delegation_however_it_ends() {
    let model = play([("lead", vec![to("worker", "go"), to("worker", "fail"), to("worker", "hang"), to("mid", "go")])]);
    let (audit, records) = audit();
    let runtime = trio(&model).middleware(audit).middleware(Routes::deny(["mid"])).build().unwrap();
    runtime.run("lead", "go").budget(Budget::new().timeout(secs(5))).await.unwrap();
    let mut records = records.all();
    records.sort();
    assert_eq!(
        records,
        ["0 mid go: refused", "0 worker fail: error", "0 worker go: success", "0 worker hang: timeout"]
    );
}

#[tokio::test(start_paused = true)]
async fn audit_records_a_delegation_that_is_stopped_while_it_waits() {
    let (audit, records) = audit();
    let limit = RateLimit::new(1, secs(60)).max_wait(secs(60));
    let runtime = trio(&play([])).middleware(audit).middleware(limit).build().unwrap();
    ask_all(&runtime, ["a", "b"]).budget(Budget::new().timeout(secs(5))).await.unwrap();
    assert_eq!(records.all(), ["0 worker a: success", "0 worker b: refused"]);
}

#[tokio::test(start_paused = true)]
async fn audit_inside_retry_sees_each_attempt_and_outside_it_only_the_last() {
    let ((outer, delegations), (inner, attempts)) = (audit(), audit());
    let runtime = trio(&play([])).middleware(outer).middleware(Retry::times(2)).middleware(inner).build().unwrap();
    ask(&runtime, "worker", "fail").await.unwrap();
    assert_eq!((delegations.all().len(), attempts.all().len()), (1, 3));
}

#[tokio::test(start_paused = true)]
async fn a_denial_comes_before_any_io_and_costs_nothing() {
    let model = play([]);
    let denying = [
        (trio(&model).middleware(Routes::deny(["worker"])), "`worker`"),
        (trio(&model).middleware(Routes::allow(["mid"])), "one of: mid"),
        (trio(&model).middleware(RateLimit::new(0, secs(1))), "0 delegations"),
    ];
    for (runtime, hint) in denying {
        let report = ask(&runtime.build().unwrap(), "worker", "go").await.unwrap();
        assert_says(denial(&report), hint);
        assert_eq!((report.usage, report.sessions.len(), model.requests().len()), (Usage::default(), 0, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn routes_holds_at_every_depth_and_the_model_reads_why() {
    let model = play([("lead", vec![to("mid", "go")]), ("mid", vec![to("worker", "go")])]);
    let runtime = trio(&model).middleware(Routes::allow(["mid"])).build().unwrap();
    assert_eq!(statuses(&runtime.run("lead", "go").await.unwrap()), [Status::Success; 2]);
    assert_refused(&outputs(&model, "mid")[0], "does not allow `worker`");
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_allows_a_burst_and_then_refills_evenly() {
    let runtime = trio(&play([])).middleware(RateLimit::new(3, secs(30))).build().unwrap();
    for (pause, allowed) in [(0, 3), (9, 0), (1, 1), (600, 3)] {
        sleep(secs(pause)).await;
        let report = ask_all(&runtime, ["go"; 5]).await.unwrap();
        assert_eq!(report.delegated.iter().flatten().count(), allowed, "after {pause} s");
    }
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_by_tenant_spares_the_other_tenants() {
    let limit = RateLimit::new(1, secs(60)).by(|caller| caller.data::<Tenant>().unwrap().0.to_owned());
    let runtime = trio(&play([])).middleware(limit).build().unwrap();
    for (tenant, allowed) in [("acme", true), ("acme", false), ("globex", true)] {
        let report = ask(&runtime, "worker", "go").data(Tenant(tenant)).await.unwrap();
        assert_eq!(report.delegated[0].is_ok(), allowed, "{tenant}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_makes_a_delegation_wait_no_longer_than_it_may() {
    let runtime = trio(&play([])).middleware(RateLimit::new(1, secs(10)).max_wait(secs(25))).build().unwrap();
    let report = ask_all(&runtime, ["go"; 5]).await.unwrap();
    assert_eq!((report.delegated.iter().flatten().count(), report.output.elapsed.as_secs()), (3, 20));
}

#[tokio::test(start_paused = true)]
async fn retry_starts_fresh_children_until_one_succeeds() {
    let attempts = Notes::new();
    let model = ScriptedModel::new(move |request| {
        attempts.add(request.session());
        let refused = Reply::text("").finish(Finish::Refused("not yet".to_owned()));
        if attempts.all().len() < 3 { refused } else { Reply::text("at last") }
    });
    let runtime = trio(&model).middleware(Retry::times(9).delay(secs(2))).build().unwrap();
    let report = ask(&runtime, "worker", "go").await.unwrap();
    assert_eq!(statuses(&report), [Status::Error, Status::Error, Status::Success]);
    assert_eq!((&*report.output.result, report.usage.tokens), ("at last", model.billed()));
}

#[tokio::test(start_paused = true)]
async fn retry_stops_at_the_budget_and_returns_what_did_happen() {
    let runtime = trio(&play([])).middleware(Retry::times(9)).build().unwrap();
    let report = ask(&runtime, "worker", "fail").budget(Budget::new().delegations(2)).await.unwrap();
    assert_eq!(statuses(&report), [Status::Error; 2]);
    assert_says(&report.output.error, "400 bad request");
}

#[tokio::test(start_paused = true)]
async fn retry_repeats_a_read_but_a_write_only_when_told_to() {
    let (model, retry) = (play([("worker", vec![call("t")])]), Retry::times(2));
    for (tool, retry, calls) in
        [(reader("t"), retry.clone(), 3), (writer("t"), retry.clone(), 1), (writer("t"), retry.despite_writes(), 3)]
    {
        let runtime = trio(&model).tool(tool.tool()).middleware(retry).build().unwrap();
        let report = ask(&runtime, "worker", "fail").await.unwrap();
        assert_eq!((report.output.status, tool.calls().len()), (Status::Error, calls));
    }
}

#[tokio::test(start_paused = true)]
async fn retry_takes_a_timeout_only_when_told_to() {
    let on_timeout = Retry::times(1).when(|output| output.status == Status::Timeout);
    for (retry, attempts) in [(Retry::times(1), 1), (on_timeout, 2)] {
        let runtime = trio(&play([])).middleware(retry).build().unwrap();
        let hang = Delegation::new("worker", "hang").budget(Budget::new().timeout(secs(1)));
        assert_eq!(statuses(&runtime.delegate(hang).await.unwrap()), vec![Status::Timeout; attempts]);
    }
}
