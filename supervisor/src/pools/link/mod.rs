//! A worker's link to the owner of its job, which stands in for the job's journal and its account.
//!
//! Every request and every call waits for its record to be acknowledged, as it does with a store. So
//! the owner knows of each effect before it starts, and a worker that is cut off starts none.

mod outbox;

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use depute_actors::state::{Closed, FactSink, Record};
use depute_messages::inbox::{Decision, Item};
use depute_messages::remote::{Answer, Down, Note, Question, Up};
use depute_messages::{CallKey, Report, Stop};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, sleep};

use self::outbox::Outbox;

/// How long a note that nobody waits for may wait for others, so that a streamed reply takes few frames.
const LINGER: Duration = Duration::from_millis(100);

/// One job's link.
pub(crate) struct OwnerLink {
    worker: u64,
    /// What stamps count from.
    since: Instant,
    /// How long it goes on after a stamp that the owner has echoed.
    patience: Duration,
    state: Mutex<State>,
    /// These wake whoever sends the frames: for what is waited for, and for what is not.
    urgent: Notify,
    told: Notify,
    /// Wakes those who wait for an acknowledgement or a stop.
    replied: Notify,
}

#[derive(Default)]
struct State {
    outbox: Outbox,
    echoed: u64,
    stop: Option<Stop>,
    has_hung_up: bool,
}

impl OwnerLink {
    /// The link of `worker`, whose stamp `echoed` the owner has seen.
    pub(crate) fn new(worker: u64, since: Instant, echoed: u64, patience: Duration) -> Arc<Self> {
        let state = Mutex::new(State { echoed, ..State::default() });
        let (urgent, told, replied) = Default::default();
        Arc::new(Self { worker, since, patience, state, urgent, told, replied })
    }

    /// When the job must stop, unless the owner is heard from.
    ///
    /// It counts from when a frame was sent, and the owner counts a longer time from when that arrived.
    pub(crate) fn lapses(&self) -> Instant {
        self.since + Duration::from_millis(self.state.lock().echoed) + self.patience
    }

    /// Tells the owner, after all that it has been told.
    pub(crate) fn tell(&self, note: Note) {
        self.state.lock().outbox.tell(note);
        self.told.notify_one();
    }

    /// Asks the owner. The number is to be [withdrawn](Self::withdraw) if the answer is not waited for.
    pub(crate) fn pose(&self, question: Question) -> (u64, oneshot::Receiver<Answer>) {
        let (waiter, answer) = oneshot::channel();
        let state = &mut *self.state.lock();
        let number = state.outbox.ask(question, waiter);
        if state.has_hung_up {
            state.outbox.questions.clear();
        }
        self.urgent.notify_one();
        (number, answer)
    }

    pub(crate) fn withdraw(&self, number: u64) {
        self.state.lock().outbox.questions.remove(&number);
        self.tell(Note::Withdrawn(number));
    }

    /// The owner's answer. There is none once the link has [hung up](Self::hang_up).
    pub(crate) async fn ask(&self, question: Question) -> Option<Answer> {
        struct Open<'a>(&'a OwnerLink, Option<u64>);
        impl Drop for Open<'_> {
            fn drop(&mut self) {
                self.1.inspect(|&number| self.0.withdraw(number));
            }
        }
        let (number, answer) = self.pose(question);
        let mut open = Open(self, Some(number));
        let answer = answer.await.ok();
        open.1.take();
        answer
    }

    /// What the owner decides about a call or an item. If the job is stopping, that is to be its ending.
    pub(crate) async fn decision(&self, question: Question) -> Decision {
        match self.ask(question).await {
            Some(Answer::Yes) => Decision::Approve,
            Some(Answer::No(why)) => Decision::Deny(why),
            Some(Answer::Decided(json)) => {
                serde_json::from_str(&json).unwrap_or_else(|it| Decision::Deny(it.to_string()))
            }
            Some(_) => Decision::Deny("the host did not answer".to_owned()),
            None => pending().await,
        }
    }

    /// Gives up on all answers. The job is to be marked as stopping first.
    pub(crate) fn hang_up(&self) {
        let state = &mut *self.state.lock();
        state.has_hung_up = true;
        state.outbox.questions.clear();
    }

    /// From now on no effect starts.
    pub(crate) fn stop(&self, cause: Stop) {
        self.state.lock().stop.get_or_insert(cause);
        self.replied.notify_waiters();
    }

    /// Completes once the job is to stop.
    pub(crate) async fn stopped(&self) -> Stop {
        self.until(|state| state.stop).await
    }

    /// Completes once the owner has all that it has been told so far.
    pub(crate) async fn acknowledged(&self) {
        let told = {
            let outbox = &mut self.state.lock().outbox;
            outbox.wants_reply |= outbox.acknowledged < outbox.told();
            outbox.told()
        };
        self.urgent.notify_one();
        self.until(|state| (state.outbox.acknowledged >= told).then_some(())).await;
    }

    async fn until<T>(&self, outcome: impl Fn(&State) -> Option<T>) -> T {
        loop {
            let replied = self.replied.notified();
            if let Some(outcome) = outcome(&self.state.lock()) {
                return outcome;
            }
            replied.await;
        }
    }

    /// Takes in the owner's reply.
    pub(crate) fn receive(&self, down: Down) {
        let now = self.now();
        let state = &mut *self.state.lock();
        (state.stop, state.echoed) = (state.stop.or(down.stop), state.echoed.max(down.stamp.min(now)));
        state.outbox.acknowledge(down.acknowledged);
        for (number, answer) in down.answers {
            if let Some((_, waiter)) = state.outbox.questions.remove(&number) {
                let _ = waiter.send(answer);
            }
        }
        self.replied.notify_waiters();
    }

    /// Completes when there may be a frame to send.
    pub(crate) async fn news(&self) {
        let lingered = async {
            self.told.notified().await;
            sleep(LINGER).await;
        };
        tokio::select! {
            () = self.urgent.notified() => {}
            () = lingered => {}
        }
    }

    /// Makes the next frames a heartbeat, with whatever seems to have been lost.
    pub(crate) fn beat(&self) {
        self.state.lock().outbox.beat();
    }

    /// The next frame to send.
    pub(crate) fn next(&self) -> Option<Up> {
        self.state.lock().outbox.next().map(|up| Up { worker: self.worker, stamp: self.now(), ..up })
    }

    fn now(&self) -> u64 {
        self.since.elapsed().as_millis() as u64
    }

    /// All that the owner has not acknowledged.
    pub(crate) fn rest(&self) -> Up {
        Up { worker: self.worker, ..self.state.lock().outbox.rest() }
    }
}

impl FactSink for OwnerLink {
    /// A job is never resumed, so it does no harm if the owner gets only the first of them.
    fn append(&self, records: Vec<String>) {
        records.into_iter().for_each(|record| self.tell(Note::Record(record)));
    }

    fn ask(&self, key: Option<CallKey>, item: &Item) -> Option<BoxFuture<'_, Decision>> {
        let item = serde_json::to_string(item).expect("an item always serialises");
        Some(Box::pin(self.decision(Question::Item { key, item })))
    }

    fn stored(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            self.acknowledged().await;
            // A process that was frozen finds acknowledgements that are no longer worth anything.
            if self.lapses() <= Instant::now() || self.state.lock().stop.is_some() {
                pending().await
            }
        })
    }

    /// The ending goes up as [`Note::Done`], after the last event.
    fn close(&self, _: Option<Record>, report: Report, closed: Closed) {
        closed(report);
    }
}
