//! A thousand children on three workers, while the server is restarted, one worker is killed and one is frozen.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use rustix::process::Signal;
use serde_json::Value;

use super::model::{ANSWERING, WRITING};
use super::process::until;
use super::site::{OUTPUT, Site, children};

const CHILDREN: usize = 1000;
/// What a worker takes at a time, by default.
const JOBS: usize = 32;
/// Too little for the two requests of every child, so the last of them race for what is left.
const BUDGET: u64 = 2000 * OUTPUT;

/// The `delegate.complete` events so far.
fn completions(site: &Site) -> Vec<Value> {
    let events = fs::read_to_string(site.world.path("events")).unwrap_or_default();
    let lines = events.lines().filter(|line| line.contains("\"delegate.complete\""));
    lines.filter_map(|line| serde_json::from_str(line).ok()).collect()
}

#[test]
#[ignore = "needs nats-server"]
fn a_thousand_children_end_once_write_once_and_keep_the_budget_through_three_faults() {
    let mut site = Site::new("");
    let mut workers = [(); 3].map(|()| site.worker(""));
    let flags = format!("--max-delegations {CHILDREN} --max-tokens {BUDGET} --events events");
    let mut parent = site.parent(&CHILDREN.to_string(), &flags);

    // Every worker is full when the server dies, and their replies arrive while it is away.
    until("some children have ended", || completions(&site).len() >= 50);
    let holds = workers.each_ref().map(|worker| worker.hold(WRITING));
    let cut_off = holds.each_ref().map(|hold| hold.catch(JOBS)).concat();
    site.server.kill();
    drop(holds);
    workers.iter_mut().for_each(|worker| worker.process.hear("disconnected"));

    // Of their next jobs, the first worker's will have written when it dies. The second will wake to replies that
    // tell it to write. The third is only slow.
    let [killed, frozen, slow] = &mut workers;
    let holds = [killed.hold(ANSWERING), frozen.hold(WRITING), slow.hold(ANSWERING)].map(|it| it.sparing(&cut_off));
    site.server.come_back();
    let [died, lapsed, outlasted] = holds.each_ref().map(|hold| hold.catch(JOBS));
    killed.process.kill();
    frozen.process.signal(Signal::STOP);
    let [_, waking, slowing] = holds;
    drop(waking);
    let failures = || completions(&site).iter().filter(|event| event["status"] == "error").count();
    until("the parent has given up on both", || failures() >= 2 * JOBS);
    let written_before = frozen.written().len();
    frozen.process.signal(Signal::CONT);
    until("the worker that was frozen works again", || frozen.written().len() > written_before);
    drop(slowing);

    let report = parent.end(0).json();
    frozen.drain().assert_says("lost touch with the owner of a job");
    slow.drain();

    // Each delegation ended once, and as its fault dictates.
    let by_task: BTreeMap<_, _> = children(&report).iter().map(|it| (it["task"].as_str().unwrap(), it)).collect();
    let completed = completions(&site);
    let sessions: BTreeSet<_> = completed.iter().map(|event| event["sub_session_id"].as_str().unwrap()).collect();
    assert_eq!([children(&report).len(), by_task.len(), completed.len(), sessions.len()], [CHILDREN; 4]);
    let with = |status: &str| -> BTreeSet<_> {
        by_task.iter().filter(|(_, child)| child["status"] == status).map(|(task, _)| task.to_string()).collect()
    };
    let [successes, errors, partials] = ["success", "error", "partial"].map(with);
    assert_eq!(errors, died.iter().chain(&lapsed).cloned().collect());
    assert!(cut_off.iter().chain(&outlasted).all(|child| successes.contains(child)));
    assert_eq!(successes.len() + errors.len() + partials.len(), CHILDREN);

    // No write ran twice or unlisted, and none after its lease.
    let ledgers = workers.each_ref().map(|worker| worker.written()).concat();
    let written: BTreeSet<_> = ledgers.iter().collect();
    assert_eq!(ledgers.len(), written.len(), "a write ran twice");
    assert_eq!(ledgers.len(), report["writes"].as_array().unwrap().len());
    assert!(successes.iter().chain(&died).all(|child| written.contains(child)));
    assert!(lapsed.iter().all(|child| !written.contains(child)));
    for child in &died {
        let error = by_task[&**child]["error"].as_str().unwrap();
        assert!(error.contains("died or lost touch") && error.contains(&format!("{child}\\nEND")), "{error}");
    }

    let requests = site.world.requests();
    let asked: BTreeSet<_> = requests.iter().map(|request| (request.task(), request.turn())).collect();
    assert_eq!(asked.len(), requests.len(), "a request was sent twice");
    let billed: u64 = requests.iter().map(|request| 40 + request.max_output()).sum();
    let spent = report["usage"]["tokens"].as_u64().unwrap();
    assert!(billed <= spent && spent <= BUDGET, "billed {billed}, reported {spent}, of {BUDGET}");
    assert!(!partials.is_empty() && billed > BUDGET / 10 * 8, "the budget did not bind: billed {billed}");
    println!("{} succeeded, {} failed, {} ran out; billed {billed}", successes.len(), errors.len(), partials.len());
}
