//! Seeded stories in which frames are lost, workers are cut off and the parent's store fails, all at once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use depute::testing::ScriptedModel;
use depute::*;
use serde_json::Value;
use tokio::time::sleep;

use crate::broker::Broker;
use crate::cast::*;
use crate::disk::Disk;
use crate::world::*;

const JOBS: usize = 8;

async fn story(seed: u64) -> Report {
    let (broker, disk, mut dice) = (Broker::default(), Disk::slow(seed), fastrand::Rng::with_seed(seed));
    broker.lose([0.0, 0.05, 0.25][dice.usize(..3)], seed);
    if dice.bool() {
        broker.deliver_twice();
    }
    let (pace, paid) = (Mutex::new(dice.fork()), Arc::new(Mutex::new(BTreeMap::<String, u32>::new())));
    let there = ScriptedModel::from_async(move |request| {
        let pause = Duration::from_millis(pace.lock().u64(..3000));
        async move {
            sleep(pause).await;
            Ok(match (request.posture(), request.turn()) {
                ("far", 0) => Reply::calls([call("pay"), to("helper", "a"), to("helper", "b")]),
                ("helper", 0) => Reply::calls([call("pay"), call("read")]),
                _ => Reply::text("done").usage(TokenUsage::new(0, 256)),
            })
        }
    });
    let record = paid.clone();
    let pay = Tool::with_caller("pay", "", move |_: Value, caller: Caller| {
        *record.lock().entry(caller.idempotency_key().unwrap()).or_default() += 1;
        async { Ok("paid") }
    });
    for _ in 0..3 {
        let (link, from, time) = (broker.link(), dice.u64(..20_000), dice.u64(..25_000));
        employ(machine(&link, &there, pay.clone()).cache(false).build().unwrap().worker("gpu").max_jobs(2));
        tokio::spawn(async move {
            sleep(Duration::from_millis(from)).await;
            link.cut(true);
            sleep(Duration::from_millis(time)).await;
            link.cut(false);
        });
    }

    let (id, limit) = (RunId::random(), [5_000, 1_000_000][dice.usize(..2)]);
    let report = loop {
        if dice.u8(..3) > 0 {
            disk.fail_after(dice.usize(1..150), dice.bool());
        }
        let runtime = host(&broker, &play([])).journal(disk.journal()).build().unwrap();
        let run = runtime.delegate_all((0..JOBS).map(|_| Delegation::new("far", "go"))).id(id).budget(tokens(limit));
        match run.await {
            Ok(report) if !report.resumable => break report,
            _ => sleep(Duration::from_millis(dice.u64(..12_000))).await,
        }
    };
    let started = (there.requests().len(), paid.lock().len());
    sleep(secs(120)).await;

    assert_eq!((there.requests().len(), paid.lock().len()), started, "{seed}: something started after the end");
    assert!(there.billed() <= report.usage.tokens && report.usage.tokens <= limit, "{seed}: {:?}", report.usage);
    let is_listed = |key: &String| report.writes.iter().any(|write| write.key == *key);
    assert!(paid.lock().iter().all(|(key, &times)| times == 1 && is_listed(key)), "{seed}");
    let asked: BTreeSet<_> = there.requests().iter().map(|request| (request.session(), request.turn())).collect();
    assert_eq!(asked.len(), there.requests().len(), "{seed}: a request was repeated");
    assert_eq!(report.sessions.iter().filter(|session| session.depth == 1).count(), JOBS, "{seed}");
    let stored = disk.journal().read(id).await.unwrap().unwrap();
    assert_eq!((stored.report.usage, &stored.report.writes.len()), (report.usage, &report.writes.len()), "{seed}");
    assert!(stored.sessions.iter().all(|session| session.ended), "{seed}");
    report
}

#[test]
fn the_promises_hold_in_a_storm() {
    let seeds = std::env::var("DEPUTE_STORM_SEEDS").map_or(30, |seeds| seeds.parse().unwrap());
    let mut endings = std::collections::HashSet::new();
    for seed in 0..seeds {
        let tokio = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        endings.extend(statuses(&tokio.block_on(story(seed))));
    }
    assert!([Status::Success, Status::Partial, Status::Error].iter().all(|status| endings.contains(status)));
}
