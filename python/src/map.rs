//! A map over a Python iterable.

use std::sync::Arc;

use depute::{Delegation, MapBuilder, MapHandle, MapItem, Runtime};
use futures_util::stream;
use pyo3::prelude::*;
use serde::Deserialize;
use tokio::sync::Mutex;

use crate::call::{Arguments, Function, Scope};
use crate::failure::Failure;
use crate::port::{Operation, Port};
use crate::run::Stop;
use crate::threads::{self, Held};
use crate::wire::{self, DelegationSpec, set};

#[derive(Deserialize)]
pub(crate) struct MapSpec {
    /// Gives the next item.
    function: Function,
    posture: String,
    total: Option<u64>,
    concurrency: Option<usize>,
    retry_failed: bool,
    reduce: Option<DelegationSpec>,
}

impl MapSpec {
    pub(crate) fn builder(self, runtime: &Runtime, scope: Scope) -> Result<MapBuilder, Failure> {
        if runtime.postures().iter().all(|posture| posture.name() != self.posture) {
            return Err(Failure::new("StartError", format_args!("there is no posture `{}`", self.posture)));
        }
        let function = self.function;
        let items = stream::unfold(scope, move |scope| async move {
            let item = scope.call(function, Arguments::default()).result::<Option<(String, DelegationSpec)>>().await;
            // To end the stream would pass for the end of the input. A map stops at a panic, and can go on later.
            let (key, delegation) =
                item.unwrap_or_else(|raised| std::panic::resume_unwind(Box::new(raised.message)))?;
            Some((MapItem::new(key, delegation.into()), scope))
        });
        let mut map = runtime.map(items).retry_failed(self.retry_failed);
        set!(map: total(self.total), concurrency(self.concurrency), reduce(self.reduce.map(Delegation::from)));
        Ok(map)
    }
}

#[pyclass(frozen, module = "depute._core")]
pub(crate) struct Map(Held<Arc<(MapHandle, Mutex<Option<depute::Map>>)>>);

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Ask {
    Next,
    Report,
}

impl Map {
    pub(crate) fn new(map: depute::Map) -> Self {
        Self(Arc::new((map.handle(), Some(map).into())).into())
    }
}

#[pymethods]
impl Map {
    fn stop(&self, json: &[u8]) -> PyResult<()> {
        let (handle, _context) = (&self.0.0, threads::get()?.enter());
        match wire::read(json)? {
            Stop::Cancel => handle.cancel(),
            Stop::Suspend => handle.suspend(),
            Stop::Drain(limit) => handle.drain(limit.0),
        }
        Ok(())
    }

    fn acknowledge(&self, index: u64) -> PyResult<()> {
        let _context = threads::get()?.enter();
        self.0.0.acknowledge(index);
        Ok(())
    }

    fn ask(&self, port: &Port, number: u64, json: &[u8]) -> PyResult<Operation> {
        let (shared, ask) = (self.0.clone(), wire::read(json)?);
        port.start(number, async move {
            match (ask, &mut *shared.1.lock().await) {
                (Ask::Next, Some(map)) => wire::write(map.next().await),
                (Ask::Next, None) => wire::write(()),
                (Ask::Report, map) => {
                    wire::write(map.take().ok_or_else(|| Failure::other("the report has been taken"))?.finish().await)
                }
            }
        })
    }
}
