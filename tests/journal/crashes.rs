//! A tree that writes and steers, whose store fails at seeded commits until it gets to its end.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use depute::testing::ScriptedModel;
use depute::*;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::cast::*;
use crate::disk::Disk;

fn parsed(request: &Request) -> Vec<Value> {
    request.results().map(|result| serde_json::from_str(result).unwrap()).collect()
}

fn results_of(outputs: &[Value]) -> String {
    let mut results: Vec<_> = outputs.iter().map(|output| output["Result"].as_str().unwrap_or("?")).collect();
    results.sort_unstable();
    results.join(",")
}

fn reply(request: &Request) -> Reply {
    let task = request.task();
    let start = |task| ToolCall::new("delegate_start", json!({"posture": "worker", "task": task}));
    let is_continued = request.messages().iter().filter(|message| matches!(message, Message::User(_))).count() > 1;
    match (request.posture(), request.turn()) {
        ("lead", 0) => Reply::calls([to("worker", "a"), to("mid", "m"), to("boss", "s"), call("pay")]),
        ("lead", _) => {
            Reply::text(results_of(&request.results().take(3).map(|it| it.parse().unwrap()).collect::<Vec<_>>()))
        }
        ("mid", 0) => Reply::calls([to("worker", "b"), to("worker", "c")]),
        ("mid", _) => Reply::text(results_of(&parsed(request))),
        ("boss", 0) => Reply::calls([start("d"), start("e")]),
        ("boss", 1) => Reply::calls([ToolCall::new("delegate_wait", json!({"mode": "all"}))]),
        ("boss", 2) => {
            let outputs = &parsed(request)[0];
            assert_eq!(results_of(outputs.as_array().unwrap()), "d,e");
            Reply::calls([ToolCall::new(
                "delegate_continue",
                json!({"id": outputs[0]["SubSessionID"], "task": "more"}),
            )])
        }
        ("boss", _) => Reply::text(results_of(&parsed(request))),
        _ if is_continued => Reply::text("continued"),
        (_, 0) => Reply::calls([call("pay"), call("read"), call("put")]),
        (_, 1) => Reply::calls([call("pay")]),
        _ => Reply::text(task),
    }
}

/// The requests whose replies the journal has.
fn answered(disk: &Disk) -> BTreeSet<(String, u64)> {
    let records = disk.records().into_iter().map(|record| serde_json::from_str::<Value>(&record).unwrap());
    records
        .filter_map(|it| Some((it["of"].as_str()?.to_owned(), it["fact"]["Step"]["Replied"]["turn"].as_u64()?)))
        .collect()
}

struct Story {
    report: Report,
    billed: u64,
    lives: usize,
}

async fn live_through(seed: u64, limit: u64) -> Story {
    let (disk, mut dice, id) = (Disk::slow(seed), fastrand::Rng::with_seed(seed), RunId::random());
    let (paid, sunk) = (Arc::new(Mutex::new(BTreeMap::<String, u32>::new())), Arc::new(Mutex::new(Vec::new())));
    let mut billed = 0;
    for lives in 1..1000 {
        let pace = Mutex::new(dice.fork());
        let model = ScriptedModel::from_async(move |request| {
            let delay = Duration::from_millis(pace.lock().u64(..50));
            async move {
                sleep(delay).await;
                Ok(reply(&request))
            }
        });
        let (ledger, sink) = (paid.clone(), sunk.clone());
        let pay = Tool::with_caller("pay", "", move |_: Value, caller: Caller| {
            *ledger.lock().entry(caller.idempotency_key().unwrap()).or_default() += 1;
            async {
                sleep(Duration::from_millis(10)).await;
                Ok("paid")
            }
        });
        let named = |name| Posture::new(name).inherit_tools().max_output_tokens(200);
        let postures = [
            named("lead"),
            named("mid").delegates(["worker"]),
            named("boss").delegates(["worker"]).background_children(true),
            named("worker"),
        ];
        let runtime = team(&model, postures)
            .tools([pay, reader("read").tool(), writer("put").tool().effect(Effect::Idempotent)])
            .journal(disk.journal())
            .on_finish(move |report| {
                sink.lock().push(report);
                async {}
            })
            .build()
            .unwrap();

        let (recorded, is_crash) = (answered(&disk), dice.u8(..4) > 0);
        disk.fail_after(if is_crash { dice.usize(..16) } else { usize::MAX }, dice.bool());
        let mut run = match runtime.run("lead", "go").id(id).budget(tokens(limit)).start().await {
            Err(StartError::Store(_)) if model.requests().is_empty() => continue,
            started => started.unwrap(),
        };
        let report = tokio::select! {
            biased;
            report = &mut run => report,
            () = sleep(Duration::from_millis(dice.u64(..200))), if !is_crash => {
                run.suspend();
                run.await
            }
        };
        billed += model.billed().get();
        for request in model.requests() {
            let asked = (request.session().to_string(), request.turn().into());
            assert!(!recorded.contains(&asked), "seed {seed}: a recorded call was repeated");
        }
        if report.resumable {
            assert!(sunk.lock().is_empty(), "seed {seed}: a run that goes on was billed");
            continue;
        }
        let listed: BTreeSet<_> = report.writes.iter().map(|write| &write.key).collect();
        for (key, times) in paid.lock().iter() {
            assert!(*times == 1 && listed.contains(key), "seed {seed}: a write ran {times} times, or is not listed");
        }
        // A run whose last commit was stored but not acknowledged only gives its report to who attaches.
        assert!(sunk.lock().len() == 1 || model.requests().is_empty(), "seed {seed}");
        let own: u64 = report.sessions.iter().map(|session| session.usage.tokens.get()).sum();
        assert_eq!(own, report.usage.tokens.get(), "seed {seed}: the bills do not add up");
        let stored = disk.journal().read(id).await.unwrap().unwrap().report;
        assert_eq!((stored.usage, &stored.output.result), (report.usage, &report.output.result), "seed {seed}");
        return Story { report, billed, lives };
    }
    panic!("seed {seed}: the run never ends");
}

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("DEPUTE_SEEDS").map_or(60, |seeds| seeds.parse().unwrap())
}

#[tokio::test(start_paused = true)]
async fn a_tree_comes_to_the_same_answer_through_any_crashes_and_repeats_no_write_or_recorded_call() {
    let mut resumes = 0;
    for seed in seeds() {
        let Story { report, billed, lives } = live_through(seed, 10_000_000).await;
        let output = &report.output;
        assert_eq!(
            (output.status, &*output.result),
            (Status::Success, "a,b,c,continued"),
            "seed {seed}: {}",
            output.error
        );
        assert_eq!((report.usage.delegations, report.sessions.len()), (8, 9), "seed {seed}");
        assert!(billed <= report.usage.tokens.get(), "seed {seed}: a request was never charged");
        resumes += lives - 1;
    }
    assert!(resumes > seeds().count() * 3, "too few crashes to show anything: {resumes}");
}

#[tokio::test(start_paused = true)]
async fn the_ceiling_holds_over_all_the_lives_of_a_run() {
    let mut partial = 0;
    for seed in seeds() {
        let limit = 2000 + seed % 60 * 400;
        let Story { report, billed, .. } = live_through(seed, limit).await;
        assert!(billed <= report.usage.tokens.get() && report.usage.tokens <= limit, "seed {seed}: {:?}", report.usage);
        partial += usize::from(statuses(&report).contains(&Status::Partial));
    }
    assert!(partial > seeds().count() / 4, "the limit was seldom reached: {partial}");
}
