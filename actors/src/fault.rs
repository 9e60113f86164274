//! Faults that a test can inject, and the points at which it can.

use std::sync::Arc;

use depute_messages::Caller;

/// A point in a session's work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Checkpoint {
    /// It is about to ask its model.
    BeforeRequest,
    /// Its request is in flight.
    DuringRequest,
    /// Its model's calls are in the history, and are about to be dispatched.
    BeforeCalls,
    /// Its calls are in flight.
    DuringCalls,
    /// One of its tools has started.
    InTool,
    /// It is about to report its ending.
    BeforeEnd,
}

/// Something that goes wrong on purpose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Fault {
    /// The session's actor dies. Its node restarts it from its history.
    KillSession,
    /// The session's history dies. Its node ends as an error.
    KillHistory,
    /// The run's budget actor dies. The run fails closed.
    KillLedger,
    /// The tool's call is lost before its result is recorded. It acts only at [`Checkpoint::InTool`].
    InterruptTool,
}

/// Decides which fault, if any, strikes a session at a checkpoint.
pub type Injector = Arc<dyn Fn(&Caller, Checkpoint) -> Option<Fault> + Send + Sync>;
