//! Postures from YAML files and from Markdown agent files, one to a file.

mod agent;
mod aliases;
mod error;
mod loader;
mod reload;
mod schema;
mod walk;
mod yaml;

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use depute_messages::posture::Posture;
use serde_json::Value;

pub use self::error::{LoadError, Problem};
pub use self::loader::{Loaded, Loader};
pub use self::reload::{Reload, Watch};

const MAX_FILE_BYTES: usize = 1 << 20;

/// Loads the postures in the folders and below them, as [`Loader::load_dirs`] does, and drops the warnings.
///
/// # Errors
///
/// If a folder or a file cannot be read, or two postures have one name. The error tells of all of them.
pub fn load_dirs(folders: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Vec<Posture>, LoadError> {
    Loader::new().load_dirs(folders).into_result()
}

/// Loads one posture. Unless the file names it, its name is the file's stem.
///
/// # Errors
///
/// If the file cannot be read, is over 1 MiB, or is not a posture.
pub fn load_file(path: impl AsRef<Path>) -> Result<Posture, LoadError> {
    let path = path.as_ref();
    let no_agent = || Problem::new(path, Some(1), "it is no agent; start it with front matter between two `---` lines");
    Loader::new().load_file(path).into_result()?.pop().ok_or_else(|| no_agent().into())
}

/// Loads a JSON Schema from a JSON or YAML file.
///
/// # Errors
///
/// If the file cannot be read, is over 1 MiB, or does not hold one object.
pub fn load_schema(path: impl AsRef<Path>) -> Result<Value, LoadError> {
    Ok(schema_in(path.as_ref())?)
}

fn schema_in(path: &Path) -> Result<Value, Problem> {
    yaml::parse(path, &read(path)?).map(Value::Object)
}

/// The file, up to a byte past the limit.
///
/// [`within_limit`] comes later, since Markdown that is no agent may be of any size.
fn read(path: &Path) -> Result<Vec<u8>, Problem> {
    let read = || {
        // Opening a pipe would block.
        if !fs::metadata(path)?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    read().map_err(|error| Problem::new(path, None, format!("cannot read it: {error}")))
}

fn within_limit(path: &Path, bytes: &[u8]) -> Result<(), Problem> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(Problem::new(path, None, "it is over 1 MiB; shorten it, or move it out of the posture folder"));
    }
    Ok(())
}
