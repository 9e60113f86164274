//! One job on a worker: ask its owner for the terms, run it, and keep in touch until the owner has its ending.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use depute_actors::budget::Backing;
use depute_messages::inbox::Decision;
use depute_messages::output::{Output, Status};
use depute_messages::remote::{Frame, Heard, Inbox, JobId, Note, Offer, Question, Side, Transport};
use depute_messages::{Approval, Balance, CallKey, Funds, Name, Stop};
use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep, sleep_until, timeout, timeout_at};

use super::holds::OwnersLedger;
use super::{OwnerLink, Pools, Terms, beat, patience};
use crate::tree::JobOwner;
use crate::tree::approval::Verdict;

/// How often, and how long each time, a worker asks for the terms. The queue waits longer before it gives a job out again.
const KNOCKS: u32 = 3;
const KNOCK: Duration = Duration::from_secs(1);

/// What makes a run a job.
pub(crate) struct Job {
    pub(crate) id: JobId,
    pub(crate) link: Arc<OwnerLink>,
    pool: Name,
    /// The depth of the job's child.
    depth: u32,
    approves: bool,
    approved: BTreeSet<Name>,
    grace: Duration,
    slot: Slot,
}

/// One of a worker's slots for jobs that run at once.
type Slot = Arc<Mutex<Option<OwnedSemaphorePermit>>>;

impl Job {
    /// The owner's ledger, as the account that the job draws on.
    pub(crate) fn account(&self) -> Backing {
        Backing(Box::new(OwnersLedger(self.link.clone())), Balance::new(None, None, Funds::default(), Funds::default()))
    }
}

impl JobOwner for Job {
    fn pool(&self) -> &Name {
        &self.pool
    }

    fn grace(&self) -> Duration {
        self.grace
    }

    fn approves(&self) -> bool {
        self.approves
    }

    fn approved(&self) -> &BTreeSet<Name> {
        &self.approved
    }

    fn approve<'a>(&'a self, approval: &'a Approval, key: CallKey, asked: &'a Value) -> BoxFuture<'a, Verdict> {
        let (below, tool) = (approval.caller.lineage(self.depth + 1), approval.tool.clone());
        let question = match approval.arguments.to_string() {
            arguments if approval.is_edit => {
                Question::EditedApproval { below, key, tool, arguments, asked: asked.to_string() }
            }
            arguments => Question::Approval { below, key, tool, arguments },
        };
        Box::pin(async {
            match self.link.decision(question).await {
                Decision::Approve => Ok(None),
                Decision::ApproveWith(arguments) => Ok(Some(arguments)),
                Decision::Deny(why) => Err(why),
                _ => Err("the host did not answer".to_owned()),
            }
        })
    }

    fn leave_slot(&self) {
        self.slot.lock().take();
    }
}

enum Reception {
    /// With the stamp that the owner echoed.
    Terms(u64, String),
    Taken,
    Nobody,
}

/// Serves the job on `offer` in `pool`, and gives up `slot` as soon as its tree has stopped.
///
/// `run` runs it, or says why not. It gives no `Output` if the queue gave this runtime the same job twice.
pub(crate) async fn serve<F: Future<Output = Result<Option<Output>, String>>>(
    pools: &Pools,
    pool: &Name,
    offer: Box<dyn Offer>,
    slot: OwnedSemaphorePermit,
    run: impl FnOnce(Job, Terms) -> F,
) {
    let slot = Arc::new(Mutex::new(Some(slot)));
    let (transport, job, id, since) = (&*pools.transport, offer.job(), fastrand::u64(..), Instant::now());
    let Ok(Ok(mut inbox)) = timeout(KNOCK, transport.listen(job, Side::Worker)).await else { return };
    let reception = knock(transport, job, id, since, &mut inbox).await;
    let _ = timeout(KNOCK, offer.settle(!matches!(reception, Reception::Nobody))).await;
    let Reception::Terms(stamp, terms) = reception else { return };

    let terms = serde_json::from_str::<Terms>(&terms).map_err(|error| format!("it cannot read the job: {error}"));
    let worker_timeout = terms
        .as_ref()
        .map_or(pools.worker_timeout, |terms| terms.worker_timeout)
        .clamp(Pools::SHORTEST, Pools::LONGEST);
    let link = OwnerLink::new(id, since, stamp, patience(worker_timeout));
    let working = async {
        let running = terms.map(|terms| {
            let (depth, grace) =
                (terms.lineage.len().saturating_sub(1) as u32, worker_timeout - patience(worker_timeout));
            run(
                Job {
                    id: job,
                    link: link.clone(),
                    pool: pool.clone(),
                    depth,
                    approves: terms.approves,
                    approved: terms.approved.clone(),
                    grace,
                    slot: slot.clone(),
                },
                terms,
            )
        });
        let output = match async { running?.await }.await {
            Ok(Some(output)) => output,
            Ok(None) => return,
            Err(why) => {
                tracing::warn!(%job, why, "refusing a job");
                let mut output = Output::of(job.session, Name::default(), Default::default(), 0, Status::Error);
                output.error = format!("a worker of the pool `{pool}` refused the job: {why}");
                output
            }
        };
        slot.lock().take();
        link.tell(Note::Done(serde_json::to_string(&output).expect("strings and integers always serialise")));
    };
    let (mut working, mut talking) = (pin!(working), pin!(talk(transport, job, id, worker_timeout, &link, inbox)));
    let is_wanted = tokio::select! {
        biased;
        is_wanted = &mut talking => {
            link.stop(Stop::Orphaned);
            working.await;
            is_wanted
        }
        () = &mut working => tokio::select! {
            biased;
            () = link.acknowledged() => false,
            is_wanted = talking => is_wanted,
        },
    };
    if is_wanted {
        tracing::warn!(%job, "lost touch with the owner of a job; leaving its ending for it");
        let leaving = async {
            while transport.leave(job, Frame::Up(link.rest())).await.is_err() {
                sleep(beat(worker_timeout)).await;
            }
        };
        let _ = timeout(worker_timeout, leaving).await;
    }
}

async fn knock(transport: &dyn Transport, job: JobId, id: u64, since: Instant, inbox: &mut Inbox) -> Reception {
    for _ in 0..KNOCKS {
        let knocking = async {
            let hello = Frame::Hello { worker: id, stamp: since.elapsed().as_millis() as u64 };
            transport.send(job, Side::Worker, hello).await.ok()?;
            loop {
                match inbox.next().await? {
                    Heard::Frame(Frame::Job { worker, stamp, terms }) if worker == id => {
                        return Some(Reception::Terms(stamp, terms));
                    }
                    Heard::Frame(Frame::Down(_)) => return Some(Reception::Taken),
                    Heard::Frame(_) => {}
                    Heard::Nobody => return None,
                }
            }
        };
        if let Ok(reception) = timeout(KNOCK, knocking).await {
            return reception.unwrap_or(Reception::Nobody);
        }
    }
    Reception::Nobody
}

/// Carries frames until the owner has been silent too long, or the job turns out to be another worker's.
/// Returns whether it is still this one's.
async fn talk(
    transport: &dyn Transport,
    job: JobId,
    id: u64,
    worker_timeout: Duration,
    link: &OwnerLink,
    mut inbox: Inbox,
) -> bool {
    let mut beats = interval_at(Instant::now() + beat(worker_timeout), beat(worker_timeout));
    beats.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let lapses = link.lapses();
        let heard = tokio::select! {
            Some(heard) = inbox.next() => Some(heard),
            () = link.news() => None,
            () = sleep_until(lapses) => None,
            _ = beats.tick() => {
                link.beat();
                None
            }
        };
        // Before all else, since a process that was frozen finds frames that are long out of date.
        if Instant::now() >= lapses {
            return true;
        }
        match heard {
            Some(Heard::Frame(Frame::Down(down))) if down.worker == id => link.receive(down),
            Some(Heard::Frame(Frame::Down(_))) => return false,
            _ => {}
        }
        while let Some(up) = link.next() {
            if let Ok(Err(error)) = timeout_at(link.lapses(), transport.send(job, Side::Worker, Frame::Up(up))).await {
                tracing::warn!(%job, %error, "cannot send a frame to the owner of a job");
            }
        }
    }
}
