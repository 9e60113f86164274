//! The queue from depute's threads to one event loop, which a socket wakes.

use std::io::{Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use parking_lot::Mutex;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use tokio::task::AbortHandle;

use crate::failure::{Failure, Result};
use crate::threads::{self, Held};

/// Makes a message's value once Python has asked for it.
type Value = Box<dyn FnOnce(Python<'_>) -> PyResult<Py<PyAny>> + Send>;

/// A kind, a number and a value.
type Message = (&'static str, u64, Value);

pub(crate) struct Queue {
    /// There is no list once nobody reads it.
    messages: Mutex<Option<Vec<Message>>>,
    wake: UnixStream,
}

impl Queue {
    pub(crate) fn send(
        &self,
        kind: &'static str,
        number: u64,
        value: impl for<'py> IntoPyObject<'py> + Send + 'static,
    ) {
        self.push(kind, number, Box::new(|python| value.into_py_any(python)));
    }

    pub(crate) fn is_read(&self) -> bool {
        self.messages.lock().is_some()
    }

    fn push(&self, kind: &'static str, number: u64, value: Value) {
        let mut messages = self.messages.lock();
        let Some(list) = &mut *messages else { return };
        list.push((kind, number, value));
        let is_first = list.len() == 1;
        drop(messages);
        if is_first {
            let _ = (&self.wake).write(&[0]);
        }
    }
}

#[pyclass(frozen, module = "depute._core")]
pub(crate) struct Port {
    pub(crate) queue: Arc<Queue>,
    woken: UnixStream,
}

#[pymethods]
impl Port {
    #[new]
    fn new() -> PyResult<Self> {
        threads::get()?;
        let (wake, woken) = UnixStream::pair()?;
        [&wake, &woken].into_iter().try_for_each(|socket| socket.set_nonblocking(true))?;
        let queue = Arc::new(Queue { messages: Mutex::new(Some(Vec::new())), wake });
        crate::logging::listen(&queue);
        Ok(Self { queue, woken })
    }

    /// What becomes readable when there are messages.
    fn fileno(&self) -> RawFd {
        self.woken.as_raw_fd()
    }

    /// The messages so far. The value of an operation that failed is its exception.
    fn take(&self, python: Python<'_>) -> Vec<(&'static str, u64, Py<PyAny>)> {
        let _ = (&self.woken).read(&mut [0; 64]);
        let messages = self.queue.messages.lock().as_mut().map(std::mem::take).unwrap_or_default();
        let made = |value: Value| value(python).unwrap_or_else(|error| error.into_value(python).into_any());
        messages.into_iter().map(|(kind, number, value)| (kind, number, made(value))).collect()
    }
}

impl Port {
    /// Starts `work`, whose result comes back as a message with `number`.
    pub(crate) fn start<T>(
        &self,
        number: u64,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> PyResult<Operation>
    where
        T: for<'py> IntoPyObject<'py> + Send + 'static,
    {
        let queue = self.queue.clone();
        let task = threads::get()?.spawn(async move {
            let result = AssertUnwindSafe(Box::pin(work)).catch_unwind().await;
            let result = result.unwrap_or_else(|_| Err(Failure::other("depute panicked")));
            queue.push("done", number, Box::new(|python| result?.into_py_any(python)));
        });
        Ok(Operation { _abort: Abort(task.abort_handle()).into() })
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        if threads::get().is_ok() {
            let unread = self.queue.messages.lock().take();
            drop(Held::from(unread));
        }
    }
}

/// Work in progress, which stops when Python drops this.
#[pyclass(frozen, module = "depute._core")]
pub(crate) struct Operation {
    _abort: Held<Abort>,
}

struct Abort(AbortHandle);

impl Drop for Abort {
    fn drop(&mut self) {
        self.0.abort();
    }
}
