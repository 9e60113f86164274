//! One call of a tool: clear it, record the intent, run it, and note what it wrote.

use std::pin::pin;
use std::sync::Arc;

use depute_actors::state::{Entry, Fact};
use depute_actors::telemetry::ToolSpan;
use depute_messages::chat::{ToolCall, ToolResult};
use depute_messages::event::EventKind;
use depute_messages::tool::Effect;
use depute_messages::{CallKey, WriteOutcome, arguments};
use serde_json::Value;
use tokio::time::{Instant, timeout};
use tracing::Instrument;

use super::clear::clear;
use super::invoke::{Lost, error_kind, invoke, result_of};
use super::{deny, handles};
use crate::tree::cache::Reuse;
use crate::tree::node::Node;

/// How many results of the largest size one turn's tools may return. That is more than any model's window holds.
const LARGEST_RESULTS_A_TURN: usize = 16;

/// A tool that started.
#[derive(Clone, Copy)]
pub(super) struct Invoked {
    /// The event of its start.
    pub(super) event: Option<u64>,
    /// Whether it is a write that came to an end, which must be recorded even if the node is stopping.
    pub(super) is_lasting: bool,
}

/// The result of `call`, which the hooks made of what was `asked`. `None` if the node stopped before the tool started.
pub(super) async fn run(
    node: &Arc<Node>,
    key: CallKey,
    call: &ToolCall,
    asked: &ToolCall,
) -> Option<(ToolResult, Option<Invoked>)> {
    let context = &node.context;
    if let Some(refusal) = past_turn_limit(node, key, "this call was not made") {
        return Some((refusal, None));
    }
    let (tool, arguments, permit) = match context.unless_stopped(pin!(clear(node, key, call))).await? {
        Ok(cleared) => cleared,
        Err(reason) => return Some((deny(node, &call.name, reason), None)),
    };
    let (name, effect) = (&tool.parts.spec.name, tool.parts.effect);
    // It goes to the journal and to the parent's model, and what a hook adds may be a secret.
    let summary = (effect != Effect::Read).then(|| match call.arguments == asked.arguments {
        true => arguments::summary(&arguments),
        false => arguments::summary(&arguments::parse(&asked.arguments, &Value::Null).unwrap_or_default()),
    });
    if context.is_stopping_or_late() || context.is_draining() {
        return None;
    }
    let (is_write, ran_before) = (summary.is_some(), node.run.state().open_write(context.index, key, name).is_some());
    context.record_step(Entry::Started { key, tool: name.clone(), effect, arguments: summary.unwrap_or_default() });
    // A read waits for the journal too, so that an owner who has lost the run starts none.
    if context.unless_stopped(pin!(context.run.recorder.stored())).await.is_none() || context.is_stopping_or_late() {
        context.record(Fact::Withdrawn { key });
        return None;
    }
    node.limit_reuse(if is_write { Reuse::Never } else { Reuse::ReadAt(Instant::now()) });
    let event =
        context.emit(context.last_reply(), || EventKind::tool_invoke(call.id.clone(), name.clone(), arguments.clone()));

    // A thread that is left to finish keeps these, since it is still running and still writing.
    let guards = Arc::new((permit, node.run.cache.as_ref().filter(|_| is_write).map(|scope| scope.writing())));
    let traced = ToolSpan::open(&context.trace, context.caller.session(), call, !context.run.services.hooks.is_empty());
    let mut running = pin!(async {
        let mut reruns = if effect == Effect::Write { 0 } else { node.run.settings.restart.max_restarts };
        loop {
            match invoke(node, key, tool, arguments.clone(), guards.clone()).instrument(traced.span()).await {
                Err(Lost::Interrupted) if reruns > 0 && !context.is_stopping_or_late() => reruns -= 1,
                other => return other,
            }
        }
    });
    let returned = tokio::select! {
        biased;
        returned = &mut running => returned,
        () = context.stopped() => match is_write {
            true => timeout(node.run.grace(), running).await.unwrap_or(Err(Lost::Interrupted)),
            false => Err(Lost::Interrupted),
        },
    };
    let outcome = match &returned {
        Ok(Ok(_)) => Some(WriteOutcome::Done),
        Ok(Err(error)) if error.is_rejection() => ran_before.then_some(WriteOutcome::Unknown),
        Ok(Err(_)) => Some(WriteOutcome::Failed),
        Err(_) => Some(WriteOutcome::Unknown),
    };
    if is_write {
        context.record(Fact::Wrote { key, outcome });
    }
    let is_lasting = is_write && outcome.is_some_and(|outcome| outcome != WriteOutcome::Unknown);
    let (error, result) = (error_kind(&returned), result_of(returned, is_write, max_result_bytes(node, key)));
    traced.ended(&result, error);
    Some((result, Some(Invoked { event, is_lasting })))
}

/// The most of a tool's result that is kept. The larger size fits a frame of a pool, however it is escaped.
fn max_result_bytes(node: &Node, key: CallKey) -> usize {
    if handles::sets_aside(node, key) { 4 << 20 } else { 1 << 20 }
}

/// An error that says `what` became of a call, if the turn's results have reached their limit.
pub(super) fn past_turn_limit(node: &Node, key: CallKey, what: &str) -> Option<ToolResult> {
    let limit = max_result_bytes(node, key) * LARGEST_RESULTS_A_TURN;
    node.context.read(|session| session.progress().log.tool_bytes()).filter(|&bytes| bytes >= limit)?;
    node.limit_reuse(Reuse::Never);
    let limit = limit >> 20;
    Some(ToolResult::error(format_args!(
        "{what}: this turn's results have reached {limit} MiB; make fewer calls at once"
    )))
}
