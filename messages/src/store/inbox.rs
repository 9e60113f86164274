//! What a store is told and asked about its inbox. Items and mail are JSON text, which a store does not read.

use crate::RunId;
use crate::inbox::ItemId;

/// An item that is to be listed until it has an answer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OpenItem {
    /// Its id, which no other item or message has.
    pub id: ItemId,
    /// The item.
    pub json: String,
    /// The account that it is about.
    pub account: Option<String>,
    /// From when it is no longer listed, in milliseconds since 1970.
    pub expires_ms: Option<u64>,
}

impl OpenItem {
    #[doc(hidden)]
    pub fn new(id: ItemId, json: String, account: Option<String>, expires_ms: Option<u64>) -> Self {
        Self { id, json, account, expires_ms }
    }
}

/// What a run's owner changes in the inbox. To repeat it does no harm.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct InboxUpdate {
    /// Items to add. One that the store has already stays as it is.
    pub opened: Vec<OpenItem>,
    /// Items and messages of the run that are no longer to be listed, answered or given as mail.
    pub closed: Vec<ItemId>,
    /// Whether the run's items that have no answer, and are not in `opened`, are closed too.
    pub closes_others: bool,
    /// Whether the run is to be [waiting](super::RunState::Waiting) once it has no owner. It then is until it has mail,
    /// one of its open items expires, or it is to be cancelled. Until an update without this, no prune deletes it.
    pub waits: bool,
}

/// Which open items to list. The default is all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct InboxQuery {
    /// Only those of this run.
    pub run: Option<RunId>,
    /// Only those about this stored account.
    pub account: Option<String>,
    /// Only those that were added after this item, and none if it does not exist.
    pub after: Option<ItemId>,
    /// At most so many.
    pub limit: Option<usize>,
}

impl InboxQuery {
    /// Only those of this run.
    pub fn run(self, run: RunId) -> Self {
        Self { run: Some(run), ..self }
    }

    /// Only those about this stored account.
    pub fn account(self, account: impl Into<String>) -> Self {
        Self { account: Some(account.into()), ..self }
    }

    /// Only those that were added after `item`. Give it the last of a page, for the next.
    pub fn after(self, item: ItemId) -> Self {
        Self { after: Some(item), ..self }
    }

    /// At most so many.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit: Some(limit), ..self }
    }
}
