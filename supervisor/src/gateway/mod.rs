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
pub(crate) mod listing;
mod recall;

use std::sync::Arc;

use depute_messages::chat::Message;
use depute_messages::output::Output;
use depute_messages::{Budget, CallKey, Refusal, SessionId, Task};

pub(crate) use admission::{Authority, Entrant};
pub(crate) use recall::give_up;

use crate::cache::Reuse;
use crate::catalog::Route;
use crate::node::Context;
use crate::steering::Brood;

/// The name of the tool that reaches postures.
pub(crate) const DELEGATE: &str = "delegate";

/// What no middleware can change about a delegation.
pub(crate) struct Order<'a> {
    pub(crate) parent: &'a Arc<Context>,
    pub(crate) route: &'a Arc<Route>,
    pub(crate) overrides: Budget,
    /// The parent's call that asks for it.
    pub(crate) key: CallKey,
    /// Where the child is kept, if its parent can name it later.
    pub(crate) brood: Option<&'a Brood>,
    /// The conversation that the child takes up.
    pub(crate) earlier: &'a [Message],
    /// The session that had that conversation, unless it came from the cache.
    pub(crate) after: Option<SessionId>,
}

impl<'a> Order<'a> {
    pub(crate) fn new(parent: &'a Arc<Context>, key: CallKey, route: &'a Arc<Route>, overrides: Budget) -> Self {
        Self { parent, route, overrides, key, brood: None, earlier: &[], after: None }
    }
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
    let result = match order.parent.run.runtime.middleware.is_empty() {
        true => attempt::attempt(order, task, None).await.map(|finished| finished.output),
        false => Box::pin(chain::run(order, task)).await,
    };
    warned(order.parent, result, &give_up(order.parent, order.key))
}

/// `result`, which unless it is a success also names these `writes` of other attempts.
fn warned(parent: &Context, result: Result<Output, Refusal>, writes: &[usize]) -> Result<Output, Refusal> {
    let mut output = result.map_err(|refusal| after_writes(parent, refusal, writes))?;
    if !output.status.is_success() {
        output.error.push_str(&parent.run.describe_writes(writes));
    }
    Ok(output)
}

/// `refusal`, which also names these `writes`.
pub(crate) fn after_writes(parent: &Context, refusal: Refusal, writes: &[usize]) -> Refusal {
    let warning = parent.run.describe_writes(writes);
    if warning.is_empty() { refusal } else { refusal.after_writes(warning) }
}

/// Notes that `parent` was refused the route `name`.
pub(crate) fn refused(parent: &Context, name: &str, refusal: &Refusal) {
    parent.tally.lock().limit_reuse(Reuse::Never);
    if *refusal != Refusal::Stopping {
        parent.denied(name, refusal);
    }
}
