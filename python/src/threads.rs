//! The threads that all runs share. They start at the first operation, and a fork does not inherit them.

use std::ops::Deref;
use std::sync::OnceLock;

use tokio::runtime::{Builder, Runtime};

use crate::failure::{Failure, Result};

/// With the process that started them. They are never stopped, since they never touch the interpreter.
static THREADS: OnceLock<(u32, std::io::Result<Runtime>)> = OnceLock::new();

pub(crate) fn get() -> Result<&'static Runtime> {
    let start = || (std::process::id(), Builder::new_multi_thread().thread_name("depute").enable_all().build());
    match THREADS.get_or_init(start) {
        _ if is_forked() => Err(Failure::other(
            "this process is a fork of one that had already used depute, and a fork has none of its threads; \
             use depute only after the fork, or start processes with multiprocessing's `spawn`",
        )),
        (_, threads) => threads.as_ref().map_err(|error| Failure::other(format!("cannot start threads: {error}"))),
    }
}

fn is_forked() -> bool {
    THREADS.get().is_some_and(|(process, _)| *process != std::process::id())
}

/// A value that Python may drop on any thread. In a fork it is not dropped, since that could wait for a thread that is not there.
pub(crate) struct Held<T>(Option<T>);

impl<T> From<T> for Held<T> {
    fn from(value: T) -> Self {
        Self(Some(value))
    }
}

impl<T> Deref for Held<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("only `drop` takes it")
    }
}

impl<T> Drop for Held<T> {
    fn drop(&mut self) {
        match (self.0.take(), THREADS.get()) {
            (value, _) if is_forked() => std::mem::forget(value),
            (value, threads) => {
                let _context = threads.and_then(|(_, threads)| threads.as_ref().ok()).map(Runtime::enter);
                drop(value);
            }
        }
    }
}
