//! From a name or a folder to a model that is ready.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::Mutex;

use super::chatml::ChatMl;
use super::engine::Engine;
use super::hub::Source;
use super::loading::{Loading, Watcher};
use super::quantise::Config;
use super::{LocalModel, LocalModelError, weights};

/// Loads a [`LocalModel`].
#[must_use]
pub struct LocalModelBuilder {
    source: String,
    cache_dir: Option<PathBuf>,
    watcher: Watcher,
}

impl LocalModel {
    /// Starts to load `source`: a folder, or else the `owner/name` of a model on Hugging Face.
    pub fn builder(source: impl Into<String>) -> LocalModelBuilder {
        LocalModelBuilder::new(source.into())
    }
}

impl LocalModelBuilder {
    fn new(source: String) -> Self {
        Self { source, cache_dir: None, watcher: Arc::new(|_| ()) }
    }

    /// Keeps the quantised weights in `folder`, and not in `assets/depute` of the Hugging Face cache.
    pub fn cache_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache_dir: Some(folder.into()), ..self }
    }

    /// Tells `watcher` how the download and the quantising advance. A later load has neither.
    pub fn on_progress(self, watcher: impl Fn(Loading) + Send + Sync + 'static) -> Self {
        Self { watcher: Arc::new(watcher), ..self }
    }

    /// Downloads what is missing, quantises the weights unless that was done before, and reads them.
    pub async fn load(self) -> Result<LocalModel, LocalModelError> {
        let source = Source::new(&self.source, &self.watcher)?;
        // The small files come first, so that a model of the wrong kind is refused before its weights are fetched.
        let config = read(source.file("config.json").await?, Config::read).await?;
        let window = config.window();
        let chatml = read(source.file("tokenizer.json").await?, ChatMl::read).await?;
        let cache = self.cache_dir.unwrap_or_else(|| hf_hub::hf_home().join("assets/depute"));
        let load = move |file: &Path| weights::load(file, &config, &cache, &self.watcher);
        let weights = read(source.file("model.safetensors").await?, load).await?;
        Ok(LocalModel {
            name: format!("local:{}", self.source).into(),
            window,
            chatml: Arc::new(chatml),
            engine: Arc::new(Mutex::new(Engine::new(weights))),
        })
    }
}

/// Runs `reader` off the async threads. candle panics on some files that it does not expect.
async fn read<T: Send + 'static>(
    file: PathBuf,
    reader: impl FnOnce(&Path) -> Result<T, LocalModelError> + Send + 'static,
) -> Result<T, LocalModelError> {
    let path = file.clone();
    tokio::task::spawn_blocking(move || reader(&path)).await.map_err(|panic| LocalModelError::unusable(&file, panic))?
}

impl fmt::Debug for LocalModelBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalModelBuilder").field("source", &self.source).finish_non_exhaustive()
    }
}
