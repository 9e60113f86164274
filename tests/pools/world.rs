//! The hosts and workers that the tests share.

use std::future::pending;

use depute::pools::Worker;
use depute::testing::ScriptedModel;
use depute::*;

use crate::broker::{Broker, Link};
use crate::cast::*;

/// A `lead` on the host; `far` in the pool `gpu`, which calls `pay` and `read`; and its `helper`, which stays with it.
pub(crate) fn postures() -> [Posture; 3] {
    let far = Posture::new("far").pool("gpu").allowed_tools(["pay", "read"]).delegates(["helper"]);
    [Posture::new("lead"), far.max_output_tokens(256), Posture::new("helper").inherit_tools().max_output_tokens(256)]
}

/// A runtime with those postures and no tools.
pub(crate) fn host(broker: &Broker, model: &ScriptedModel) -> RuntimeBuilder {
    team(model, postures()).pools(broker.link())
}

/// The runtime of a worker, whose `pay` is this.
pub(crate) fn machine(link: &Link, model: &(impl Model + Clone), pay: Tool) -> RuntimeBuilder {
    team(model, postures()).tools([pay, reader("read").tool()]).pools(link.clone())
}

pub(crate) fn employ(worker: Worker) {
    tokio::spawn(async { worker.run_until(pending()).await.unwrap() });
}

/// Starts a worker of `gpu`, and returns its link.
pub(crate) fn hire(broker: &Broker, model: &(impl Model + Clone), pay: Tool) -> Link {
    let link = broker.link();
    employ(machine(&link, model, pay).build().unwrap().worker("gpu"));
    link
}

/// A host whose `lead` hands `task` to `far`.
pub(crate) fn leading(task: &str) -> ScriptedModel {
    play([("lead", vec![to("far", task)])])
}
