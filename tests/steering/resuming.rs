//! What the host sees and can do between a suspension and the moment that each child is taken up again.

use depute::*;
use tokio::time::{sleep, timeout};

use crate::cast::*;
use crate::disk::Disk;
use crate::script::*;

const CANCELLED: Activity = Activity::Ended(Status::Cancelled);

async fn resumed(runtime: &Runtime, run: Run) -> Run {
    run.suspend();
    runtime.resume(run.await.run_id).start().await.unwrap()
}

fn activities(run: &Run) -> Vec<Activity> {
    run.snapshot().into_iter().map(|view| view.activity).collect()
}

#[tokio::test(start_paused = true)]
async fn a_suspended_run_gives_no_output_and_its_resume_gives_each_once() {
    let runtime = crew(&steer([])).journal(Disk::default().journal()).build().unwrap();
    let run = runtime.open().start().await.unwrap();
    run.start_child(Delegation::new("worker", "a")).await.unwrap();
    let slow = run.start_child(Delegation::new("worker", "sleep 9")).await.unwrap();
    let suspend = async {
        sleep(secs(1)).await;
        run.suspend();
    };
    assert_eq!(tokio::join!(run.wait_all(&[]), suspend).0, Err(Refusal::Stopping));
    assert_eq!(run.wait_any(&[slow]).await, Err(Refusal::Stopping));
    assert_eq!(run.cancel_child(slow).await, Err(Refusal::Stopping));

    let outputs = resumed(&runtime, run).await.wait_all(&[]).await.unwrap();
    assert_eq!(outputs.iter().map(|output| &*output.result).collect::<Vec<_>>(), ["a done", "sleep 9 done"]);
}

#[tokio::test(start_paused = true)]
async fn a_child_that_is_cancelled_before_it_is_taken_up_stays_so_and_its_descendants_end_with_it() {
    for resumes_again in [false, true] {
        let model = play([("mid", vec![to("worker", "hang")])]);
        let runtime = trio(&model).middleware(Doorman(1)).journal(Disk::default().journal()).build().unwrap();
        let run = runtime.open().start().await.unwrap();
        let mid = run.start_child(Delegation::new("mid", "m")).await.unwrap();
        sleep(secs(5)).await;
        let mut run = resumed(&runtime, run).await;
        assert_eq!(activities(&run), [Activity::Queued, Activity::Queued]);
        assert!(run.cancel_session(mid));
        if resumes_again {
            run = resumed(&runtime, run).await;
        }
        assert_eq!(run.wait_all(&[]).await.unwrap()[0].status, Status::Cancelled);
        assert_eq!(activities(&run), [CANCELLED, CANCELLED]);
        assert_eq!(activities(&resumed(&runtime, run).await), [CANCELLED, CANCELLED]);
        assert_eq!(model.requests().len(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_continue_of_the_hosts_that_was_cut_off_shows_as_cancelled() {
    let runtime = crew(&steer([])).journal(Disk::default().journal()).build().unwrap();
    let run = runtime.open().start().await.unwrap();
    let child = run.start_child(Delegation::new("worker", "a")).await.unwrap();
    run.wait_all(&[]).await.unwrap();
    {
        let mut continuing = std::pin::pin!(run.continue_child(child, "hang", Budget::new()));
        assert!(timeout(secs(1), &mut continuing).await.is_err());
        run.suspend();
    }
    assert_eq!(activities(&resumed(&runtime, run).await), [Activity::Ended(Status::Success), CANCELLED]);
}

#[tokio::test(start_paused = true)]
async fn a_child_that_a_resume_refuses_shows_as_cancelled() {
    let (disk, model) = (Disk::default(), steer([]));
    let run = crew(&model).journal(disk.journal()).build().unwrap().open().start().await.unwrap();
    run.start_child(Delegation::new("worker", "hang")).await.unwrap();
    sleep(secs(1)).await;
    let strict = crew(&model).middleware(middleware::Routes::deny(["worker"])).journal(disk.journal()).build().unwrap();
    let run = resumed(&strict, run).await;
    assert_eq!(run.wait_all(&[]).await.unwrap()[0].status, Status::Error);
    assert_eq!(activities(&run), [CANCELLED]);
}

/// Never lets a result through, or else no call.
struct Gatekeeper {
    vetoes: bool,
}

impl Hook for Gatekeeper {
    async fn before_call(&self, _: &Caller, _: &mut ToolCall) -> Result<(), Veto> {
        if self.vetoes { Err("not any more".into()) } else { Ok(()) }
    }

    async fn before_result(&self, _: &Caller, _: &ToolCall, _: &mut ToolResult) -> Result<(), Veto> {
        std::future::pending().await
    }
}

#[tokio::test(start_paused = true)]
async fn a_start_that_a_hook_vetoes_after_a_resume_leaves_no_child_running() {
    let (disk, model) = (Disk::default(), steer([vec![start("hang")]]));
    let runtime = |vetoes| crew(&model).hook(Gatekeeper { vetoes }).journal(disk.journal()).build().unwrap();
    let run = runtime(false).run("lead", "go").start().await.unwrap();
    sleep(secs(1)).await;
    let report = resumed(&runtime(true), run).await.await;
    assert_refused(&read(&model, 0)[0], "not any more. It had started before, and ended as cancelled");
    // A lead with a child that runs is told so, and takes another turn.
    assert_eq!((&*report.output.result, report.sessions[1].status), ("answer 1", Status::Cancelled));
}
