//! A run that has started.

use std::sync::Arc;

use depute::{Activity, Events, RunHandle, SessionId, SessionView};
use futures_util::{FutureExt, StreamExt};
use pyo3::prelude::*;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::failure::Failure;
use crate::port::{Operation, Port};
use crate::threads::{self, Held};
use crate::wire::{self, DelegationSpec, MessageSpec, Seconds};

/// The most events in one answer.
const EVENTS: usize = 256;

#[pyclass(frozen, module = "depute._core")]
pub(crate) struct Run(Held<Arc<Shared>>);

struct Shared {
    handle: RunHandle,
    run: Mutex<Option<depute::Run>>,
    events: Mutex<Option<Events>>,
}

/// How a run or a map is to stop.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stop {
    Cancel,
    Suspend,
    Drain(Seconds),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Ask {
    Report,
    Events,
    Sessions,
    Send(MessageSpec),
    CancelSession(SessionId),
    Delegate(DelegationSpec),
}

impl Run {
    pub(crate) fn new(run: depute::Run, events: Option<Events>) -> Self {
        Self(Arc::new(Shared { handle: run.handle(), run: Some(run).into(), events: events.into() }).into())
    }
}

#[pymethods]
impl Run {
    fn stop(&self, json: &[u8]) -> PyResult<()> {
        let (handle, _context) = (&self.0.handle, threads::get()?.enter());
        match wire::read(json)? {
            Stop::Cancel => handle.cancel(),
            Stop::Suspend => handle.suspend(),
            Stop::Drain(limit) => handle.drain(limit.0),
        }
        Ok(())
    }

    fn ask(&self, port: &Port, number: u64, json: &[u8]) -> PyResult<Operation> {
        let (shared, ask) = (self.0.clone(), wire::read(json)?);
        port.start(number, async move {
            let Shared { handle, run, events } = &*shared;
            match ask {
                Ask::Report => {
                    let run = run.lock().await.take().ok_or_else(|| Failure::other("the report has been taken"))?;
                    wire::write(run.await)
                }
                Ask::Events => {
                    let Some(events) = &mut *events.lock().await else { return wire::write([(); 0]) };
                    let first = events.next().await;
                    let ready = std::iter::from_fn(|| StreamExt::next(events).now_or_never()?).take(EVENTS);
                    wire::write(Vec::from_iter(first.into_iter().chain(ready)))
                }
                Ask::Sessions => wire::write(Vec::from_iter(handle.snapshot().iter().map(session_json))),
                Ask::Send(message) => handle.send(message).map_err(Failure::from).and_then(wire::write),
                Ask::CancelSession(session) => wire::write(handle.cancel_session(session)),
                Ask::Delegate(delegation) => {
                    let child = handle.start_child(delegation.into()).await?;
                    wire::write(handle.wait_all(&[child]).await?.pop())
                }
            }
        })
    }
}

fn session_json(session: &SessionView) -> Value {
    let activity = match &session.activity {
        Activity::Asking => "asking",
        Activity::Calling(_) => "calling",
        Activity::Approval(_) => "approval",
        Activity::Delegating => "delegating",
        Activity::Ended(_) => "ended",
        _ => "queued",
    };
    let SessionView { id, parent, posture, depth, task, usage, .. } = session;
    json!({"id": id, "parent": parent, "posture": posture, "depth": depth, "task": task, "activity": activity, "usage": usage})
}
