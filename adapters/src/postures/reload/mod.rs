//! Keeps the postures of a runtime in step with folders.
//!
//! A thread compares the files' sizes and times, and loads all again once they have changed and come
//! to rest. Looking at the state, and not at notifications, makes every way of saving the same, and
//! also sees through symlinks, network mounts and a folder that is replaced whole.

mod stamps;
mod step;

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{io, mem};

use depute_supervisor::Runtime;

use self::stamps::Stamps;
pub use self::step::Reload;
use super::{Loader, Problem};

const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// However many files there are, the thread pauses this many times as long as it looks.
const IDLE_RATIO: u32 = 20;

/// Keeps a runtime in step with folders until it is dropped. See [`Loader::watch`].
#[derive(Debug)]
#[must_use = "reloading stops when this is dropped"]
pub struct Watch(Option<(Sender<()>, JoinHandle<()>)>);

impl Drop for Watch {
    fn drop(&mut self) {
        let Some((stop, thread)) = self.0.take() else { return };
        drop(stop);
        // The callback may be what drops it.
        if thread.thread().id() != thread::current().id() {
            let _ = thread.join();
        }
    }
}

impl Loader {
    /// Loads `folders` into `runtime` now, and again whenever their files have changed and then rested for `debounce`.
    ///
    /// It returns what the first load did. `report` is told of each later one that has news, on a thread of
    /// the watch. A file that is broken or emptied keeps its last good version, runs in progress keep the
    /// postures that they started with, and a posture that is not from these folders is never touched.
    ///
    /// # Errors
    ///
    /// If no thread can be started. Bad files are no error here: they are in the [`Reload`].
    pub fn watch(
        &self,
        runtime: &Runtime,
        folders: impl IntoIterator<Item = impl AsRef<Path>>,
        debounce: Duration,
        report: impl FnMut(Reload) + Send + 'static,
    ) -> io::Result<(Watch, Reload)> {
        let folders: Vec<PathBuf> = folders.into_iter().map(|folder| folder.as_ref().to_owned()).collect();
        let loaded_at = Stamps::of(&folders);
        let first = step::apply(runtime, &folders, self.load_dirs(&folders));
        let told = first.errors.iter().chain(&first.warnings).cloned().collect();
        let watcher = Watcher { loader: self.clone(), runtime: runtime.clone(), folders, loaded_at, told };
        let (stop, stopped) = mpsc::channel();
        let thread = thread::Builder::new().name("depute-reload".to_owned());
        let thread = thread.spawn(move || watcher.run(debounce, &stopped, report))?;
        Ok((Watch(Some((stop, thread))), first))
    }
}

struct Watcher {
    loader: Loader,
    runtime: Runtime,
    folders: Vec<PathBuf>,
    /// The files as they were at the last load, and what was wrong with them.
    loaded_at: Stamps,
    told: Vec<Problem>,
}

impl Watcher {
    fn run(mut self, debounce: Duration, stopped: &Receiver<()>, mut report: impl FnMut(Reload)) {
        let usual_pause = debounce.clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        let (mut seen, mut since, mut pause) = (self.loaded_at.clone(), Instant::now(), usual_pause);
        while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
            let start = Instant::now();
            let now = Stamps::of(&self.folders);
            pause = usual_pause.max(start.elapsed() * IDLE_RATIO);
            if now != seen {
                (seen, since) = (now, Instant::now());
            } else if now != self.loaded_at && since.elapsed() >= debounce {
                self.reload(now).into_iter().for_each(&mut report);
            }
        }
    }

    fn reload(&mut self, now: Stamps) -> Option<Reload> {
        let loaded = self.loader.load_dirs(&self.folders);
        // Half of a file can be a valid posture, and one with more tools than the whole.
        if Stamps::of(&self.folders) != now {
            return None;
        }
        let mut reload = step::apply(&self.runtime, &self.folders, loaded);
        let told = mem::replace(&mut self.told, reload.errors.iter().chain(&reload.warnings).cloned().collect());
        let is_news = |problem: &Problem| now.differ_at(&self.loaded_at, problem.file()) || !told.contains(problem);
        reload.errors.retain(is_news);
        reload.warnings.retain(is_news);
        self.loaded_at = now;
        (reload != Reload::default()).then_some(reload)
    }
}
