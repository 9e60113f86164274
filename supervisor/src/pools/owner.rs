//! The task of a node whose child runs in a pool: it queues the job, and then follows it to its end.

use std::pin::pin;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use depute_actors::node::{SessionNode, TaskGuard};
use depute_actors::state::{Ending, Relayed};
use depute_messages::Name;
use depute_messages::output::{Output, Status};
use depute_messages::remote::{Down, Frame, JobId, Side};
use tokio::time::{sleep, timeout};

use super::follow::Owner;
use super::intake::Intake;
use super::{Pools, beat, queueing};
use crate::tree::JobRunner;
use crate::tree::node::Node;

impl JobRunner for Pools {
    fn launch(&self, node: TaskGuard<Node>, pool: Name) {
        node.run.owner.iter().for_each(|owner| owner.leave_slot());
        tokio::spawn(run(self.clone(), node, pool));
    }

    fn worker_timeout(&self) -> Duration {
        self.worker_timeout
    }
}

async fn run(pools: Pools, node: TaskGuard<Node>, pool: Name) {
    let (context, settings, mut intake) = (&node.context, &node.run.settings, Intake::new(&node));
    // A run that is set aside leaves the job running, for its next owner.
    let abandoned = async {
        context.stopped().await;
        if !context.caller.is_set_aside() {
            sleep(pools.worker_timeout.saturating_add(settings.restart.grace)).await;
        }
    };
    let outcome = tokio::select! {
        biased;
        () = abandoned => None,
        outcome = own(&node, &pools, &pool, &mut intake) => outcome,
    };
    let ending = outcome.map(|outcome| match outcome {
        Ok(output) if output.status == Status::Success => Ending::Answer(output.result),
        Ok(output) => {
            // The worker's text has more than its facts do of a reply that was cut.
            let recorded = context.read(|session| session.progress().log.text(""));
            let rest = output.result.strip_prefix(&recorded).unwrap_or_default();
            context.streamed.lock().text = rest.strip_prefix("\n\n").unwrap_or(rest).to_owned();
            Ending::Short(output.status, output.error)
        }
        Err(why) => Ending::error(why),
    });
    intake.close();
    // Whoever is stopping the node says why, and that is the ending.
    if let Some(ending) = ending.filter(|_| !context.caller.is_stopping()) {
        node.ended(ending);
    }
}

/// The job's `Output`, or why there is none. Nothing if the node stopped while the job was in the queue.
async fn own<'a>(
    node: &'a Node,
    pools: &'a Pools,
    pool: &str,
    intake: &mut Intake<'a>,
) -> Option<Result<Output, String>> {
    let (context, relayed) = (&node.context, node.context.read(|session| session.progress().relayed.clone()));
    if let Some(output) = relayed.as_ref().and_then(|relayed| relayed.output.clone()) {
        return Some(Ok(*output));
    }
    let job = JobId { run: context.caller.run(), session: context.caller.session() };
    let mut inbox = match timeout(pools.worker_timeout, pools.transport.listen(job, Side::Owner)).await {
        Ok(Ok(inbox)) => inbox,
        Ok(Err(error)) => return Some(Err(format!("the pool `{pool}` is out of reach: {error}"))),
        Err(_) => return Some(Err(format!("the pool `{pool}` is out of reach"))),
    };
    let (first, so_far) = match relayed {
        Some(relayed) => (None, relayed),
        None => match context.unless_stopped(pin!(queueing::first_words(node, pools, pool, job, &mut inbox))).await {
            Some(Ok(up)) if !context.run.pausing.is_recalling.load(SeqCst) => {
                let so_far =
                    Relayed { worker: up.worker, worker_timeout: pools.worker_timeout, heard: 0, output: None };
                (Some(up), so_far)
            }
            Some(Err(why)) => return Some(Err(why)),
            _ => {
                // A worker may just have got the terms. This tells it that the job is nobody's.
                let nobodys = pools.transport.send(job, Side::Owner, Frame::Down(Down::default()));
                let _ = timeout(beat(pools.worker_timeout), nobodys).await;
                return None;
            }
        },
    };
    let followed = Owner::new(node, &*pools.transport, job, intake, so_far).follow(first, inbox).await;
    Some(followed.map_err(|why| format!("its worker in the pool `{pool}` {why}")))
}
