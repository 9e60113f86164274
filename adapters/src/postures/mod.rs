//! Postures from YAML files, one to a file.

mod error;
mod schema;
mod yaml;

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use depute_messages::posture::Posture;
use serde_json::Value;

pub use self::error::LoadError;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// Loads each `*.yaml` and `*.yml` file in the folders and below them, in the order of their paths.
///
/// Hidden files and folders are skipped, and a folder that is reached twice is read once.
///
/// # Errors
///
/// If a folder or a file cannot be read, or two postures have one name. The error tells of all of them.
pub fn load_dirs(folders: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Vec<Posture>, LoadError> {
    let mut scan = Scan::default();
    for folder in folders {
        scan.folder(folder.as_ref());
    }
    LoadError::of_all(scan.errors).map_or(Ok(scan.postures), Err)
}

/// Loads one posture. Unless the file names it, its name is the file's stem.
///
/// # Errors
///
/// If the file cannot be read, is over 1 MiB, or is not a posture.
pub fn load_file(path: impl AsRef<Path>) -> Result<Posture, LoadError> {
    let path = path.as_ref();
    yaml::parse::<schema::PostureFile>(path, &contents(path)?)?.into_fields(path).map(Posture::from_fields)
}

/// Loads a JSON Schema from a JSON or YAML file.
///
/// # Errors
///
/// If the file cannot be read, is over 1 MiB, or does not hold one object.
pub fn load_schema(path: impl AsRef<Path>) -> Result<Value, LoadError> {
    let path = path.as_ref();
    yaml::parse(path, &contents(path)?).map(Value::Object)
}

fn contents(path: &Path) -> Result<Vec<u8>, LoadError> {
    read(path).map_err(|error| LoadError::new(path, None, format!("cannot read it: {error}")))
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    // Opening a pipe would block.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other("it is over 1 MiB; shorten it, or move it out of the posture folder"));
    }
    Ok(bytes)
}

#[derive(Default)]
struct Scan {
    postures: Vec<Posture>,
    errors: Vec<LoadError>,
    files_by_name: HashMap<String, PathBuf>,
    /// By real path, which also ends a loop of symlinks.
    folders_seen: HashSet<PathBuf>,
}

impl Scan {
    fn folder(&mut self, folder: &Path) {
        let paths = self.unseen_entries(folder).unwrap_or_else(|error| {
            self.errors.push(LoadError::new(folder, None, format!("cannot read it as a folder of postures: {error}")));
            Vec::new()
        });
        for path in paths {
            if path.is_dir() {
                self.folder(&path);
            } else if path
                .extension()
                .is_some_and(|it| it.eq_ignore_ascii_case("yaml") || it.eq_ignore_ascii_case("yml"))
                && let Err(error) = self.file(path)
            {
                self.errors.push(error);
            }
        }
    }

    fn unseen_entries(&mut self, folder: &Path) -> io::Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        if self.folders_seen.insert(folder.canonicalize()?) {
            for entry in fs::read_dir(folder)? {
                let entry = entry?;
                if !entry.file_name().as_encoded_bytes().starts_with(b".") {
                    paths.push(entry.path());
                }
            }
        }
        paths.sort();
        Ok(paths)
    }

    fn file(&mut self, path: PathBuf) -> Result<(), LoadError> {
        let posture = load_file(&path)?;
        match self.files_by_name.entry(posture.name().to_owned()) {
            Entry::Occupied(taken) => {
                let (name, first) = (taken.key(), taken.get().display());
                Err(LoadError::new(
                    &path,
                    None,
                    format!("the name `{name}` is taken by {first}; give one another `name`"),
                ))
            }
            Entry::Vacant(free) => {
                free.insert(path);
                self.postures.push(posture);
                Ok(())
            }
        }
    }
}
