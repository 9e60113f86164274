//! The items and the mail of a store in memory.

use depute_messages::RunId;
use depute_messages::inbox::{ItemId, now_ms};
use depute_messages::store::{InboxQuery, InboxUpdate, Lease, OpenItem, RunState, StoreError};

use super::{Row, Tables};

/// An item with its answer as `mail`, or a message, which has no `item`.
pub(super) struct Entry {
    id: ItemId,
    pub(super) run: RunId,
    item: Option<OpenItem>,
    mail: Option<String>,
    is_closed: bool,
}

impl Entry {
    fn open_item(&self) -> Option<&OpenItem> {
        self.item.as_ref().filter(|_| !self.is_closed && self.mail.is_none())
    }
}

impl Tables {
    /// Where a run stands, which for one that has paused depends on its inbox.
    pub(super) fn state_of(&self, row: &Row) -> RunState {
        let wakes = |it: &Entry| {
            it.mail.is_some() || it.item.as_ref().and_then(|it| it.expires_ms).is_some_and(|at| at <= now_ms())
        };
        let is_due =
            || row.cancel || self.inbox.iter().any(|it| it.run == row.listing.run && !it.is_closed && wakes(it));
        match row.listing.state {
            RunState::Interrupted if row.waits && !is_due() => RunState::Waiting,
            state => state,
        }
    }

    /// Closes the items of `run` that have no answer, unless they are `kept`.
    pub(super) fn close_items(&mut self, run: RunId, kept: &[OpenItem]) {
        let open = self.inbox.iter_mut().filter(|entry| entry.run == run && entry.mail.is_none());
        open.for_each(|entry| entry.is_closed |= kept.iter().all(|item| item.id != entry.id));
    }

    pub(super) fn update_inbox(&mut self, lease: Lease, update: InboxUpdate) -> Result<Vec<ItemId>, StoreError> {
        self.leased(lease)?.waits = update.waits;
        if update.closes_others {
            self.close_items(lease.run, &update.opened);
        }
        let own = self.inbox.iter_mut().filter(|entry| entry.run == lease.run);
        own.for_each(|entry| entry.is_closed |= update.closed.contains(&entry.id));
        let entries = update.opened.into_iter().map(|it| Entry {
            id: it.id,
            run: lease.run,
            item: Some(it),
            mail: None,
            is_closed: false,
        });
        Ok(entries.filter_map(|entry| self.add(entry)).collect())
    }

    fn add(&mut self, entry: Entry) -> Option<ItemId> {
        let id = Some(entry.id).filter(|&id| self.inbox.iter().all(|other| other.id != id))?;
        self.inbox.push(entry);
        Some(id)
    }

    pub(super) fn items(&self, query: &InboxQuery) -> Vec<String> {
        let mut all = self.inbox.iter();
        if let Some(after) = query.after {
            all.find(|entry| entry.id == after);
        }
        let open = all.filter(|entry| query.run.is_none_or(|run| run == entry.run)).filter_map(Entry::open_item);
        let open = open.filter(|item| item.expires_ms.is_none_or(|at| at > now_ms()));
        let matching = open.filter(|item| query.account.is_none() || query.account == item.account);
        matching.take(query.limit.unwrap_or(usize::MAX)).map(|item| item.json.clone()).collect()
    }

    pub(super) fn item(&self, id: ItemId) -> Option<String> {
        Some(self.inbox.iter().find(|entry| entry.id == id)?.item.as_ref()?.json.clone())
    }

    pub(super) fn answer(&mut self, id: ItemId, mail: String) -> Option<String> {
        let entry = self.inbox.iter_mut().find(|entry| entry.id == id)?;
        if entry.open_item().is_some() {
            entry.mail = Some(mail);
        }
        entry.mail.clone()
    }

    pub(super) fn send(&mut self, run: RunId, id: ItemId, mail: String) -> bool {
        let is_open = self.row(run).is_some_and(|row| row.listing.state != RunState::Finished);
        is_open.then(|| self.add(Entry { id, run, item: None, mail: Some(mail), is_closed: false })).is_some()
    }

    pub(super) fn mail(&self, run: RunId) -> Vec<String> {
        self.inbox
            .iter()
            .filter(|entry| entry.run == run && !entry.is_closed)
            .filter_map(|it| it.mail.clone())
            .collect()
    }
}
