//! One session's part of a journal.

use std::collections::BTreeMap;

use depute_actors::history::Log;
use depute_actors::journal::Relayed;
use depute_messages::chat::Message;
use depute_messages::output::Output;
use depute_messages::tool::Effect;
use depute_messages::{Budget, CallKey, Caller, Name, PostureVersion, Task, Usage};

use super::named::Named;

/// All that one session has done.
#[derive(Clone)]
pub(crate) struct Past {
    pub(crate) caller: Caller,
    pub(super) parent: Option<usize>,
    pub(crate) version: PostureVersion,
    /// The child route that led to it.
    pub(crate) route: Option<Name>,
    pub(crate) task: Name,
    pub(crate) limits: Budget,
    pub(crate) started: u64,
    pub(crate) log: Log,
    pub(crate) text: String,
    pub(crate) restarts: u32,
    pub(crate) ended: Option<Output>,
    /// Whether the host cancelled it.
    pub(crate) is_cancelled: bool,
    /// Its own bill, with the worst case of a request that was never settled.
    pub(crate) own: Usage,
    /// The bills of its descendants.
    pub(crate) below: Usage,
    pub(super) unsettled: Usage,
    pub(crate) relayed: Option<Relayed>,
    /// The writes of its subtree, as indices into [`Replay::writes`](super::Replay::writes).
    pub(crate) writes: Vec<usize>,
    /// Its own calls of tools that started and have no result. Each counts once, however often it starts.
    pub(crate) open_calls: BTreeMap<CallKey, OpenCall>,
    /// Its own calls that are not read-only and have no result.
    pub(crate) open_writes: BTreeMap<CallKey, (usize, Effect)>,
    /// The children of each of its calls: one for each attempt.
    pub(crate) children: BTreeMap<CallKey, Vec<usize>>,
    pub(crate) named: Named,
}

#[derive(Clone, Default)]
pub(crate) struct OpenCall {
    pub(super) starts: u32,
    /// Whether its last start added a write to the list.
    pub(super) added_write: bool,
}

impl Past {
    pub(super) fn new(
        caller: Caller,
        parent: Option<usize>,
        opening: Vec<Message>,
        limits: Budget,
        started: u64,
    ) -> Self {
        Self {
            caller,
            parent,
            version: PostureVersion::default(),
            route: None,
            task: headline(&opening),
            limits,
            started,
            log: Log::new(opening),
            text: String::new(),
            restarts: 0,
            ended: None,
            is_cancelled: false,
            own: Usage::default(),
            below: Usage::default(),
            unsettled: Usage::default(),
            relayed: None,
            writes: Vec::new(),
            open_calls: BTreeMap::new(),
            open_writes: BTreeMap::new(),
            children: BTreeMap::new(),
            named: Named::default(),
        }
    }

    pub(crate) fn total(&self) -> Usage {
        self.own + self.below
    }
}

/// The start of the task with which `opening` ends.
pub(crate) fn headline(opening: &[Message]) -> Name {
    if let Some(Message::User(prompt)) = opening.last() { Task::headline(prompt) } else { Name::default() }
}
