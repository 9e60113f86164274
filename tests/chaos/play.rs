//! Acts a plan out, on a tokio runtime of its own.

use std::convert::identity;
use std::sync::Arc;
use std::time::Duration;

use depute::{Account, Activity, Run, RunBuilder, RunHandle, Runtime, RuntimeBuilder, StartError};
use futures_util::StreamExt;
use futures_util::future::join_all;
use tokio::runtime::{Builder, Handle};
use tokio::task::yield_now;
use tokio::time::{sleep, timeout};

use crate::plan::{HOUR, HangUp, Plan};
use crate::trace::{Left, Started, Trace};
use crate::world::{World, wait};

pub(crate) fn play(plan: &Plan) -> Trace {
    play_with(plan, identity, &identity)
}

/// As [`play`], with a change to the runtime and to each run.
pub(crate) fn play_with(
    plan: &Plan,
    change_runtime: impl FnOnce(RuntimeBuilder) -> RuntimeBuilder,
    change_run: &dyn Fn(RunBuilder) -> RunBuilder,
) -> Trace {
    // The jitter of depute's back-off comes from this thread's generator.
    fastrand::seed(plan.seed);
    Builder::new_current_thread().enable_time().start_paused(true).build().unwrap().block_on(async {
        let world = World::new(plan);
        let runtime = change_runtime(world.runtime()).build().unwrap();
        let account = plan.account.map(Account::with_tokens);
        let runs = plan.runs.iter().enumerate().map(|(index, planned)| {
            let builder = || account.iter().fold(world.run(&runtime, planned), |run, account| run.account(account));
            attend(&world, index, move || change_run(builder()))
        });
        let runs = join_all(runs);
        let all = async { tokio::join!(runs, shut_down(&world, &runtime)) };
        timeout(2 * HOUR, all).await.expect("a run outlived its deadline");

        // The clock moves only when every task is idle, so whatever is on its way out goes first.
        sleep(plan.sink.after + Duration::from_millis(1)).await;
        let (tasks, load) = (Handle::current().metrics().num_alive_tasks(), runtime.load());
        drop(runtime);
        let (balance, references) = (account.map(|account| account.balance()), Arc::strong_count(&world) - 1);
        Trace { left: Left { tasks, load, balance, references }, ..std::mem::take(&mut *world.trace.lock()) }
    })
}

/// Starts one run, and follows it to its end.
async fn attend(world: &Arc<World>, index: usize, builder: impl FnOnce() -> RunBuilder) {
    let planned = &world.plan.runs[index];
    wait(planned.start).await;
    let (run, events) = match builder().watch().await {
        Ok(started) => started,
        Err(StartError::ShuttingDown) if world.plan.shutdown.is_some_and(|(at, _)| at <= planned.start) => return,
        Err(error) => panic!("run {index} did not start: {error}"),
    };
    let id = run.id();
    let events = events.map(|event| (world.now().at, event)).collect();
    let pruning = prune(world, run.handle(), planned.prune);
    let (events, (), ()) = tokio::join!(events, hold(world, run, planned.hang_up), pruning);
    world.trace.lock().runs.push(Started { id, index, events });
}

async fn hold(world: &World, run: Run, hang_up: Option<HangUp>) {
    if let Some(HangUp { after, yields, drops_handle }) = hang_up {
        wait(after).await;
        for _ in 0..yields {
            yield_now().await;
        }
        world.trace.lock().hung_up.insert(run.id(), world.now());
        world.note(if drops_handle { "host Drop" } else { "host Cancel" });
        if drops_handle {
            return;
        }
        run.cancel();
    }
    let report = run.await;
    world.trace.lock().returned.push(report);
}

async fn prune(world: &World, run: RunHandle, planned: Option<(Duration, usize)>) {
    let Some((after, nth)) = planned else { return };
    wait(after).await;
    let mut running = run.snapshot();
    running.retain(|view| view.depth > 0 && !matches!(view.activity, Activity::Ended(_)));
    if let Some(view) = running.iter().cycle().nth(nth) {
        world.trace.lock().pruned.insert(view.id, world.now());
        world.note("host Prune");
        assert!(run.cancel_session(view.id), "the snapshot shows a session that does not run");
    }
}

async fn shut_down(world: &World, runtime: &Runtime) {
    let Some((at, grace)) = world.plan.shutdown else { return };
    wait(at).await;
    world.note("host Shutdown");
    runtime.shutdown(grace).await;
    assert_eq!(runtime.load().runs, 0, "shutdown returned before its runs had ended");
}
