//! The attachments that this process has in memory, so that it has each once.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::Attachment;
use crate::ResultHandle;

fn all() -> MutexGuard<'static, BTreeMap<ResultHandle, Attachment>> {
    static ALL: Mutex<BTreeMap<ResultHandle, Attachment>> = Mutex::new(BTreeMap::new());
    ALL.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn find(handle: ResultHandle) -> Option<Attachment> {
    all().get(&handle).cloned()
}

/// The one copy of `attachment`.
pub(super) fn share(attachment: Attachment) -> Attachment {
    free_unused();
    all().entry(attachment.handle).or_insert(attachment).clone()
}

/// Frees the attachments that nothing else refers to.
pub fn free_unused() {
    all().retain(|_, attachment| Arc::strong_count(&attachment.url) > 1);
}
