//! What a resumed run keeps, and what the host can still change.

use std::future::pending;
use std::sync::Arc;

use depute::journal::{Query, RunState, Settlement, StoreError};
use depute::testing::{RecordedTool, ScriptedModel};
use depute::*;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::cast::*;
use crate::disk::Disk;

/// Starts a run, and sets it aside after so many seconds.
pub(crate) async fn interrupt(run: RunBuilder, after: u64) -> RunId {
    let run = run.start().await.unwrap();
    let id = run.id();
    sleep(secs(after)).await;
    run.suspend();
    assert!(run.await.resumable);
    id
}

fn hanging() -> ScriptedModel {
    ScriptedModel::from_async(|_| pending())
}

pub(crate) fn paying() -> ScriptedModel {
    play([("lead", vec![to("worker", "go")]), ("worker", vec![call("pay")])])
}

/// A run that stopped while `pay` was under way, and the key of that write.
pub(crate) async fn cut_in_a_write(disk: &Disk) -> (RunId, String) {
    let runtime = trio(&paying()).tool(slow("pay", 9999)).journal(disk.journal()).build().unwrap();
    let id = interrupt(runtime.run("lead", "go"), 1).await;
    let mut stored = disk.journal().read(id).await.unwrap().unwrap();
    assert_eq!((stored.summary.state, stored.interrupted.len()), (RunState::Interrupted, 1));
    (id, stored.interrupted.remove(0).key)
}

async fn settled(settlement: Option<Settlement>) -> (usize, String, Vec<WriteOutcome>) {
    let (disk, model, pay) = (Disk::default(), paying(), writer("pay"));
    let (id, key) = cut_in_a_write(&disk).await;
    let runtime = trio(&model).tool(pay.tool()).journal(disk.journal()).build().unwrap();
    let report = settlement.into_iter().fold(runtime.resume(id), |run, it| run.settle(&key, it)).await.unwrap();
    assert_eq!(report.output.status, Status::Success);
    assert!(report.writes.iter().all(|write| write.key == key));
    (pay.calls().len(), results(&model, "worker").remove(0), report.writes.iter().map(|write| write.outcome).collect())
}

#[tokio::test(start_paused = true)]
async fn an_interrupted_write_is_outcome_unknown_unless_the_host_settles_it() {
    let (runs, told, outcomes) = settled(None).await;
    assert_eq!((runs, outcomes), (0, vec![WriteOutcome::Unknown]));
    assert_says(&told, "outcome unknown");
    let happened = Settlement::Happened("receipt 7".to_owned());
    assert_eq!(settled(Some(happened)).await, (0, "receipt 7".to_owned(), vec![WriteOutcome::Done]));
    assert_eq!(settled(Some(Settlement::Run)).await, (1, "written".to_owned(), vec![WriteOutcome::Done]));
}

#[tokio::test(start_paused = true)]
async fn settling_a_write_that_there_is_not_changes_nothing() {
    let disk = Disk::default();
    let (id, _) = cut_in_a_write(&disk).await;
    let (runtime, before) =
        (trio(&paying()).tool(writer("pay").tool()).journal(disk.journal()).build().unwrap(), disk.records());
    assert_says(&runtime.resume(id).settle("typo", Settlement::Run).await.unwrap_err().to_string(), "typo");
    assert_eq!(disk.records(), before);
    assert_eq!(runtime.resume(id).await.unwrap().output.status, Status::Success);
}

struct Stalls;

impl Hook for Stalls {
    async fn before_call(&self, _: &Caller, _: &mut ToolCall) -> Result<(), Veto> {
        pending().await
    }
}

#[tokio::test(start_paused = true)]
async fn a_child_that_a_resume_has_yet_to_take_up_is_queued_and_not_ended() {
    let disk = Disk::default();
    let (id, _) = cut_in_a_write(&disk).await;
    let runtime = trio(&paying()).hook(Stalls).journal(disk.journal()).build().unwrap();
    let run = runtime.resume(id).start().await.unwrap();
    assert_eq!(run.snapshot()[1].activity, depute::Activity::Queued);
}

#[tokio::test(start_paused = true)]
async fn an_idempotent_call_runs_again_with_the_same_key_and_is_listed_once() {
    let (disk, keys) = (Disk::default(), Arc::new(Mutex::new(Vec::new())));
    let seen = keys.clone();
    let pay = Tool::with_caller("pay", "", move |_: Value, caller: Caller| {
        seen.lock().push(caller.idempotency_key().unwrap());
        async {
            sleep(secs(600)).await;
            Ok("paid")
        }
    });
    let runtime = trio(&paying()).tool(pay.effect(Effect::Idempotent)).journal(disk.journal()).build().unwrap();
    let report = runtime.resume(interrupt(runtime.run("lead", "go"), 1).await).await.unwrap();
    let keys = keys.lock();
    assert_eq!((keys.len(), &keys[0]), (2, &keys[1]));
    assert_eq!(report.writes.iter().map(|write| write.outcome).collect::<Vec<_>>(), [WriteOutcome::Done]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_runs_again_counts_once() {
    for effect in [Effect::Read, Effect::Idempotent] {
        let (disk, model) = (Disk::default(), paying());
        let runtime = trio(&model).tool(slow("pay", 600).effect(effect)).journal(disk.journal()).build().unwrap();
        let id = interrupt(runtime.run("lead", "go").budget(Budget::new().tool_calls(1)), 1).await;
        let report = runtime.resume(interrupt(runtime.resume(id), 1).await).await.unwrap();
        assert_eq!((report.usage.tool_calls, results(&model, "worker")), (1, vec!["finished".to_owned()]));
        let stored = disk.journal().read(id).await.unwrap().unwrap().report;
        assert_eq!((stored.usage, stored.writes), (report.usage, report.writes));
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_in_flight_at_a_crash_is_charged_its_hold_and_sent_again() {
    let (disk, model) = (Disk::default(), play([]));
    let worker = || [Posture::new("worker").max_output_tokens(1000)];
    let frozen = team(&hanging(), worker()).journal(disk.journal()).build().unwrap();
    let run = frozen.run("worker", "go").start().await.unwrap();
    sleep(secs(1) / 2).await;
    disk.lapse();
    let usage = team(&model, worker()).journal(disk.journal()).build().unwrap().resume(run.id()).await.unwrap().usage;
    assert!(usage.estimated_tokens > 1000 && usage.requests == 2, "{usage:?}");
    assert_eq!(usage.tokens, usage.estimated_tokens + model.billed());
}

#[tokio::test(start_paused = true)]
async fn an_owner_that_wakes_after_its_run_was_taken_starts_nothing_more() {
    let (disk, pay) = (Disk::default(), writer("pay"));
    let model = ScriptedModel::from_async(|_| async {
        sleep(secs(1) / 2).await;
        Ok(Reply::calls([call("pay")]))
    });
    let runtime = trio(&model).tool(pay.tool()).journal(disk.journal()).build().unwrap();
    let run = runtime.run("lead", "go").start().await.unwrap();
    sleep(secs(1) / 4).await;
    disk.lapse();
    let report = run.await;
    assert_eq!((pay.calls().len(), model.requests().len(), report.resumable), (0, 1, true));
    assert_says(&report.output.error, "another owner");
}

#[tokio::test(start_paused = true)]
async fn a_full_disk_stops_the_run_before_its_first_request_and_says_so() {
    let (disk, model) = (Disk::default(), paying());
    disk.fail_after(0, false);
    let runtime = trio(&model).journal(disk.journal()).build().unwrap();
    assert_says(&runtime.run("lead", "go").start().await.unwrap_err().to_string(), "the disk is full");
    let run = runtime.open().start().await.unwrap();
    disk.fail_after(0, false);
    let _ = run.start_child(Delegation::new("worker", "go")).await;
    let output = run.await.output;
    assert_eq!((output.status, model.requests().len()), (Status::Error, 0));
    assert_says(&output.error, "the journal failed: the disk is full");
}

#[tokio::test(start_paused = true)]
async fn a_deadline_counts_only_running_time() {
    let disk = Disk::default();
    let runtime = trio(&hanging()).journal(disk.journal()).build().unwrap();
    let id = interrupt(runtime.run("lead", "go").budget(Budget::new().timeout(secs(100))), 60).await;
    sleep(secs(10_000)).await;
    let since = tokio::time::Instant::now();
    let output = runtime.resume(id).await.unwrap().output;
    assert_eq!((output.status, since.elapsed().as_secs(), output.elapsed.as_secs()), (Status::Timeout, 40, 100));
}

#[tokio::test(start_paused = true)]
async fn a_session_keeps_its_posture_and_gains_no_tool() {
    let (disk, model) = (Disk::default(), play([("lead", vec![call("new")])]));
    let before = team(&hanging(), [Posture::new("lead").system("old")]).tool(reader("read").tool());
    let id = interrupt(before.journal(disk.journal()).build().unwrap().run("lead", "go"), 1).await;
    let new = reader("new");
    let after = team(&model, [Posture::new("lead").system("edited")]).tools([reader("read").tool(), new.tool()]);
    after.journal(disk.journal()).build().unwrap().resume(id).await.unwrap();
    assert_eq!((model.requests()[0].system(), new.calls().len()), ("old", 0));
    assert!(offered(&model, "lead").contains(&"read".to_owned()));
}

struct Undecided(Arc<Mutex<Vec<Value>>>, bool);

impl Approver for Undecided {
    async fn approve(&self, approval: &Approval) -> Result<(), Veto> {
        self.0.lock().push(json!(approval.caller.idempotency_key()));
        if self.1 { pending().await } else { Ok(()) }
    }
}

/// A run that waits for the approval of `pay`, and what the approver was asked.
async fn cut_in_an_approval(disk: &Disk) -> (RunId, Arc<Mutex<Vec<Value>>>) {
    let asked = Arc::new(Mutex::new(Vec::new()));
    let runtime = trio(&paying()).tool(writer("pay").tool()).approver(Undecided(asked.clone(), true));
    (interrupt(runtime.journal(disk.journal()).build().unwrap().run("lead", "go"), 1).await, asked)
}

#[tokio::test(start_paused = true)]
async fn a_pending_approval_is_asked_again() {
    let (disk, pay) = (Disk::default(), writer("pay"));
    let (id, asked) = cut_in_an_approval(&disk).await;
    let runtime = trio(&paying()).tool(pay.tool()).approver(Undecided(asked.clone(), false));
    runtime.journal(disk.journal()).build().unwrap().resume(id).await.unwrap();
    let asked = asked.lock();
    assert_eq!((pay.calls().len(), asked.len(), &asked[0]), (1, 2, &asked[1]));
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_has_gone_or_been_withdrawn_is_refused() {
    for withdrawn in [false, true] {
        let (disk, model, pay): (_, _, RecordedTool) = (Disk::default(), paying(), writer("pay"));
        let (id, _) = cut_in_an_approval(&disk).await;
        let runtime = trio(&model).tools(withdrawn.then(|| pay.tool())).journal(disk.journal()).build().unwrap();
        let run =
            if withdrawn { runtime.resume(id).capabilities(["lead", "mid", "worker"]) } else { runtime.resume(id) };
        assert_eq!((run.await.unwrap().output.status, pay.calls().len()), (Status::Success, 0));
        assert_says(&results(&model, "worker")[0], "not allowed");
    }
}

#[tokio::test(start_paused = true)]
async fn the_hosts_own_delegations_go_on_where_they_were() {
    let (disk, model) = (Disk::default(), play([]));
    let runtime = trio(&model).journal(disk.journal()).build().unwrap();
    let all = ["quick", "sleep 10", "fail"].map(|task| Delegation::new("worker", task));
    let report = runtime.resume(interrupt(runtime.delegate_all(all), 1).await).await.unwrap();
    let statuses: Vec<_> = report.delegated.iter().map(|result| result.as_ref().unwrap().status).collect();
    assert_eq!(statuses, [Status::Success, Status::Success, Status::Error]);
    assert_eq!((model.requests().len(), report.usage.delegations), (4, 3));
}

#[tokio::test(start_paused = true)]
async fn a_replica_takes_over_what_another_hands_over_and_bills_it_once() {
    let (disk, bills) = (Disk::default(), Arc::new(Mutex::new(Vec::new())));
    let [old, new] = [hanging(), play([])].map(|model| {
        let bills = bills.clone();
        let sink = move |report: Report| {
            bills.lock().push(report.output.result);
            async {}
        };
        trio(&model).journal(disk.journal()).on_finish(sink).build().unwrap()
    });
    let _run = old.run("lead", "go").note(json!("acme")).start().await.unwrap();
    let taking = new.take_over(async |stored, run| (stored.note == "acme").then_some(run));
    let (taken, ()) = tokio::join!(taking, async {
        old.hand_over(secs(5)).await;
        sleep(secs(5)).await;
        new.shutdown(secs(0)).await;
    });
    assert_eq!((taken, bills.lock().clone()), (Ok(()), vec!["go done".to_owned()]));
    assert_eq!(disk.journal().runs(Query::default()).await.unwrap()[0].status, Some(Status::Success));
}

#[tokio::test(start_paused = true)]
async fn a_damaged_or_newer_record_is_refused_and_left_as_it_is() {
    type Damage = fn(&mut Vec<String>);
    let damages: [(Damage, _); 3] = [
        (|records| records[1].truncate(30), "damaged"),
        (|records| records[1] = r#"{"v":2,"what":"new"}"#.to_owned(), "format 2"),
        (|records| drop(records.remove(0)), "damaged"),
    ];
    for (damage, cause) in damages {
        let disk = Disk::default();
        let (id, _) = cut_in_a_write(&disk).await;
        disk.rewrite(damage);
        let (runtime, before) = (trio(&play([])).journal(disk.journal()).build().unwrap(), disk.records());
        assert!(matches!(disk.journal().read(id).await, Err(StoreError::Unreadable(_))));
        assert_says(&runtime.resume(id).await.unwrap_err().to_string(), cause);
        assert_eq!(disk.records(), before);
    }
}

#[tokio::test(start_paused = true)]
async fn the_journal_grows_linearly_with_the_turns() {
    let size = async |turns: u32| {
        let model =
            ScriptedModel::new(
                move |it| if it.turn() < turns { Reply::calls([call("read")]) } else { Reply::text("end") },
            );
        let disk = Disk::default();
        let runtime = trio(&model).tool(reader("read").tool()).journal(disk.journal()).build().unwrap();
        let report = runtime.run("lead", "go").budget(Budget::new().turns(turns + 1)).await.unwrap();
        assert_eq!(report.output.status, Status::Success);
        disk.records().concat().len()
    };
    assert!(size(300).await < size(30).await * 11);
}
