//! How a session waits for an answer from outside: it raises an item, and sleeps until the run's state has the answer.

use std::collections::HashMap;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use depute_messages::inbox::{Decision, Item, ItemKind};
use depute_messages::{CallKey, SessionId, Wait, text};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{NodeContext, Waiting};
use crate::budget::{Denial, Limit};
use crate::state::{Fact, TreeState, check_nesting};

const MAX_TEXT_BYTES: usize = 64 << 10;

/// What a run pauses for, and the signals of those who wait.
#[derive(Default)]
pub struct Pausing {
    /// The kinds that the host has asked for.
    pub kinds: Vec<ItemKind>,
    /// After how long an item counts as denied, unless it says otherwise.
    pub expiry: Option<Duration>,
    /// Whether an item can be raised at all: in the run's store, or on a worker, in that of the job's owner.
    pub has_inbox: bool,
    /// Whether the run is a job, whose owner keeps the run's budget and so is the one to pause for it.
    pub is_job: bool,
    /// Wakes all who wait for an answer, a message or a recall.
    pub news: Notify,
    /// Wakes the task that keeps the store's inbox.
    pub raised: Notify,
    /// Whether the run is about to let go of its owner, so that its jobs are to be taken back from their workers.
    pub is_recalling: AtomicBool,
    /// How many looks for mail its sessions have begun.
    pub looks: AtomicU64,
    /// The number of the last of them that was finished. It is locked during a look.
    pub last_look: tokio::sync::Mutex<u64>,
    /// How many waits each session has for an item about the whole run.
    pub stalled: Mutex<HashMap<SessionId, usize>>,
}

impl Pausing {
    /// Completes once `check` has an answer. It is asked now, and after each piece of news.
    pub async fn until<T>(&self, mut check: impl FnMut() -> Option<T>) -> T {
        loop {
            let news = self.news.notified();
            if let Some(answer) = check() {
                return answer;
            }
            news.await;
        }
    }

    /// Completes once the run's jobs are to be taken back.
    pub async fn recall(&self) {
        self.until(|| self.is_recalling.load(SeqCst).then_some(())).await;
    }
}

/// Counts a session as stalled until it is dropped.
struct Stalled<'a>(&'a Pausing, SessionId);

impl Drop for Stalled<'_> {
    fn drop(&mut self) {
        self.0.stalled.lock().entry(self.1).and_modify(|waits| *waits -= 1);
    }
}

impl NodeContext {
    /// Whether the run pauses for this kind of item.
    pub fn pauses_on(&self, kind: ItemKind) -> bool {
        self.run.pausing.kinds.contains(&kind) && !self.run.recorder.lock().inbox.has_given_up(kind)
    }

    /// Raises `item` unless it has been, and waits for the decision. It is about the call `key` of its session, or
    /// with no key about the whole run, for which all sessions share one item of a kind.
    pub async fn ask(&self, key: Option<CallKey>, mut item: Item) -> Decision {
        let (pausing, recorder) = (&self.run.pausing, &self.run.recorder);
        for text in item.question.iter_mut().chain(&mut item.reason) {
            *text = text::cut(text, MAX_TEXT_BYTES).into_owned();
        }
        if let Some(Err(too_deep)) = item.arguments.as_ref().map(|it| check_nesting("an argument", it)) {
            return Decision::Deny(too_deep.to_string());
        }
        self.tasks.has_asked.store(true, SeqCst);
        self.tasks.moved.notify_waiters();
        let (remote, session) = (recorder.sink.as_ref().and_then(|sink| sink.ask(key, &item)), item.session);
        if let Some(decision) = remote {
            return decision.await;
        }
        let id = {
            let mut state = recorder.lock();
            let raised = match key {
                Some(key) => state.index_of(session).and_then(|index| state.item_of(index, key, item.kind)),
                None => state.inbox.shared(item.kind).filter(|it| it.is_open || state.inbox.has_given_up(item.kind)),
            };
            match raised.map(|raised| raised.item.id) {
                Some(id) => id,
                None => {
                    let (id, of) = (item.id, key.map_or(state.sessions[0].id, |_| session));
                    item.expire_after(pausing.expiry);
                    state.record(of, Fact::Raised { key, item: Box::new(item) });
                    id
                }
            }
        };
        pausing.raised.notify_one();
        let _stalled = key.is_none().then(|| {
            *pausing.stalled.lock().entry(session).or_default() += 1;
            Stalled(pausing, session)
        });
        let decision = |state: &TreeState| Some(state.inbox.get(id)?.answer.as_ref()?.decision.clone());
        pausing.until(|| decision(&recorder.lock())).await
    }

    /// Waits for an item about the whole run, if the run pauses for its `kind`. Returns whether to try again.
    pub async fn pause(&self, kind: ItemKind, reason: String, account: Option<String>) -> bool {
        let mut item = Item::new(kind, &self.caller);
        (item.reason, item.account) = (Some(reason), account);
        self.pauses_on(kind) && {
            let _waiting = Waiting::on(self, Wait::Answer);
            self.ask(None, item).await == Decision::Approve
        }
    }

    /// Whether the run would pause if the session ran out of `limit`. It does not for a child's own.
    pub async fn pauses_at(&self, limit: Limit) -> bool {
        let is_ours = self.pauses_on(ItemKind::Budget) && !self.run.pausing.is_job;
        is_ours && self.run.budget.is_run_tightest(self.member.payer, limit).await
    }

    /// Waits for more of a `limit` that has run out, if the run pauses at that. Returns whether to try again.
    pub async fn pause_at(&self, limit: Limit) -> bool {
        let reason = match limit {
            Limit::Spending(dimension) => format!("the run's {dimension} budget cannot pay for the next request"),
            Limit::Delegations => "the run has no delegations left".to_owned(),
            Limit::ToolCalls => "the run has no tool calls left".to_owned(),
        };
        self.pauses_at(limit).await && self.pause(ItemKind::Budget, reason, None).await
    }

    /// As [`pause_at`](Self::pause_at), for a request that was denied its hold.
    pub async fn pause_after(&self, denial: Denial) -> bool {
        match denial {
            Denial::Exhausted { dimension, of_account: true, .. } if !self.run.pausing.is_job => {
                let reason = format!("the account's {dimension} allowance cannot pay for the next request");
                let account = self.run.recorder.lock().spec.account.clone();
                self.pause(ItemKind::Budget, reason, account).await
            }
            Denial::Exhausted { dimension, .. } => self.pause_at(Limit::Spending(dimension)).await,
            Denial::Unpriced | Denial::LedgerLost => false,
        }
    }
}
