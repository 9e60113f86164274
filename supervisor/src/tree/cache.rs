//! The cache of results, and the scopes within which a write retires them.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use depute_messages::{Name, SessionId};
use lru::LruCache;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::catalog::Digest;

/// Whether a subtree's result may be used again, as far as its tools decide.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reuse {
    /// It tried to write, or part of it failed or is not to be cached.
    Never,
    /// It rests on reads, the first of them at this time.
    ReadAt(Instant),
    /// It used no tool.
    #[default]
    Always,
}

/// The turn of a parent that asked for a delegation. The calls of one turn run together, so none is
/// served another's result, however early that came.
pub(crate) type Asker = (SessionId, u32);

struct Entry {
    asker: Option<Asker>,
    result: String,
    reuse: Reuse,
    writes_before: u64,
    /// Keeps the scope, and so its count of writes, alive.
    _scope: Option<Arc<Scope>>,
}

struct Entries {
    lru: Mutex<LruCache<[u8; 32], Entry>>,
    capacity: usize,
    ttl: Duration,
}

/// The runs that see the same world, and so may share results.
pub(crate) struct Scope {
    name: Option<Name>,
    entries: Storage,
    writes: Mutex<Writes>,
}

enum Storage {
    /// A run that shares with no other takes its entries with it when it ends.
    Own(Entries),
    Shared(Weak<Entries>),
}

#[derive(Default)]
struct Writes {
    running: usize,
    ended: u64,
}

/// A write in progress. While it lasts, and after it, nothing that was read before is served.
pub(crate) struct Writing(Arc<Scope>);

/// A lookup that missed, to be filled if the child succeeds.
pub(crate) struct Miss {
    key: [u8; 32],
    asker: Option<Asker>,
    writes_before: u64,
}

pub(crate) struct Cache {
    entries: Arc<Entries>,
    common: Arc<Scope>,
    named: Mutex<HashMap<Name, Weak<Scope>>>,
}

impl Entries {
    fn new(capacity: usize, ttl: Duration) -> Self {
        Self { lru: Mutex::new(LruCache::unbounded()), capacity, ttl }
    }
}

impl Cache {
    /// A cache of `capacity` entries, or with 0, of any number.
    pub(crate) fn new(capacity: usize, ttl: Duration) -> Self {
        let entries = Arc::new(Entries::new(capacity, ttl));
        Self { common: Scope::new(None, Storage::Shared(Arc::downgrade(&entries))), entries, named: Mutex::default() }
    }

    /// The scope of a run.
    pub(crate) fn scope(&self, name: Option<Name>, has_host_data: bool) -> Arc<Scope> {
        let name = match name {
            Some(name) => name,
            None if has_host_data => {
                return Scope::new(None, Storage::Own(Entries::new(self.entries.capacity, self.entries.ttl)));
            }
            None => return self.common.clone(),
        };
        let mut named = self.named.lock();
        named.get(&name).and_then(Weak::upgrade).unwrap_or_else(|| {
            if named.len() == named.capacity() {
                named.retain(|_, scope| scope.strong_count() > 0);
            }
            let scope = Scope::new(Some(name.clone()), Storage::Shared(Arc::downgrade(&self.entries)));
            named.insert(name, Arc::downgrade(&scope));
            scope
        })
    }
}

impl Scope {
    fn new(name: Option<Name>, entries: Storage) -> Arc<Self> {
        Arc::new(Self { name, entries, writes: Mutex::default() })
    }

    fn with_entries<T>(&self, action: impl FnOnce(&Entries) -> Option<T>) -> Option<T> {
        match &self.entries {
            Storage::Own(entries) => action(entries),
            Storage::Shared(entries) => action(&*entries.upgrade()?),
        }
    }

    pub(crate) fn writing(self: &Arc<Self>) -> Writing {
        self.writes.lock().running += 1;
        Writing(self.clone())
    }

    fn is_fresh(&self, entry: &Entry, ttl: Duration) -> bool {
        match entry.reuse {
            Reuse::Never => false,
            Reuse::Always => true,
            Reuse::ReadAt(read) => {
                let writes = self.writes.lock();
                writes.running == 0 && writes.ended == entry.writes_before && read.elapsed() < ttl
            }
        }
    }

    /// The result for the delegation that `digest` describes.
    pub(crate) fn look_up(&self, mut digest: Digest, asker: Option<Asker>) -> Result<(String, Reuse), Miss> {
        if let Some(name) = &self.name {
            digest.add(&**name);
        }
        digest.add([u8::from(self.name.is_some())]);
        let key = digest.finish();
        let hit = self.with_entries(|entries| {
            let mut lru = entries.lru.lock();
            let entry = lru.get(&key).filter(|entry| self.is_fresh(entry, entries.ttl))?;
            (asker.is_none() || entry.asker != asker).then(|| (entry.result.clone(), entry.reuse))
        });
        hit.ok_or_else(|| Miss { key, asker, writes_before: self.writes.lock().ended })
    }

    pub(crate) fn store(self: &Arc<Self>, Miss { key, asker, writes_before }: Miss, result: &str, reuse: Reuse) {
        let _scope = self.name.is_some().then(|| self.clone());
        let entry = Entry { asker, result: result.to_owned(), reuse, writes_before, _scope };
        self.with_entries(|entries| {
            let mut lru = self.is_fresh(&entry, entries.ttl).then(|| entries.lru.lock())?;
            lru.put(key, entry);
            (entries.capacity > 0 && lru.len() > entries.capacity).then(|| lru.pop_lru())
        });
    }
}

impl Drop for Writing {
    fn drop(&mut self) {
        let mut writes = self.0.writes.lock();
        writes.running -= 1;
        writes.ended += 1;
    }
}
