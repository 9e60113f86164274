//! What a node shares with its session and its flights. It outlives a crash of any of them.

use std::fmt::Display;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use depute_messages::event::{Event, EventKind};
use depute_messages::hook::DynHook;
use depute_messages::{Activity, Caller, Stop, text};
use parking_lot::Mutex;
use ractor::ActorRef;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

use crate::budget::{Payer, Treasury};
use crate::history::{Entry, HistoryMessage};
use crate::journal::{Fact, Scribe};
use crate::meter::Meter;
use crate::pauses::Pauses;
use crate::quotas::Quotas;
use crate::surcharges::Surcharges;
use crate::telemetry::Trace;
use crate::{Bus, Permits};

/// What all the sessions of a runtime share.
pub struct Services {
    /// The limit on model requests at once.
    pub permits: Permits,
    /// The providers that asked for a pause.
    pub pauses: Pauses,
    /// The providers' limits by the minute.
    pub quotas: Quotas,
    /// The models that have cost more than their price.
    pub surcharges: Surcharges,
    /// The host's hooks.
    pub hooks: Vec<Box<dyn DynHook>>,
    /// Whether a tokenizer's estimate is forbidden as the bound of a hold.
    pub strict: bool,
    /// How often a request that the provider refused or never got is sent again.
    pub retries: u32,
}

/// What all the sessions of a run share.
pub struct RunShared {
    /// The runtime's part.
    pub services: Arc<Services>,
    /// The run's ledger, and the host's account behind it.
    pub treasury: Treasury,
    /// The run's events.
    pub events: Bus,
    /// The run's journal.
    pub journal: Option<Arc<dyn Scribe>>,
}

/// One node's shared state.
pub struct Desk {
    /// Who the node is.
    pub caller: Caller,
    /// Its run.
    pub run: Arc<RunShared>,
    /// Where its spending is booked.
    pub payer: Payer,
    /// The earliest deadline along its ancestry.
    pub deadline: Option<Instant>,
    /// Its bill, and its text so far.
    pub meter: Mutex<Meter>,
    /// What it is doing.
    pub activity: Mutex<Activity>,
    /// Its span and its gauges.
    pub trace: Trace,
    /// The event that started it.
    pub origin: Option<u64>,
    /// The event of the last reply, which causes the calls that follow; 0 for none.
    pub(crate) last_reply: AtomicU64,
    /// The flights in the air, and one more until the node winds down.
    pub(crate) flights: AtomicUsize,
    /// The ordinal of the last step that was launched.
    launched: AtomicU64,
    history: Option<ActorRef<HistoryMessage>>,
    stopped: Notify,
}

impl Desk {
    /// The desk of a node that has just started. One that works for the host has no history.
    pub fn new(
        caller: Caller,
        run: Arc<RunShared>,
        payer: Payer,
        deadline: Option<Instant>,
        origin: Option<u64>,
        history: Option<ActorRef<HistoryMessage>>,
    ) -> Self {
        Self {
            caller,
            run,
            payer,
            deadline,
            origin,
            history,
            meter: Mutex::default(),
            activity: Mutex::default(),
            trace: Trace::default(),
            last_reply: AtomicU64::new(0),
            flights: AtomicUsize::new(1),
            launched: AtomicU64::new(0),
            stopped: Notify::new(),
        }
    }

    /// Whether nothing new may start. This is true before the news reaches the node's mailbox.
    pub fn is_stopping(&self) -> bool {
        self.caller.is_stopping() || self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// Tells the flights to stop. Returns whether there are none; if there are, the last to land says so.
    pub fn ground(&self, cause: Stop) -> bool {
        self.caller.mark(cause);
        let quiet = self.flights.fetch_sub(1, SeqCst) == 1;
        if !quiet {
            self.stopped.notify_waiters();
        }
        quiet
    }

    /// Completes once the node winds down.
    pub async fn stopped(&self) {
        let notified = self.stopped.notified();
        if !self.caller.is_stopping() {
            notified.await;
        }
    }

    /// The output of `work`, unless the node winds down first.
    ///
    /// It takes a pinned reference because a future passed by value would be stored twice.
    pub async fn unless_stopped<F: Future>(&self, work: Pin<&mut F>) -> Option<F::Output> {
        if self.caller.is_stopping() {
            return None;
        }
        tokio::select! {
            biased;
            output = work => Some(output),
            () = self.stopped() => None,
        }
    }

    /// Claims the step with this ordinal. A restarted session is refused the one that is already in flight.
    pub(crate) fn claim(&self, ordinal: u64) -> bool {
        self.launched.fetch_max(ordinal, Relaxed) < ordinal
    }

    /// A number that grows whenever the session gets further.
    pub fn progress(&self) -> u64 {
        self.launched.load(Relaxed)
    }

    /// Adds to the history. If that has died, the node is about to hear of it.
    pub fn commit(&self, entry: Entry) {
        self.send(entry, None);
    }

    /// Adds to the history, and returns whether that was acknowledged, once the journal has it too.
    pub async fn commit_and_wait(&self, entry: Entry) -> bool {
        let (acknowledge, acknowledged) = oneshot::channel();
        self.send(entry, Some(acknowledge));
        if let Some(journal) = &self.run.journal {
            journal.stored().await;
        }
        acknowledged.await.is_ok()
    }

    fn send(&self, entry: Entry, acknowledge: Option<oneshot::Sender<()>>) {
        // From here and not from the history, which drops its mail when it is stopped.
        self.record(|| Fact::Step(entry.clone()));
        if let Some(history) = &self.history {
            let _ = history.cast(HistoryMessage::Commit(entry, acknowledge));
        }
    }

    /// Adds a fact of this session to the journal. It is built only if there is one.
    pub fn record(&self, fact: impl FnOnce() -> Fact) {
        if let Some(journal) = &self.run.journal {
            journal.record(self.caller.session(), fact());
        }
    }

    /// Publishes and records that the tool or route `name` was refused. A name that is not known is a model's text.
    pub fn denied(&self, name: &str, is_known: bool, reason: &dyn Display) {
        self.trace.denied(name, is_known, reason);
        let name = || text::cut(name, 128).into_owned();
        self.record(|| Fact::Denied { name: name(), reason: reason.to_string() });
        self.emit(self.last_reply().or(self.origin), || EventKind::denied(name(), reason.to_string()));
    }

    /// The event of the last reply.
    pub fn last_reply(&self) -> Option<u64> {
        Some(self.last_reply.load(Relaxed)).filter(|&sequence| sequence > 0)
    }

    /// Publishes an event of this session, which is built only if someone listens.
    pub fn emit(&self, cause: Option<u64>, kind: impl FnOnce() -> EventKind) -> Option<u64> {
        self.run.events.emit(|| Event::new(Some(self.caller.clone()), cause, kind()))
    }
}
