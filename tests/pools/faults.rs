//! Cancel, deadlines, and workers that are lost.

use depute::testing::ScriptedModel;
use depute::*;
use depute_messages::remote::{Frame, Note, Up};
use tokio::time::{Instant, sleep};

use crate::broker::{Broker, Tamper};
use crate::cast::*;
use crate::world::*;

#[tokio::test(start_paused = true)]
async fn cancel_returns_once_the_worker_has_stopped_and_its_write_has_ended() {
    let broker = Broker::default();
    let there = play([("far", vec![call("pay"), to("helper", "hang")])]);
    hire(&broker, &Quirky::streaming(&there, "so far"), slow("pay", 4));
    let (start, run) =
        (Instant::now(), ask(&host(&broker, &play([])).build().unwrap(), "far", "go").start().await.unwrap());
    sleep(secs(1)).await;
    run.cancel();
    let report = run.await;
    assert_eq!((statuses(&report), start.elapsed().as_secs()), (vec![Status::Cancelled; 2], 4));
    assert_eq!((&*report.output.result, report.writes[0].outcome), ("", WriteOutcome::Done));
    assert_eq!((&*report.sessions[1].result, report.output.error.matches("pay {} (done)").count()), ("so far", 1));
    sleep(secs(60)).await;
    assert_eq!(there.requests().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn cancel_waits_a_lease_for_a_worker_that_is_cut_off_and_that_has_stopped_by_then() {
    let (broker, there) = (Broker::default(), ScriptedModel::from_async(|_| std::future::pending()));
    let link = broker.link();
    let machine = machine(&link, &there, writer("pay").tool()).build().unwrap();
    employ(machine.worker("gpu"));
    let run = ask(&host(&broker, &play([])).build().unwrap(), "far", "go").start().await.unwrap();
    sleep(secs(2)).await;
    link.cut(true);
    run.cancel();
    let start = Instant::now();
    assert_eq!(machine.load().requests, 1);
    sleep(secs(10)).await;
    assert_eq!(machine.load(), Load::default());
    let report = run.await;
    assert_eq!((report.output.status, start.elapsed().as_secs()), (Status::Cancelled, 14));
    assert!(report.delegated[0].is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_deadline_travels_as_the_time_that_is_left() {
    let (broker, there) = (Broker::default(), play([("far", vec![to("helper", "hang")])]));
    let runtime = host(&broker, &play([])).build().unwrap();
    let (start, run) = (Instant::now(), ask(&runtime, "far", "go").budget(Budget::new().timeout(secs(8))));
    let run = run.start().await.unwrap();
    sleep(secs(5)).await;
    hire(&broker, &there, writer("pay").tool());
    assert_eq!((statuses(&run.await), start.elapsed().as_secs()), (vec![Status::Timeout; 2], 8));
    assert_says(&broker.traffic(), r#"time_left\":{\"secs\":2,"#);
}

#[tokio::test(start_paused = true)]
async fn a_job_that_was_cancelled_or_expired_in_the_queue_never_starts() {
    let (broker, there) = (Broker::default(), play([]));
    let runtime = host(&broker, &play([])).build().unwrap();
    let cancelled = ask(&runtime, "far", "a").start().await.unwrap();
    let expired = ask(&runtime, "far", "b").budget(Budget::new().timeout(secs(1))).await.unwrap();
    cancelled.cancel();
    assert_eq!((cancelled.await.output.status, expired.output.status), (Status::Cancelled, Status::Timeout));
    hire(&broker, &there, writer("pay").tool());
    assert_eq!(ask(&runtime, "far", "c").await.unwrap().output.status, Status::Success);
    assert_eq!(there.requests().iter().map(Request::task).collect::<Vec<_>>(), ["c"]);
}

#[tokio::test(start_paused = true)]
async fn with_no_worker_the_child_ends_after_a_lease_and_says_so() {
    let (start, here) = (Instant::now(), leading("go"));
    let report = host(&Broker::default(), &here).build().unwrap().run("lead", "start").await.unwrap();
    assert_eq!((statuses(&report), start.elapsed().as_secs()), (vec![Status::Success, Status::Error], 15));
    assert_refused(&outputs(&here, "lead")[0], "the pool `gpu` has had no worker for 15s");
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_vanishes_is_charged_its_lease_and_its_job_goes_to_no_other() {
    let (broker, spare) = (Broker::default(), play([]));
    let there = play([("far", vec![call("pay"), to("helper", "hang")])]);
    let (link, account) = (hire(&broker, &there, slow("pay", 999)), Account::with_tokens(100_000));
    let runtime = host(&broker, &play([])).build().unwrap();
    let (run, mut events) = ask(&runtime, "far", "go").account(&account).watch().await.unwrap();
    sleep(secs(1)).await;
    link.cut(true);
    hire(&broker, &spare, writer("pay").tool());
    let report = run.await;

    assert_eq!((statuses(&report), spare.requests().len()), (vec![Status::Error; 2], 0));
    assert_says(&report.output.error, "died or lost touch");
    assert_says(&report.output.error, "pay {} (outcome unknown)");
    let (mut held, mut completed) = (Tokens::default(), 0);
    while let Some(event) = events.next().await {
        match event.kind {
            EventKind::LlmRequest { held_tokens, .. } => held = held_tokens,
            EventKind::DelegateComplete { .. } => completed += 1,
            _ => {}
        }
    }
    assert_eq!((report.sessions[1].usage.estimated_tokens, completed), (held, 2));
    assert_eq!((report.usage.tokens, account.balance().tokens_spent), (there.billed() + held, there.billed() + held));
}

#[tokio::test(start_paused = true)]
async fn leave_to_write_that_comes_after_the_lease_is_not_acted_on() {
    // The frames of the write's start are a few hops apart, so each of them is held back in one of these.
    let mut outcomes = Vec::new();
    for millis in (1010..1050).step_by(2) {
        let (broker, pay) = (Broker::default(), writer("pay"));
        let there = ScriptedModel::from_async(async |request| {
            sleep(secs(if request.turn() == 0 { 1 } else { 999 })).await;
            Ok(Reply::calls([call("pay")]))
        });
        let link = hire(&broker, &there, pay.tool());
        let run = ask(&host(&broker, &play([])).build().unwrap(), "far", "go").start().await.unwrap();
        sleep(std::time::Duration::from_millis(millis)).await;
        link.deafen(secs(60));
        let (before, report) = (pay.calls().len(), run.await);
        sleep(secs(120)).await;
        assert_eq!((report.output.status, pay.calls().len()), (Status::Error, before));
        outcomes.push(before);
    }
    assert!(outcomes.contains(&0) && outcomes.contains(&1));
}

#[tokio::test(start_paused = true)]
async fn a_job_outlasts_an_outage_that_is_shorter_than_its_workers_patience() {
    let (broker, pay) = (Broker::default(), writer("pay"));
    let there = play([("far", vec![to("helper", "sleep 3"), call("pay")])]);
    let link = hire(&broker, &there, pay.tool());
    let run = ask(&host(&broker, &play([])).build().unwrap(), "far", "go").start().await.unwrap();
    sleep(secs(2)).await;
    link.cut(true);
    sleep(secs(7)).await;
    link.cut(false);
    let report = run.await;
    assert_eq!(
        (statuses(&report), report.usage.tokens, pay.calls().len()),
        (vec![Status::Success; 2], there.billed(), 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_job_that_the_queue_gives_out_twice_runs_once() {
    for workers in [1, 2] {
        let (broker, there, pay) = (Broker::default(), play([("far", vec![call("pay")])]), writer("pay"));
        broker.deliver_twice();
        for _ in 0..workers {
            let worker = machine(&broker.link(), &there, pay.tool()).build().unwrap().worker("gpu");
            employ(worker.max_jobs(2 / workers));
        }
        let report = ask(&host(&broker, &play([])).build().unwrap(), "far", "go").await.unwrap();
        sleep(secs(60)).await;
        assert_eq!((report.output.status, there.requests().len(), pay.calls().len()), (Status::Success, 2, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn an_ending_from_a_worker_that_does_not_have_the_job_is_not_believed() {
    let broker = Broker::default();
    hire(&broker, &play([]), writer("pay").tool());
    broker.tamper(|frame| match frame {
        Frame::Up(up) if up.notes.iter().any(|note| matches!(note, Note::Done(_))) => {
            Some(Frame::Up(Up { worker: !up.worker, ..up }))
        }
        other => Some(other),
    });
    let run = ask(&host(&broker, &play([])).build().unwrap(), "far", "go").start().await.unwrap();
    sleep(secs(5)).await;
    assert_eq!(run.snapshot().len(), 1, "it has ended");
}

#[tokio::test(start_paused = true)]
async fn the_lease_of_a_worker_that_vanishes_under_another_is_charged_at_the_top() {
    let postures = || [Posture::new("outer").pool("a").delegates(["inner"]), Posture::new("inner").pool("b")];
    let (broker, model) = (Broker::default(), play([("outer", vec![to("inner", "hang")])]));
    let (link, account) = (broker.link(), Account::with_tokens(100_000));
    employ(team(&model, postures()).pools(broker.link()).build().unwrap().worker("a"));
    employ(team(&model, postures()).pools(link.clone()).build().unwrap().worker("b"));
    let runtime = team(&model, postures()).pools(broker.link()).build().unwrap();
    let run = ask(&runtime, "outer", "go").account(&account).start().await.unwrap();
    sleep(secs(1)).await;
    link.cut(true);
    let report = run.await;
    assert_eq!(statuses(&report), [Status::Success, Status::Error]);
    assert!(report.sessions[1].usage.estimated_tokens > 8192);
    assert_eq!(account.balance().tokens_spent, report.usage.tokens);
}

#[tokio::test(start_paused = true)]
async fn under_a_short_lease_a_write_is_cut_off_before_the_parent_gives_up() {
    let (broker, there) = (Broker::default(), play([("far", vec![call("pay")])]));
    let link = broker.link();
    let machine = machine(&link, &there, slow("pay", 999)).build().unwrap();
    employ(machine.worker("gpu"));
    let runtime = host(&broker, &play([])).worker_lease(secs(3)).build().unwrap();
    let run = ask(&runtime, "far", "go").start().await.unwrap();
    sleep(secs(1)).await;
    link.cut(true);
    assert_says(&run.await.output.error, "pay {} (outcome unknown)");
    sleep(std::time::Duration::from_millis(5)).await;
    assert_eq!(machine.load().runs, 0);
}

#[tokio::test(start_paused = true)]
async fn a_note_that_never_gets_through_or_cannot_be_read_ends_the_job_within_a_lease() {
    let lost: Tamper = |frame| Some(frame).filter(|frame| !format!("{frame:?}").contains("contents"));
    let garbled: Tamper = |mut frame| {
        if let Frame::Up(up) = &mut frame {
            let is_result = |note: &&mut Note| matches!(note, Note::Record(json) if json.contains("contents"));
            up.notes.iter_mut().filter(is_result).for_each(|note| *note = Note::Record("{".to_owned()));
        }
        Some(frame)
    };
    for (tamper, why) in [(lost, "lost touch"), (garbled, "sent what this depute cannot read")] {
        let (broker, there) = (Broker::default(), play([("far", vec![call("read"), call("pay")])]));
        broker.tamper(tamper);
        let machine = machine(&broker.link(), &there, slow("pay", 999)).build().unwrap();
        employ(machine.worker("gpu"));
        let (start, report) =
            (Instant::now(), ask(&host(&broker, &play([])).build().unwrap(), "far", "go").await.unwrap());
        assert_says(&report.output.error, why);
        sleep(std::time::Duration::from_millis(5)).await;
        assert_eq!((start.elapsed() < secs(17), machine.load().runs), (true, 0));
    }
}
