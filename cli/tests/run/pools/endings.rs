//! Jobs whose parent, worker or server goes away.

use std::thread;
use std::time::Duration;

use rustix::process::Signal;

use super::model::{ANSWERING, WRITING};
use super::process::until;
use super::site::{Site, children, succeeds};

#[test]
#[ignore = "needs nats-server"]
fn a_parent_that_is_killed_and_resumed_attaches_to_the_jobs_that_still_run() {
    let site = Site::new("");
    let worker = site.worker("--max-jobs 3");
    let (hold, mut parent) = (worker.hold(WRITING), site.parent("5", ""));
    hold.catch(3);
    parent.kill();
    drop(hold);
    succeeds(site.resume(""), 5);
    assert_eq!((worker.written().len(), site.world.request_count()), (5, 2 + 2 * 5));
}

#[test]
#[ignore = "needs nats-server"]
fn a_parent_that_is_resumed_late_collects_the_result_that_was_left_for_it() {
    let site = Site::new("");
    let mut worker = site.worker("");
    let (hold, mut parent) = (worker.hold(ANSWERING), site.parent("1", "--worker-lease 6s"));
    hold.catch(1);
    parent.kill();
    drop(hold);
    worker.process.hear("leaving its ending");
    worker.drain();
    assert_eq!(children(&succeeds(site.resume(""), 1).json())[0]["result"], "child0");
    assert_eq!((worker.written().len(), site.world.request_count()), (1, 4));
}

#[test]
#[ignore = "needs nats-server"]
fn with_no_worker_the_child_ends_and_says_so_and_a_later_worker_does_not_start_it() {
    let site = Site::new("");
    let report = site.parent("1", "--worker-lease 2s").end(0).json();
    let child = &children(&report)[0];
    assert_eq!(child["status"], "error");
    assert_eq!(
        child["error"],
        "the pool `yard` has had no worker for 2s, or is out of reach, so the job never started"
    );

    let worker = site.worker("--max-jobs 1");
    succeeds(site.parent("1", ""), 1);
    assert_eq!(worker.written().len(), 1);
}

#[test]
#[ignore = "needs nats-server"]
fn sigterm_lets_a_workers_jobs_end_and_leaves_the_rest_to_another() {
    let site = Site::new("");
    let mut first = site.worker("--max-jobs 2");
    let (hold, parent) = (first.hold(WRITING), site.parent("5", ""));
    hold.catch(2);
    first.process.signal(Signal::TERM);
    first.process.hear("finishing 2 jobs");
    drop(hold);
    first.process.end(0);
    let second = site.worker("");
    succeeds(parent, 5);
    assert_eq!((first.written().len(), second.written().len()), (2, 3));
}

#[test]
#[ignore = "needs nats-server"]
fn a_cancel_stops_the_job_that_runs_and_those_in_the_queue_never_start() {
    let site = Site::new("");
    let (worker, queue) = (site.worker("--max-jobs 1"), site.server.tap("depute.queue.>"));
    let (hold, mut parent) = (worker.hold(WRITING), site.parent("3", "--no-journal"));
    hold.catch(1);
    until("all are queued", || queue.heard().matches("MSG depute.queue.").count() >= 3);
    parent.signal(Signal::INT);
    let report = parent.end(130).json();
    assert!(children(&report).iter().map(|child| &child["status"]).eq(["cancelled"; 3].iter()), "{report}");
    drop(hold);

    // The queue is in order, so the worker has drawn those two before it gets this one.
    succeeds(site.parent("1", ""), 1);
    assert_eq!((worker.written().len(), site.world.request_count()), (1, 2 + 4));
}

#[test]
#[ignore = "needs nats-server"]
fn a_server_that_comes_back_without_its_data_loses_no_job() {
    let mut site = Site::new("max_payload: 8192");
    let worker = site.worker("--max-jobs 1");
    // Each is too large for a message, so the object store is needed again too.
    let (hold, parent) = (worker.hold(WRITING), site.parent("2 10000", "--worker-lease 9s"));
    hold.catch(1);
    site.server.kill();
    site.server.lose_data();
    site.server.come_back();
    drop(hold);
    succeeds(parent, 2);
    assert_eq!(worker.written().len(), 2);
}

#[test]
#[ignore = "needs nats-server"]
fn an_outage_costs_only_time_and_is_not_logged_again_for_each_attempt() {
    let mut site = Site::new("");
    let mut worker = site.worker("");
    let (hold, parent) = (worker.hold(WRITING), site.parent("1", "--worker-lease 1m"));
    hold.catch(1);
    site.server.kill();
    drop(hold);
    // Long enough for a dozen attempts.
    thread::sleep(Duration::from_secs(3));
    site.server.come_back();
    succeeds(parent, 1).assert_says("disconnected");
    let said = worker.drain().stderr;
    assert!(said.contains("NATS: connected") && said.lines().count() < 10, "{said}");
}
