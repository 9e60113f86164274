//! Why a local model could not be loaded.

use std::fmt::Display;
use std::path::{Path, PathBuf};

/// Why a local model could not be loaded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LocalModelError {
    /// This source is no folder, and cannot be a model's name.
    #[error(
        "`{0}` is neither a folder nor the `owner/name` of a model on Hugging Face, \
         such as `HuggingFaceTB/SmolLM2-360M-Instruct`"
    )]
    BadSource(String),
    /// This file of the model could not be downloaded, for this reason.
    #[error("cannot download {0} from Hugging Face: {1}; check the name and the network, or give a folder")]
    Download(String, String),
    /// This file of the model is missing, damaged or of a kind that is not supported.
    #[error("cannot use {0}: {1}")]
    Unusable(PathBuf, String),
    /// The quantised weights could not be kept in this folder.
    #[error("cannot keep the quantised weights in {0}: {1}; make room there, or set HF_HOME to another folder")]
    Cache(PathBuf, String),
}

impl LocalModelError {
    pub(super) fn unusable(file: &Path, why: impl Display) -> Self {
        Self::Unusable(file.to_owned(), why.to_string())
    }
}
