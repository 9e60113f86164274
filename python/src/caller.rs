//! What a Python tool can do for the session that calls it.

use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::port::{Operation, Port};
use crate::threads::Held;
use crate::wire::{self, DelegationSpec, File, Limits};

#[pyclass(frozen, module = "depute._core")]
pub(crate) struct Caller(pub(crate) Held<depute::Caller>);

#[pymethods]
impl Caller {
    /// Its run, its session, its depth and its posture.
    fn place(&self) -> (String, String, u32, &str) {
        (self.0.run().to_string(), self.0.session().to_string(), self.0.depth(), self.0.posture())
    }

    fn idempotency_key(&self) -> Option<String> {
        self.0.idempotency_key()
    }

    fn item_id(&self) -> Option<String> {
        self.0.item_id().map(|id| id.to_string())
    }

    fn is_stopping(&self) -> bool {
        self.0.is_stopping()
    }

    fn progress(&self, message: &str) {
        self.0.progress(message);
    }

    fn attach(&self, json: &[u8]) -> PyResult<String> {
        Ok(self.0.attach(wire::read::<File>(json)?.0))
    }

    fn delegate(&self, port: &Port, number: u64, json: &[u8]) -> PyResult<Operation> {
        let (caller, delegation) = (self.0.clone(), wire::read::<DelegationSpec>(json)?);
        port.start(number, async move { wire::write(caller.delegate(delegation.into()).await?) })
    }

    fn hold(&self, port: &Port, number: u64, json: &[u8]) -> PyResult<Operation> {
        let (caller, most) = (self.0.clone(), wire::read::<Limits>(json)?);
        port.start(number, async move { Ok(Hold(Mutex::new(Some(caller.hold(most).await?)).into())) })
    }
}

#[pyclass(frozen, module = "depute._core")]
pub(crate) struct Hold(Held<Mutex<Option<depute::Hold>>>);

#[pymethods]
impl Hold {
    fn settle(&self, json: &[u8]) -> PyResult<()> {
        let (spent, _context) = (wire::read::<Limits>(json)?, crate::threads::get()?.enter());
        self.0.lock().take().into_iter().for_each(|hold| hold.settle(spent));
        Ok(())
    }
}
