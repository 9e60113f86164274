//! `depute._core`, the private half of the Python package.
//!
//! No thread of depute's ever takes the GIL, and nothing here keeps a Python object. Python starts operations, and reads
//! their results and the calls of its own functions from a [`port::Port`], on its event loop. Arguments and results are JSON.

mod account;
mod call;
mod caller;
mod failure;
mod hooks;
mod journal;
mod launch;
mod logging;
mod map;
mod model;
mod port;
mod posture;
mod run;
mod runtime;
mod setup;
mod threads;
mod tools;
mod wire;

#[pyo3::pymodule]
mod _core {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        account::Account,
        call::Call,
        caller::{Caller, Hold},
        journal::Journal,
        map::Map,
        model::Request,
        port::{Operation, Port},
        run::Run,
        runtime::Runtime,
    };

    /// The `depute` command.
    #[pyfunction]
    fn main(python: Python<'_>, arguments: Vec<OsString>) -> u8 {
        python.detach(|| depute_cli::main(arguments))
    }

    /// The id that `name` is or stands for, or with no name a new one.
    #[pyfunction]
    fn run_id(name: Option<String>) -> String {
        name.map_or_else(depute::RunId::random, |name| crate::wire::RunName(name).id()).to_string()
    }

    /// Checks an attachment, and gives its media type.
    #[pyfunction]
    fn media_type(data: &[u8]) -> PyResult<&'static str> {
        Ok(depute::Attachment::new(data).map_err(crate::failure::Failure::config)?.media_type())
    }
}
