//! One session's part of a run's state.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use depute_messages::chat::Message;
use depute_messages::inbox::ItemKind;
use depute_messages::output::Output;
use depute_messages::tool::Effect;
use depute_messages::{Activity, Budget, CallKey, Name, PostureVersion, ResultHandle, SessionId, Task, Usage};

use super::{Handles, Log, NamedChildren, Relayed};

/// All that one session has done. The host, when it is the root of a run, has one too.
#[derive(Clone, Debug)]
pub struct SessionState {
    /// Its id.
    pub id: SessionId,
    /// The index of its parent, and the parent's call that asked for it.
    pub parent: Option<(usize, CallKey)>,
    /// The name of its posture.
    pub posture: Name,
    /// The version of its posture.
    pub version: PostureVersion,
    /// Its depth.
    pub depth: u32,
    /// The child route that led to it.
    pub route: Option<Name>,
    /// The start of its task.
    pub task: Name,
    /// When it started, in milliseconds of the run's running time.
    pub started: u64,
    /// How often it crashed and was restarted.
    pub restarts: u32,
    /// Whether the host cancelled it.
    pub is_cancelled: bool,
    /// Its own bill, with the worst case of each request that has not been billed.
    pub own: Usage,
    /// The bills of its descendants.
    pub below: Usage,
    /// The writes of its subtree, as indices into [`TreeState::writes`](super::TreeState::writes).
    pub writes: Vec<usize>,
    /// How it ended.
    pub ended: Option<Output>,
    /// `None` once it has been [released](super::Transaction::release).
    pub(super) progress: Option<Box<Progress>>,
}

/// The part of a session's state that is needed only to go on with it.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    /// Its own limits.
    pub limits: Budget,
    /// Its history.
    pub log: Log,
    /// What its own bill has for the request that is in flight.
    pub unsettled: Option<Usage>,
    /// What it was charged for requests that were in flight at a crash.
    pub lost: Usage,
    /// A line for each write of the sessions or runs that it continues.
    pub earlier_writes: Vec<String>,
    /// How far its job has got, if it runs in a pool.
    pub relayed: Option<Relayed>,
    /// Its calls of tools that have started and have no result.
    pub(super) open_calls: BTreeMap<CallKey, OpenCall>,
    /// The index of each of its children, under the call that asked for it. Middleware can give a call several.
    pub children: BTreeSet<(CallKey, usize)>,
    /// For each call that has no result, the key of each delegation that its tool has asked for, by its digest.
    pub aliases: BTreeMap<CallKey, BTreeMap<ResultHandle, CallKey>>,
    /// How many such keys it has had.
    pub alias_count: u32,
    /// The handles that it may read and pass on.
    pub handles: Handles,
    /// Whether its job has been recalled from a worker.
    pub was_recalled: bool,
    /// The position in the inbox of each item of a call that has no result.
    pub(super) items: BTreeMap<(CallKey, ItemKind), usize>,
    /// For each call that has no result, the earlier one that it last said it waits for.
    pub queued: BTreeMap<CallKey, CallKey>,
    /// The version of each file that it has read or written.
    pub seen: BTreeMap<Name, u64>,
    /// The children that its model can name.
    pub named: NamedChildren,
}

#[derive(Clone, Debug, Default)]
pub(super) struct OpenCall {
    pub(super) tool: Name,
    /// How often it has started. It counts as one call however often that is.
    pub(super) starts: u32,
    /// Its index among the run's writes, unless it only reads or has turned out to touch nothing.
    pub(super) write: Option<(usize, Effect)>,
    /// Whether its last start added that write.
    pub(super) added_write: bool,
    /// What its tool last said of its progress.
    pub(super) progress: Option<Name>,
}

impl SessionState {
    pub(super) fn new(id: SessionId, posture: Name, opening: Vec<Message>, limits: Budget) -> Self {
        let (version, own, below) = Default::default();
        Self {
            id,
            parent: None,
            posture,
            version,
            depth: 0,
            route: None,
            task: headline(&opening),
            started: 0,
            restarts: 0,
            is_cancelled: false,
            own,
            below,
            writes: Vec::new(),
            ended: None,
            progress: Some(Box::new(Progress { limits, log: Log::new(opening), ..Progress::default() })),
        }
    }

    /// What it needs to go on. That of a session which has been released is empty.
    pub fn progress(&self) -> &Progress {
        static EMPTY: LazyLock<Progress> = LazyLock::new(Progress::default);
        self.progress.as_deref().unwrap_or_else(|| &EMPTY)
    }

    pub(super) fn progress_mut(&mut self) -> &mut Progress {
        self.progress.get_or_insert_default()
    }

    /// The bill of its subtree.
    pub fn total(&self) -> Usage {
        self.own + self.below
    }

    /// The indices of the children of its call `key`, in the order that they started.
    pub fn attempts(&self, key: CallKey) -> impl DoubleEndedIterator<Item = usize> {
        self.progress().children.range((key, 0)..=(key, usize::MAX)).map(|&(_, index)| index)
    }

    /// The indices of the children that the tool of its call `key` has started, while that call has no result.
    pub fn children_of_tool(&self, key: CallKey) -> impl Iterator<Item = usize> {
        self.progress().aliases.get(&key).into_iter().flatten().flat_map(|(_, &alias)| self.attempts(alias))
    }

    /// The indices of the children that any of its tools has started.
    pub fn children_of_tools(&self) -> impl Iterator<Item = usize> {
        let Progress { children, alias_count, .. } = self.progress();
        children.iter().filter(|(key, _)| u32::MAX - key.index < *alias_count).map(|&(_, index)| index)
    }

    /// What the tool that is its [activity](Self::activity) last said of its progress.
    pub fn tool_progress(&self) -> Option<Name> {
        self.progress().open_calls.values().next_back()?.progress.clone()
    }

    /// Whether its call `key` has started, and has no result.
    pub fn has_started(&self, key: CallKey) -> bool {
        self.progress().open_calls.contains_key(&key)
    }

    /// Whether its call `key` is to be withdrawn: a message asks for that, and nothing of the call has begun.
    pub fn is_withdrawn(&self, key: CallKey) -> bool {
        let Progress { log, named, .. } = self.progress();
        let has_begun = || self.has_started(key) || self.attempts(key).next().is_some() || named.all.contains_key(&key);
        log.withdraws_calls() && !key.is_hosts() && !has_begun()
    }

    /// Whether it has a request or a call of a tool in flight.
    pub fn is_busy(&self) -> bool {
        let Progress { unsettled, open_calls, items, .. } = self.progress();
        let runs = |&key: &CallKey| !items.contains_key(&(key, ItemKind::Question));
        self.ended.is_none() && (unsettled.is_some() || open_calls.keys().any(runs))
    }

    /// What it is doing, so far as its facts tell.
    pub fn activity(&self) -> Activity {
        let Progress { log, unsettled, open_calls, .. } = self.progress();
        match open_calls.values().next_back() {
            Some(call) => Activity::Calling(call.tool.clone()),
            None if unsettled.is_some() => Activity::Asking,
            None if log.tool_bytes().is_some() => Activity::Delegating,
            None => Activity::Queued,
        }
    }
}

/// The start of the task with which `opening` ends.
pub fn headline(opening: &[Message]) -> Name {
    if let Some(Message::User(prompt)) = opening.last() { Task::headline(prompt) } else { Name::default() }
}
