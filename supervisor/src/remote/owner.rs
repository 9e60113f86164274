//! The flight of a node whose child runs in a pool: it queues the job, and then follows it to its end.

use std::pin::pin;
use std::sync::Arc;

use depute_actors::history::{Ending, Keepsake};
use depute_actors::journal::Relayed;
use depute_actors::{Flight, Node};
use depute_messages::Name;
use depute_messages::chat::Message;
use depute_messages::output::{Output, Status};
use depute_messages::remote::{Down, Frame, JobId, Side};
use tokio::time::{sleep, timeout};

use super::follow::Owner;
use super::mirror::Mirror;
use super::{Pools, beat, queueing};
use crate::node::Context;

/// What a node is to have done in a pool.
pub(crate) struct Errand {
    pub(crate) pool: Name,
    pub(crate) opening: Vec<Message>,
    pub(crate) turns: Option<u32>,
    pub(crate) keepsake: Option<Keepsake>,
}

pub(crate) fn launch(node: &Arc<Context>, errand: Errand) {
    let Some(node) = Flight::new(node) else { return };
    node.run.job.iter().for_each(|job| job.slot.release());
    tokio::spawn(async move {
        let (desk, settings) = (&node.desk, &node.run.runtime);
        let Some(pools) = &settings.pools else { return node.ended(Ending::error("the runtime has no pools")) };
        let mut mirror = Mirror::new(&node, &errand.opening);
        // A run that is set aside leaves the job running, for its next owner.
        let abandoned = async {
            desk.stopped().await;
            if !desk.caller.is_set_aside() {
                sleep(pools.lease.saturating_add(settings.restart.grace)).await;
            }
        };
        let outcome = tokio::select! {
            biased;
            () = abandoned => None,
            outcome = own(&node, pools, &errand, &mut mirror) => outcome,
        };
        let ending = outcome.map(|outcome| match outcome {
            Ok(output) if output.status == Status::Success => Ending::Answer(output.result),
            Ok(output) => {
                mirror.text = Some(output.result);
                Ending::Short(output.status, output.error)
            }
            Err(why) => Ending::error(why),
        });
        mirror.merge(errand.keepsake);
        // Whoever is stopping the node says why, and that is the ending.
        if let Some(ending) = ending.filter(|_| !desk.caller.is_stopping()) {
            node.ended(ending);
        }
    });
}

/// The job's `Output`, or why there is none. Nothing if the node stopped while the job was in the queue.
async fn own<'a>(
    node: &'a Context,
    pools: &'a Pools,
    errand: &Errand,
    mirror: &mut Mirror<'a>,
) -> Option<Result<Output, String>> {
    let (desk, relayed) = (&node.desk, node.past().and_then(|(_, past)| past.relayed.as_ref()));
    if let Some(output) = relayed.and_then(|relayed| relayed.output.clone()) {
        return Some(Ok(*output));
    }
    let job = JobId { run: desk.caller.run(), session: desk.caller.session() };
    let mut inbox = match timeout(pools.lease, pools.transport.listen(job, Side::Owner)).await {
        Ok(Ok(inbox)) => inbox,
        Ok(Err(error)) => return Some(Err(format!("the pool `{}` is out of reach: {error}", errand.pool))),
        Err(_) => return Some(Err(format!("the pool `{}` is out of reach", errand.pool))),
    };
    let (first, so_far) = match relayed {
        Some(relayed) => (None, relayed.clone()),
        None => match desk.unless_stopped(pin!(queueing::first_words(node, pools, errand, job, &mut inbox))).await {
            Some(Ok(up)) => {
                let so_far = Relayed { worker: up.worker, lease: pools.lease, heard: 0, output: None };
                (Some(up), so_far)
            }
            Some(Err(why)) => return Some(Err(why)),
            None => {
                // A worker may just have got the terms. This tells it that the job is nobody's.
                let nobodys = pools.transport.send(job, Side::Owner, Frame::Down(Down::default()));
                let _ = timeout(beat(pools.lease), nobodys).await;
                return None;
            }
        },
    };
    let followed = Owner::new(node, &*pools.transport, job, mirror, so_far).follow(first, inbox).await;
    Some(followed.map_err(|why| format!("its worker in the pool `{}` {why}", errand.pool)))
}
