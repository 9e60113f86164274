//! The handles that one session holds, and so may read and pass on.

use std::collections::BTreeMap;
use std::sync::Arc;

use depute_messages::chat::Message;
use depute_messages::{Blob, ResultHandle};

/// Each handle has its text, unless that is in the journal's store. A text is freed with its last holder.
#[derive(Clone, Debug, Default)]
pub struct Handles(BTreeMap<ResultHandle, Option<Arc<str>>>);

impl Handles {
    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether it holds `handle`, and if so, the text unless that is in the store.
    pub fn get(&self, handle: ResultHandle) -> Option<Option<Arc<str>>> {
        self.0.get(&handle).cloned()
    }

    /// Each handle, in order, with its text unless that is in the store.
    pub fn iter(&self) -> impl Iterator<Item = (ResultHandle, Option<Arc<str>>)> {
        self.0.iter().map(|(&handle, text)| (handle, text.clone()))
    }

    /// Those of them that `text` names.
    pub fn named_in(&self, text: &str) -> Self {
        if self.is_empty() {
            return Self::default();
        }
        ResultHandle::all_in(text).filter_map(|handle| Some((handle, self.get(handle)?))).collect()
    }

    /// Those of them that the tasks among `messages` name.
    pub(super) fn given_by(&self, messages: &[Message]) -> Self {
        let tasks = messages.iter().filter_map(|it| if let Message::User(task) = it { Some(task) } else { None });
        tasks.flat_map(|task| self.named_in(task).0).collect()
    }

    /// Adds `others`.
    pub fn add(&mut self, others: Self) {
        self.0.extend(others.0);
    }
}

impl FromIterator<(ResultHandle, Option<Arc<str>>)> for Handles {
    fn from_iter<I: IntoIterator<Item = (ResultHandle, Option<Arc<str>>)>>(handles: I) -> Self {
        Self(handles.into_iter().collect())
    }
}

impl FromIterator<Blob> for Handles {
    fn from_iter<I: IntoIterator<Item = Blob>>(blobs: I) -> Self {
        blobs.into_iter().map(|blob| (blob.handle, Some(blob.text))).collect()
    }
}
