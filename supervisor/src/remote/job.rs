//! One job on a worker: ask its owner for the terms, run it, and keep in touch until the owner has its ending.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use depute_actors::uplink::Uplink;
use depute_actors::{Events, contain};
use depute_messages::hook::Veto;
use depute_messages::output::{Output, Status};
use depute_messages::remote::{Answer, Frame, Heard, Inbox, JobId, Lineage, Note, Offer, Question, Side, Transport};
use depute_messages::{Approval, CallKey, Caller, HostData, Name, Stop};
use futures_util::StreamExt;
use futures_util::future::join;
use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep, sleep_until, timeout, timeout_at};

use super::{ForWorkers, Pools, Terms, Worker, beat, patience, relay};
use crate::Run;

/// How often, and how long each time, a worker asks for the terms. The queue waits longer before it gives a job out again.
const KNOCKS: u32 = 3;
const KNOCK: Duration = Duration::from_secs(1);

/// What makes a run a job.
pub(crate) struct Job {
    pub(crate) pool: Name,
    pub(crate) lineage: Lineage,
    pub(crate) uplink: Arc<Uplink>,
    /// Whether the owner has an approver.
    pub(crate) approves: bool,
    /// The most grace that its writes get, so that they end before the owner gives up.
    pub(crate) grace: Duration,
    pub(super) slot: Slot,
}

/// A job's place among a worker's few. A job that delegates to another pool gives it up, since
/// pools that wait for each other would otherwise run out of places.
#[derive(Clone)]
pub(super) struct Slot(Arc<Mutex<Option<OwnedSemaphorePermit>>>);

impl Slot {
    pub(super) fn new(permit: OwnedSemaphorePermit) -> Self {
        Self(Arc::new(Mutex::new(Some(permit))))
    }

    pub(super) fn release(&self) {
        self.0.lock().take();
    }
}

impl Job {
    /// Asks the owner's approver about the call `key`.
    pub(crate) async fn approve(
        &self,
        Approval { caller, tool, arguments, .. }: &Approval,
        key: CallKey,
    ) -> Result<(), Veto> {
        let below = caller.lineage(self.lineage.len() as u32);
        let question = Question::Approval { below, key, tool: tool.clone(), arguments: arguments.to_string() };
        match self.uplink.ask(question).await {
            Some(Answer::Yes) => Ok(()),
            Some(Answer::No(why)) => Err(why.into()),
            _ => Err("the host did not answer".into()),
        }
    }
}

enum Reception {
    /// With the stamp that the owner echoed.
    Terms(u64, String),
    Taken,
    Nobody,
}

/// Serves the job on `offer`, and gives up `slot` as soon as its tree has stopped.
pub(super) async fn serve(worker: &Worker, pools: &Pools, offer: Box<dyn Offer>, slot: Slot) {
    let (transport, job, id, since) = (&*pools.transport, offer.job(), fastrand::u64(..), Instant::now());
    let Ok(Ok(mut inbox)) = timeout(KNOCK, transport.listen(job, Side::Worker)).await else { return };
    let reception = knock(transport, job, id, since, &mut inbox).await;
    let _ = timeout(KNOCK, offer.settle(!matches!(reception, Reception::Nobody))).await;
    let Reception::Terms(stamp, terms) = reception else { return };

    let terms = serde_json::from_str::<Terms>(&terms).map_err(|error| format!("it cannot read the job: {error}"));
    let lease = terms.as_ref().map_or(pools.lease, |terms| terms.lease).clamp(Pools::SHORTEST, Pools::LONGEST);
    let uplink = Uplink::new(id, since, stamp, patience(lease));
    let working = async {
        let output = match start(worker, job, terms, &uplink, lease, slot.clone()).await {
            Ok(Some((run, events))) => work(run, events, &uplink).await,
            Ok(None) => return,
            Err(why) => {
                tracing::warn!(%job, why, "refusing a job");
                let caller = Caller::root(job.run, job.session, Name::default(), HostData::default());
                let mut output = Output::empty(&caller, Default::default(), Status::Error);
                output.error = format!("a worker of the pool `{}` refused the job: {why}", worker.pool);
                output
            }
        };
        slot.release();
        uplink.tell(Note::Done(serde_json::to_string(&output).expect("strings and integers always serialise")));
    };
    let (mut working, mut talking) = (pin!(working), pin!(talk(transport, job, id, lease, &uplink, inbox)));
    let is_wanted = tokio::select! {
        biased;
        is_wanted = &mut talking => {
            uplink.stop(Stop::Orphaned);
            working.await;
            is_wanted
        }
        () = &mut working => tokio::select! {
            biased;
            () = uplink.acknowledged() => false,
            is_wanted = talking => is_wanted,
        },
    };
    if is_wanted {
        tracing::warn!(%job, "lost touch with the owner of a job; leaving its ending for it");
        let leaving = async {
            while transport.leave(job, Frame::Up(uplink.rest())).await.is_err() {
                sleep(beat(lease)).await;
            }
        };
        let _ = timeout(lease, leaving).await;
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

async fn start(
    worker: &Worker,
    id: JobId,
    terms: Result<Terms, String>,
    uplink: &Arc<Uplink>,
    lease: Duration,
    slot: Slot,
) -> Result<Option<(Run, Events)>, String> {
    let mut terms = terms?;
    let (note, mut run) = (terms.note.take(), worker.runtime.open());
    if let Some(prepare) = &worker.prepare {
        run = tokio::select! {
            prepared = contain(async { prepare(note.clone(), run).await }) => {
                prepared.map_err(|panic| format!("`prepare` panicked: {panic}"))?.map_err(|veto| veto.to_string())?
            }
            _ = uplink.stopped() => return Err("it was stopped".to_owned()),
        };
    }
    let events = run.events();
    let (pool, lineage) = (worker.pool.clone(), terms.lineage.clone());
    let job =
        Job { pool, lineage, uplink: uplink.clone(), approves: terms.approves, grace: lease - patience(lease), slot };
    Ok(run.data(ForWorkers(note)).launch_job(id, job, terms)?.map(|run| (run, events)))
}

/// The run's `Output`, once all its events have been passed on.
async fn work(mut run: Run, mut events: Events, uplink: &Uplink) -> Output {
    let (handle, depth) = (run.handle(), run.caller().depth());
    let running = async {
        tokio::select! {
            biased;
            report = &mut run => return report,
            cause = uplink.stopped() => handle.stop(cause),
        }
        uplink.hang_up();
        run.await
    };
    let relaying = async {
        while let Some(event) = events.next().await {
            uplink.tell(relay::note(event, depth));
        }
    };
    join(running, relaying).await.0.output
}

/// Carries frames until the lease lapses or the job turns out to be another worker's. Returns whether it is still this one's.
async fn talk(
    transport: &dyn Transport,
    job: JobId,
    id: u64,
    lease: Duration,
    uplink: &Uplink,
    mut inbox: Inbox,
) -> bool {
    let mut beats = interval_at(Instant::now() + beat(lease), beat(lease));
    beats.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let lapses = uplink.lapses();
        let heard = tokio::select! {
            Some(heard) = inbox.next() => Some(heard),
            () = uplink.news() => None,
            () = sleep_until(lapses) => None,
            _ = beats.tick() => {
                uplink.beat();
                None
            }
        };
        // Before all else, since a process that was frozen finds frames that are long out of date.
        if Instant::now() >= lapses {
            return true;
        }
        match heard {
            Some(Heard::Frame(Frame::Down(down))) if down.worker == id => uplink.receive(down),
            Some(Heard::Frame(Frame::Down(_))) => return false,
            _ => {}
        }
        while let Some(up) = uplink.next() {
            if let Ok(Err(error)) = timeout_at(uplink.lapses(), transport.send(job, Side::Worker, Frame::Up(up))).await
            {
                tracing::warn!(%job, %error, "cannot send a frame to the owner of a job");
            }
        }
    }
}
