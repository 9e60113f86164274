//! Pools of workers: the way to NATS, and `depute worker`.

mod settings;
mod worker;

pub(crate) use settings::NatsSettings;
pub(crate) use worker::{WorkerFlags, work};
