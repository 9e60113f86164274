//! What a stored run says of each session's time.

use std::time::Duration;

use depute::journal::{Span, SpanKind, StoredRun, Wait};
use depute::testing::{Checkpoint, Fault, ScriptedModel};
use depute::*;

use crate::cast::*;
use crate::disk::Disk;
use crate::resume::interrupt;

async fn stored(disk: &Disk, run: RunBuilder) -> StoredRun {
    disk.journal().read(run.await.unwrap().run_id).await.unwrap().unwrap()
}

/// Each session's spans, as `what start-end` in seconds.
fn lanes(run: &StoredRun) -> Vec<Vec<String>> {
    let tell = |span: &Span| {
        let what = match &span.kind {
            SpanKind::Wait(on) => format!("{on:?}"),
            SpanKind::Request { .. } => "request".to_owned(),
            SpanKind::Call { tool, .. } => tool.to_string(),
            SpanKind::Denial { name, .. } => format!("no {name}"),
            SpanKind::Restart { .. } => "restart".to_owned(),
            other => panic!("{other:?}"),
        };
        format!("{what} {}-{}", span.start.as_secs(), span.end.map(|end| end.as_secs().to_string()).unwrap_or_default())
    };
    run.sessions.iter().map(|session| session.spans.iter().map(tell).collect()).collect()
}

fn two_sleepers() -> ScriptedModel {
    play([("lead", vec![to("worker", "sleep 2"), to("worker", "sleep 3")])])
}

#[tokio::test(start_paused = true)]
async fn a_wait_says_what_it_was_for() {
    let disk = Disk::default();
    let runtime = trio(&two_sleepers()).max_concurrency(1).journal(disk.journal()).build().unwrap();
    let run = stored(&disk, runtime.run("lead", "go")).await;
    assert_eq!(lanes(&run)[2], ["Permit 0-2", "request 2-5"]);

    // There is room for one hold of 8,192 output tokens, and not for two.
    let runtime = trio(&two_sleepers()).journal(disk.journal()).build().unwrap();
    let run = stored(&disk, runtime.run("lead", "go").budget(tokens(14_000))).await;
    assert_eq!(lanes(&run)[2], ["Budget 0-2", "request 2-5"]);
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_leads_to_no_request_is_kept() {
    let (disk, model) = (Disk::default(), play([("lead", vec![to("worker", "hang"), to("worker", "starve")])]));
    let runtime = trio(&model).journal(disk.journal()).build().unwrap();
    let run = stored(&disk, runtime.run("lead", "go").budget(tokens(14_000).timeout(secs(4)))).await;
    assert_eq!(lanes(&run)[1..], [["request 0-4"], ["Budget 0-4"]]);
}

#[tokio::test(start_paused = true)]
async fn a_back_off_and_a_providers_pause_are_waits() {
    for (error, on) in [
        (ModelError::Unavailable("503".to_owned()), Wait::Retry),
        (ModelError::RateLimited("429".to_owned(), Some(secs(1))), Wait::RateLimit),
    ] {
        let (disk, model) =
            (Disk::default(), ScriptedModel::from_async(move |_| std::future::ready(Err(error.clone()))));
        let runtime = trio(&model).retries(1).journal(disk.journal()).build().unwrap();
        let run = stored(&disk, runtime.run("lead", "go")).await;
        let [refused, wait, again] = &run.sessions[0].spans[..] else { panic!("{:?}", lanes(&run)) };
        assert_eq!((&wait.kind, Some(wait.start), wait.end), (&SpanKind::Wait(on), refused.end, Some(again.start)));
        assert!(
            matches!(refused.kind, SpanKind::Request { held, bill, .. } if held.tokens > 0 && bill == Usage::default())
        );
    }
}

#[tokio::test(start_paused = true)]
async fn calls_denials_and_restarts_have_their_times() {
    let (disk, model) = (Disk::default(), play([("lead", vec![call("ghost"), call("pay")])]));
    let once = std::sync::atomic::AtomicBool::new(true);
    let fault = move |_: &Caller, at| {
        let strikes = at == Checkpoint::BeforeEnd && once.swap(false, std::sync::atomic::Ordering::SeqCst);
        strikes.then_some(Fault::KillSession)
    };
    let runtime = trio(&model).tool(slow("pay", 3)).journal(disk.journal()).build().unwrap();
    let run = stored(&disk, runtime.run("lead", "go").inject_faults(fault)).await;
    assert_eq!(lanes(&run), [["request 0-0", "no ghost 0-0", "pay 0-3", "request 3-3", "restart 3-3"]]);
}

#[tokio::test(start_paused = true)]
async fn a_resume_has_its_time_and_the_call_that_it_cut_has_no_end() {
    let (disk, model) = (Disk::default(), play([("lead", vec![call("look")])]));
    let runtime = trio(&model).tool(slow("look", 5).read_only()).journal(disk.journal()).build().unwrap();
    let id = interrupt(runtime.run("lead", "go"), 3).await;
    let run = stored(&disk, runtime.resume(id)).await;
    let [resumed] = run.resumed[..] else { panic!("{:?}", run.resumed) };
    let [_, cut, again, _] = &run.sessions[0].spans[..] else { panic!("{:?}", lanes(&run)) };
    assert_eq!((cut.start, cut.end), (Duration::ZERO, None));
    assert_eq!((again.start, again.end), (resumed, Some(resumed + secs(5))));
}
