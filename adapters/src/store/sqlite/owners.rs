//! Who is alive. An owner holds the lock of a file beside the journal, which the system frees when
//! it dies. So a run can be resumed the moment that its process is gone, and never before.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use depute_messages::RunId;
use depute_messages::store::Lease;

pub(super) struct Owners {
    journal: PathBuf,
    /// This store's name and lock, for as long as it owns a run.
    own: Option<(String, File)>,
    runs: HashMap<RunId, u64>,
}

impl Owners {
    pub(super) fn of(journal: &Path) -> Self {
        Self { journal: journal.to_owned(), own: None, runs: HashMap::new() }
    }

    fn file(&self, owner: &str) -> PathBuf {
        let mut name = self.journal.clone().into_os_string();
        name.push(format!("-owner-{owner}"));
        name.into()
    }

    /// Takes `lease`, and returns the name under which others find this store alive.
    pub(super) fn take(&mut self, lease: Lease) -> io::Result<String> {
        let own = match self.own.take() {
            Some(own) => own,
            None => {
                let name = RunId::random().to_string();
                super::file::create(&self.file(&name))?;
                let file = File::open(self.file(&name))?;
                file.lock()?;
                (name, file)
            }
        };
        self.runs.insert(lease.run, lease.fence);
        Ok(self.own.insert(own).0.clone())
    }

    pub(super) fn give_up(&mut self, lease: Lease) {
        if self.runs.get(&lease.run) == Some(&lease.fence) {
            self.runs.remove(&lease.run);
        }
        if self.runs.is_empty() {
            self.unlock();
        }
    }

    fn unlock(&mut self) {
        if let Some((name, _)) = self.own.take() {
            let _ = fs::remove_file(self.file(&name));
        }
    }

    pub(super) fn is_alive(&self, owner: Option<String>) -> io::Result<bool> {
        // Only an id is made into a path, whatever the file says.
        let Some(owner) = owner.and_then(|owner| owner.parse::<RunId>().ok()) else { return Ok(false) };
        let path = self.file(&owner.to_string());
        match File::open(&path).map(|file| file.try_lock_shared()) {
            Ok(Err(TryLockError::WouldBlock)) => Ok(true),
            Ok(Ok(())) => {
                let _ = fs::remove_file(path);
                Ok(false)
            }
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            Err(error) | Ok(Err(TryLockError::Error(error))) => Err(error),
        }
    }
}

impl Drop for Owners {
    fn drop(&mut self) {
        self.unlock();
    }
}
