//! The progress of a load, for whoever watches it.

use std::sync::Arc;

/// A slow step of a model's first load, and how far it has come.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Loading {
    /// What is being done, for a person to read, such as `downloading model.safetensors`.
    pub step: String,
    /// Bytes done.
    pub done: u64,
    /// Bytes in all, or 0 if that is not known.
    pub total: u64,
}

pub(super) type Watcher = Arc<dyn Fn(Loading) + Send + Sync>;
