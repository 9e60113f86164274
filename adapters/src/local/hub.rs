//! Where a model's three files are: in a folder, or on Hugging Face and then in its cache.

use std::path::{Path, PathBuf};

use hf_hub::HFClient;
use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};

use super::LocalModelError;
use super::loading::{Loading, Watcher};

pub(super) enum Source {
    Folder(PathBuf),
    Hub { owner: String, name: String, watcher: Watcher },
}

impl Source {
    pub(super) fn new(source: &str, watcher: &Watcher) -> Result<Self, LocalModelError> {
        if Path::new(source).is_dir() {
            return Ok(Self::Folder(source.into()));
        }
        // A mistyped path must not be sent anywhere as a name.
        let is_name = |part: &str| {
            part.starts_with(|first: char| first.is_ascii_alphanumeric())
                && part.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it))
        };
        match source.split_once('/') {
            Some((owner, name)) if is_name(owner) && is_name(name) => {
                Ok(Self::Hub { owner: owner.into(), name: name.into(), watcher: watcher.clone() })
            }
            _ => Err(LocalModelError::BadSource(source.into())),
        }
    }

    pub(super) async fn file(&self, file: &'static str) -> Result<PathBuf, LocalModelError> {
        let (owner, name, watcher) = match self {
            Self::Folder(folder) => return Ok(folder.join(file)),
            Self::Hub { owner, name, watcher } => (owner, name, watcher.clone()),
        };
        let failed =
            |error: hf_hub::HFError| LocalModelError::Download(format!("{owner}/{name}/{file}"), error.to_string());
        let repository = HFClient::new().map_err(failed)?.model(owner, name);
        // The cache is asked first, so that a second run needs no network.
        match repository.download_file().filename(file).local_files_only(true).send().await {
            Ok(path) => Ok(path),
            Err(_) => repository
                .download_file()
                .filename(file)
                .progress(DownloadProgress { file, watcher })
                .send()
                .await
                .map_err(failed),
        }
    }
}

struct DownloadProgress {
    file: &'static str,
    watcher: Watcher,
}

impl ProgressHandler for DownloadProgress {
    fn on_progress(&self, event: &ProgressEvent) {
        let ProgressEvent::Download(event) = event else { return };
        let (done, total) = match event {
            DownloadEvent::Start { total_bytes, .. } => (0, *total_bytes),
            DownloadEvent::AggregateProgress { bytes_completed, total_bytes, .. } => (*bytes_completed, *total_bytes),
            DownloadEvent::Progress { files } if !files.is_empty() => (files[0].bytes_completed, files[0].total_bytes),
            _ => return,
        };
        (self.watcher)(Loading { step: format!("downloading {}", self.file), done, total });
    }
}
