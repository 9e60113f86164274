//! The cache of quantised weights. A file in it is whole, or is not there.

use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::Path;

use candle_core::Device;
use candle_core::quantized::{QTensor, gguf_file};
use candle_transformers::models::quantized_llama::ModelWeights;
use tempfile::NamedTempFile;

use super::LocalModelError;
use super::loading::Watcher;
use super::quantise::{self, Config};
use crate::fingerprint::fingerprint;

pub(super) fn load(
    checkpoint: &Path,
    config: &Config,
    cache: &Path,
    watcher: &Watcher,
) -> Result<ModelWeights, LocalModelError> {
    let unusable = |error: &dyn std::fmt::Display| LocalModelError::unusable(checkpoint, error);
    let cached = cache.join(file_name(checkpoint, config).map_err(|error| unusable(&error))?);
    // A file that was damaged since is made again, like one that is missing.
    if let Ok(weights) = read(&cached) {
        return Ok(weights);
    }
    let bytes = fs::read(checkpoint).map_err(|error| unusable(&error))?;
    let tensors = quantise::tensors(&bytes, config, watcher).map_err(|error| unusable(&error))?;
    drop(bytes);
    store(cache, &cached, config, tensors).map_err(|error| LocalModelError::Cache(cache.into(), error.to_string()))?;
    read(&cached).map_err(|error| unusable(&error))
}

/// Changes when the checkpoint does, without the cost of reading it.
fn file_name(checkpoint: &Path, config: &Config) -> io::Result<String> {
    let metadata = checkpoint.metadata()?;
    let identity = (checkpoint.canonicalize()?, metadata.len(), metadata.modified()?, config);
    Ok(format!("{}.q8_0.gguf", fingerprint(&format!("{identity:?}"))))
}

fn store(cache: &Path, file: &Path, config: &Config, tensors: Vec<(String, QTensor)>) -> candle_core::Result<()> {
    fs::create_dir_all(cache)?;
    let mut draft = NamedTempFile::new_in(cache)?;
    quantise::write(draft.as_file_mut(), config, &tensors)?;
    draft.as_file().sync_all()?;
    draft.persist(file).map_err(io::Error::from)?;
    Ok(())
}

fn read(file: &Path) -> candle_core::Result<ModelWeights> {
    let mut file = BufReader::new(File::open(file)?);
    ModelWeights::from_gguf(gguf_file::Content::read(&mut file)?, &mut file, &Device::Cpu)
}
