//! Each way that a run ends has its exit status, and still a report.

use crate::world::{Reply, World};

#[test]
fn a_provider_that_refuses_is_an_error() {
    let world = World::new(|_| Reply::Refuse);
    assert_eq!(world.run("--json", 1).json()["output"]["Status"], "error");
    let ended = world.run("", 1);
    ended.assert_says("400");
    assert_eq!(ended.stdout, "");
}

#[test]
fn a_budget_too_small_for_a_request_is_partial_and_sends_none() {
    let world = World::new(|_| Reply::Text("done"));
    assert_eq!(world.run("--json --max-tokens 5", 3).json()["output"]["Status"], "partial");
    assert!(world.requests().is_empty());
}

#[test]
fn a_deadline_cuts_a_hung_model() {
    let world = World::new(|_| Reply::Hang);
    assert_eq!(world.run("--json --timeout 200ms", 124).json()["output"]["Status"], "timeout");
}

#[test]
fn the_largest_limits_overflow_nothing() {
    let most = u64::MAX;
    let flags =
        format!("--timeout {most}s --max-tokens {most} --max-delegations {most} --max-concurrency {}", usize::MAX);
    World::new(|_| Reply::Text("done")).run(&flags, 0);
}

#[cfg(unix)]
#[test]
fn a_signal_cancels_the_run_and_the_report_is_still_printed() {
    use std::time::{Duration, Instant};

    use crate::world::PATIENCE;

    for signal in ["INT", "TERM"] {
        let world = World::new(|_| Reply::Hang);
        let child = world.command("--json --events events.jsonl").spawn().unwrap();
        // The file is read while the run goes on, which shows that events are not held back.
        let recorded = || std::fs::read_to_string(world.path("events.jsonl")).unwrap_or_default();
        let start = Instant::now();
        while world.requests().is_empty() || !recorded().contains("llm.request") {
            assert!(start.elapsed() < PATIENCE, "no request was sent and recorded");
            std::thread::sleep(Duration::from_millis(10));
        }
        // Twice in a row, as `timeout` sends it.
        let kill = format!("kill -{signal} {0}; kill -{signal} {0}", child.id());
        std::process::Command::new("sh").args(["-c", &kill]).status().unwrap();
        assert_eq!(crate::world::ended(child.wait_with_output(), 130).json()["output"]["Status"], "cancelled");
    }
}
