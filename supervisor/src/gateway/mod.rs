//! The one gate that every delegation passes, whoever asks for it.
//!
//! resolve route → middleware → { lifecycle → route held → child ⊆ parent → depth → cache → take one
//! delegation → spawn }. The part in braces is [`attempt`], and runs again on each `next`.

mod admission;
#[cfg(test)]
mod admission_tests;
mod attempt;
mod chain;
pub(crate) mod delegate_tool;

use std::sync::Arc;

use depute_messages::event::EventKind;
use depute_messages::output::Output;
use depute_messages::{Budget, Refusal, Task};

pub(crate) use admission::Authority;

use crate::cache::Reuse;
use crate::catalog::Route;
use crate::node::Context;

/// The name of the tool that reaches postures.
pub(crate) const DELEGATE: &str = "delegate";

/// What no middleware can change about a delegation.
pub(crate) struct Order<'a> {
    pub(crate) parent: &'a Arc<Context>,
    pub(crate) route: &'a Arc<Route>,
    pub(crate) overrides: Budget,
    pub(crate) parent_turn: u32,
}

/// The route to the posture that `parent` means by `name`.
pub(crate) fn resolve<'a>(parent: &'a Context, name: &str) -> Result<&'a Arc<Route>, Refusal> {
    let (postures, reachable) = (&parent.run.seating.catalog.postures, &parent.seat.authority.reachable);
    let in_other_case = || {
        let mut alike = reachable.iter().filter(|posture| posture.eq_ignore_ascii_case(name.trim()));
        alike.next().filter(|_| alike.next().is_none()).and_then(|name| postures.get(name))
    };
    postures
        .get(name)
        .or_else(in_other_case)
        .ok_or_else(|| Refusal::unknown_posture(name, reachable.iter().cloned().collect()))
}

/// Passes `task` through the middleware and the checks, and waits for the child.
pub(crate) async fn delegate(order: &Order<'_>, task: Task) -> Result<Output, Refusal> {
    if order.parent.run.runtime.middleware.is_empty() {
        attempt::attempt(order, task, None).await.map(|finished| finished.output)
    } else {
        Box::pin(chain::run(order, task)).await
    }
}

/// Notes that `parent` was refused the route `name`.
pub(crate) fn refused(parent: &Context, name: &str, refusal: &Refusal) {
    parent.tally.lock().limit_reuse(Reuse::Never);
    if *refusal != Refusal::Stopping {
        parent.desk.emit(parent.desk.last_reply(), || EventKind::denied(name.to_owned(), refusal.to_string()));
    }
}
