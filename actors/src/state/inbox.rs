//! A run's items and messages, as its facts leave them. No I/O and no clock.

use std::collections::{BTreeMap, BTreeSet};

use depute_messages::inbox::{Answer, Decision, InboxError, Item, ItemId, ItemKind, Mail, UserMessage};
use depute_messages::{CallKey, SessionId};

use super::{Fact, TreeState};

/// All the items of a run, and what has become of its messages.
#[derive(Clone, Debug, Default)]
pub struct Inbox {
    /// In the order that they were raised.
    pub items: Vec<Raised>,
    /// The position of an item each time that one was opened or closed, from which the store's inbox is kept up.
    pub changes: Vec<usize>,
    /// The messages that no model has read, or will.
    pub undelivered: Vec<UserMessage>,
    positions: BTreeMap<ItemId, usize>,
    open: BTreeSet<usize>,
    /// The last item of each kind that is about the whole run.
    shared: BTreeMap<ItemKind, usize>,
    messages: BTreeSet<ItemId>,
}

/// An item, with what has become of it.
#[derive(Clone, Debug)]
pub struct Raised {
    /// The item.
    pub item: Item,
    /// Its answer.
    pub answer: Option<Answer>,
    /// Whether it is still waited for.
    pub is_open: bool,
}

impl Inbox {
    /// The items that are waited for, the oldest first.
    pub fn open(&self) -> impl Iterator<Item = &Item> {
        self.open.iter().map(|&position| &self.items[position].item)
    }

    /// The item of this id.
    pub fn get(&self, id: ItemId) -> Option<&Raised> {
        Some(&self.items[*self.positions.get(&id)?])
    }

    /// The last item of this kind that is about the whole run.
    pub fn shared(&self, kind: ItemKind) -> Option<&Raised> {
        Some(&self.items[*self.shared.get(&kind)?])
    }

    /// Whether the run has been told to finish with what it has, and so is not to pause for this again.
    pub fn has_given_up(&self, kind: ItemKind) -> bool {
        let answer = self.shared(kind).and_then(|raised| raised.answer.as_ref());
        answer.is_some_and(|answer| matches!(answer.decision, Decision::Deny(_)))
    }

    /// How many messages the run has had.
    pub fn messages(&self) -> usize {
        self.messages.len()
    }

    pub(super) fn answered(&mut self, answer: Answer) {
        if let Some(&position) = self.positions.get(&answer.item).filter(|&&it| self.items[it].is_open) {
            self.items[position].answer = Some(answer);
            self.close(position);
        }
    }

    pub(super) fn close(&mut self, position: usize) {
        if self.open.remove(&position) {
            self.items[position].is_open = false;
            self.changes.push(position);
        }
    }

    /// A resume is the answer to an item about the whole run.
    pub(super) fn resumed(&mut self) {
        self.shared.clone().into_values().for_each(|position| self.close(position));
    }

    /// A run that has been given more may pause for its budget again.
    pub(super) fn limits_changed(&mut self) {
        self.shared.remove(&ItemKind::Budget).into_iter().for_each(|position| self.close(position));
    }
}

impl TreeState {
    /// The item of this kind that a session's call `key` has raised, until that call has its result.
    pub fn item_of(&self, index: usize, key: CallKey, kind: ItemKind) -> Option<&Raised> {
        Some(&self.inbox.items[*self.sessions[index].progress().items.get(&(key, kind))?])
    }

    /// The item that a session's call `key` waits for.
    pub fn awaited_by(&self, index: usize, key: CallKey) -> Option<&Item> {
        let raised = [ItemKind::Approval, ItemKind::Question].map(|kind| self.item_of(index, key, kind));
        raised.into_iter().flatten().find(|raised| raised.is_open).map(|raised| &raised.item)
    }

    /// The session that is to read `message`, or why none can.
    pub fn reader_of(&self, message: &UserMessage) -> Result<usize, InboxError> {
        let why = match message.session.map_or(Some(0), |session| self.index_of(session)) {
            None => "the run has no such session",
            Some(index) if self.is_over(index) || self.sessions[index].progress().log.has_ending() => {
                "the session has ended"
            }
            Some(index) if self.is_host(index) => "the run has no root session; name one of its children",
            Some(index) if self.job_of(index).is_some() => "the session is at work in a pool",
            Some(index) => return Ok(index),
        };
        Err(InboxError::Undelivered(why.to_owned()))
    }

    /// The fact that `mail` comes to, unless the run has had it or no longer waits for it.
    /// It has only the markers of a message's attachments.
    pub fn fact_for(&self, mut mail: Mail) -> Option<(SessionId, Fact)> {
        mail.take_attachments();
        let root = self.sessions[0].id;
        match mail {
            Mail::Answer(answer, _) => {
                self.inbox.get(answer.item)?.is_open.then(|| (root, Fact::Answered(Box::new(answer))))
            }
            Mail::Message(message) if self.inbox.messages.contains(&message.id) => None,
            Mail::Message(message) => Some(match self.reader_of(&message) {
                Ok(index) => (self.sessions[index].id, Fact::Sent(message)),
                Err(_) => (root, Fact::Undelivered(message)),
            }),
        }
    }

    pub(super) fn raise(&mut self, index: usize, key: Option<CallKey>, item: Item) {
        let (position, inbox) = (self.inbox.items.len(), &mut self.inbox);
        if let Some(key) = key.filter(|&key| item.kind == ItemKind::Approval && !self.sessions[index].has_started(key))
        {
            self.sessions[index].progress_mut().log.await_approval(key);
        }
        match key {
            Some(key) => self.sessions[index].progress_mut().items.insert((key, item.kind), position),
            None => inbox.shared.insert(item.kind, position),
        };
        inbox.positions.insert(item.id, position);
        inbox.open.insert(position);
        inbox.changes.push(position);
        inbox.items.push(Raised { item, answer: None, is_open: true });
    }

    /// Gives `message` to the session at `index`, or with none, lists it as undelivered.
    pub(super) fn deliver(&mut self, index: Option<usize>, message: UserMessage) {
        self.inbox.messages.insert(message.id);
        match index {
            Some(index) => self.sessions[index].progress_mut().log.tell(message),
            None => self.inbox.undelivered.push(message),
        }
    }

    /// A session has ended, so nobody waits for its items or will read its messages.
    pub(super) fn close_inbox_of(&mut self, index: usize) {
        let Some(progress) = self.sessions[index].progress.as_deref_mut() else { return };
        self.inbox.undelivered.extend(progress.log.take_unread());
        std::mem::take(&mut progress.items).into_values().for_each(|position| self.inbox.close(position));
    }
}
