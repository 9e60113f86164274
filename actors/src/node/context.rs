//! What a node shares with its session and its tasks. It outlives a crash of any of them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::pin::Pin;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};

use depute_messages::event::{Event, EventKind};
use depute_messages::hook::DynHook;
use depute_messages::{Attachment, Blob, Caller, CompactionKind, ProblemKind, ResultHandle, Stop, Wait, text};
use parking_lot::Mutex;
use ractor::ActorRef;
use tokio::time::Instant;

use super::Pausing;
use super::task::Tasks;
use crate::budget::{BudgetClient, Member};
use crate::events::Bus;
use crate::history::HistoryMessage;
use crate::limits::{Outages, Pauses, Permits, Quotas, Surcharges};
use crate::state::{Entry, Fact, Recorder, SessionState};
use crate::telemetry::Trace;

/// What all the sessions of a runtime share.
pub struct Services {
    /// The limit on model requests at once.
    pub permits: Permits,
    /// The providers that asked for a pause.
    pub pauses: Pauses,
    /// The providers that are down.
    pub outages: Outages,
    /// The providers' limits by the minute.
    pub quotas: Quotas,
    /// The models that have cost more than their price.
    pub surcharges: Surcharges,
    /// The host's hooks.
    pub hooks: Vec<Box<dyn DynHook>>,
    /// Whether any of them withholds a reply's text until it has passed it.
    pub withholds_stream: bool,
    /// Whether a tokenizer's estimate is forbidden as the bound of a hold.
    pub strict: bool,
    /// How often a request that failed is sent again, if the host has said.
    pub retries: Option<u32>,
}

/// What all the sessions of a run share.
pub struct RunShared {
    /// The runtime's part.
    pub services: Arc<Services>,
    /// The run's ledger, and the host's account behind it.
    pub budget: BudgetClient,
    /// The run's events.
    pub events: Bus,
    /// The run's state and its journal.
    pub recorder: Arc<Recorder>,
    /// Whether the run is about to be suspended, so that no request or call is to start.
    pub is_draining: AtomicBool,
    /// What the run pauses for.
    pub pausing: Pausing,
}

/// The text of a reply that is not whole.
#[derive(Default)]
pub struct Streamed {
    /// What has arrived.
    pub text: String,
    /// Why the reply is to be asked for again. Its text stands until that request is sent, since it may never be.
    pub(crate) flaw: Option<String>,
}

/// The position of a message, and an attachment of that.
pub(crate) type Place = (usize, ResultHandle);

/// What a session has learned of its attachments in this process.
#[derive(Default)]
pub(crate) struct Attachments {
    /// Those of its last request, which are kept in memory for the next.
    pub(crate) last_shown: Option<Arc<BTreeMap<ResultHandle, Attachment>>>,
    /// Those without which a request went through that had failed, each with the reason.
    pub(crate) withheld: BTreeMap<Place, &'static str>,
    /// Those that any request went without, and that a count of the provider's may therefore lack.
    pub(crate) ever_missing: BTreeSet<Place>,
}

/// What a node is, and what it needs only while this process runs it. All that it has done is in the run's state.
pub struct NodeContext {
    /// Who the node is.
    pub caller: Caller,
    /// Its index in the run's state.
    pub index: usize,
    /// Its run.
    pub run: Arc<RunShared>,
    /// Its entry in the ledger.
    pub member: Member,
    /// The earliest deadline along its ancestry.
    pub deadline: Option<Instant>,
    /// Its span and its gauges.
    pub trace: Trace,
    /// The event that started it.
    pub origin: Option<u64>,
    /// What has streamed of a reply that is not whole. It is no fact, and only an early ending shows it.
    pub streamed: Mutex<Streamed>,
    /// What it waits for.
    pub waits_for: Mutex<Option<Wait>>,
    /// Its history, if it has a session.
    pub history: OnceLock<ActorRef<HistoryMessage>>,
    /// The event of the last reply, which causes the calls that follow; 0 for none.
    pub(crate) last_reply: AtomicU64,
    pub(crate) attachments: Mutex<Attachments>,
    /// Lets one of its tools at a time take a hold, since the owner of a job knows a hold by its session until it is on record.
    pub(super) next_spender: tokio::sync::Mutex<()>,
    pub(super) tasks: Tasks,
}

impl NodeContext {
    /// The context of a node that is about to start, with no deadline and no history yet.
    pub fn new(
        caller: Caller,
        index: usize,
        run: Arc<RunShared>,
        member: Member,
        trace: Trace,
        origin: Option<u64>,
    ) -> Self {
        let (deadline, streamed, waits_for, history, last_reply, attachments, next_spender, tasks) = Default::default();
        Self {
            caller,
            index,
            run,
            member,
            deadline,
            trace,
            origin,
            streamed,
            waits_for,
            history,
            last_reply,
            attachments,
            next_spender,
            tasks,
        }
    }

    /// Whether nothing new may start, since the node is stopping or its deadline has passed. The second can be true
    /// a moment before the timer that stops the node has fired.
    pub fn is_stopping_or_late(&self) -> bool {
        self.caller.is_stopping() || self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// Whether the run is being drained: what is in flight may finish, and the rest waits to be suspended.
    pub fn is_draining(&self) -> bool {
        self.run.is_draining.load(SeqCst)
    }

    /// Tells the tasks to stop. Returns whether there are none; if there are, the last to end tells the node.
    pub fn stop_tasks(&self, cause: Stop) -> bool {
        self.caller.mark(cause);
        let quiet = self.tasks.count.fetch_sub(1, SeqCst) == 1;
        if !quiet {
            self.tasks.stopped.notify_waiters();
        }
        quiet
    }

    /// Completes once the node winds down.
    pub async fn stopped(&self) {
        let notified = self.tasks.stopped.notified();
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

    /// Claims the step of this number. A restarted session is refused the one that is already in flight.
    pub(crate) fn claim(&self, number: u64) -> bool {
        self.tasks.launched.fetch_max(number, Relaxed) < number
    }

    /// A number that grows whenever the session gets further.
    pub fn progress(&self) -> u64 {
        self.tasks.launched.load(Relaxed)
    }

    /// Reads the session's state.
    pub fn read<T>(&self, read: impl FnOnce(&SessionState) -> T) -> T {
        read(&self.run.recorder.lock().sessions[self.index])
    }

    /// Applies and journals a fact of this session, and wakes its history if a step follows.
    pub fn record(&self, fact: Fact) {
        let has_step = self.run.recorder.lock().record(self.caller.session(), fact);
        // If the history has died, the node is about to hear of it.
        let _ = self.history.get().filter(|_| has_step).map(|history| history.cast(HistoryMessage::Advanced));
    }

    /// Records an entry of the session's log.
    pub fn record_step(&self, entry: Entry) {
        self.record(Fact::Step(entry));
    }

    /// Gives the session the handles of `blobs`.
    pub(crate) fn keep_all(&self, blobs: impl IntoIterator<Item = Blob>) {
        let mut state = self.run.recorder.lock();
        blobs.into_iter().for_each(|blob| state.keep(self.caller.session(), blob));
    }

    /// Gives the session the handles of the `blobs` that were taken out of its transcript, and publishes that.
    pub(crate) fn compacted(&self, how: CompactionKind, blobs: Vec<Blob>, freed: u64) {
        self.keep_all(blobs);
        self.emit(self.last_reply().or(self.origin), || EventKind::session_compact(how, freed));
    }

    /// Publishes and records that the tool or route `name` was refused. A name that is not known is a model's text.
    pub fn denied(&self, kind: ProblemKind, name: &str, is_known: bool, reason: &dyn Display) {
        self.trace.denied(name, is_known, reason);
        let name = || text::cut(name, 128).into_owned();
        self.record(Fact::Denied {
            name: name(),
            reason: reason.to_string(),
            is_refusal: kind == ProblemKind::Refusal,
        });
        self.emit(self.last_reply().or(self.origin), || EventKind::denied(name(), reason.to_string()));
    }

    /// Publishes that the text of the last request is no part of any answer.
    pub(crate) fn withdrawn(&self, reason: String) {
        self.emit(self.last_reply(), || EventKind::llm_withdrawn(reason));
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
