//! One call of a tool: clear it, record the intent, run it, and note what it wrote.

use std::pin::pin;
use std::sync::Arc;

use depute_actors::node::Waiting;
use depute_actors::state::{Entry, Fact};
use depute_actors::telemetry::ToolSpan;
use depute_messages::chat::ToolResult;
use depute_messages::event::EventKind;
use depute_messages::inbox::{Decision, Item, ItemKind};
use depute_messages::tool::Effect;
use depute_messages::{Attachment, CallKey, Funds, Wait, WriteOutcome, arguments};
use futures_util::future::poll_immediate;
use serde_json::Value;
use tokio::time::{Instant, timeout};
use tracing::Instrument;

use super::clear::{Cleared, Stopped, clear};
use super::invoke::{Lost, error_kind, invoke, result_of};
use super::services::Services;
use super::{Made, WITHDRAWN, deny, handles};
use crate::tree::cache::Reuse;
use crate::tree::node::Node;

/// How many results of the largest size one turn's tools may return. That is more than any model's window holds.
const LARGEST_RESULTS_A_TURN: usize = 16;

/// A tool that started.
pub(super) struct Invoked {
    /// The event of its start.
    pub(super) event: Option<u64>,
    /// Whether it is a write that came to an end, which must be recorded even if the node is stopping.
    pub(super) is_lasting: bool,
    /// What the tool attached.
    pub(super) attachments: Vec<Attachment>,
    pub(super) shows_ends: bool,
}

/// What came of a call of a tool.
pub(super) enum Ran {
    Returned(ToolResult, Option<Invoked>),
    /// It did not run, and is to be made again with these arguments.
    Edited(Value),
}

/// Makes a call. `None` if the node stopped before the tool started, or before its pending result came.
pub(super) async fn run(node: &Arc<Node>, made: Made<'_>) -> Option<Ran> {
    let (context, Made { key, call, asked, .. }) = (&node.context, made);
    if node.run.state().item_of(context.index, key, ItemKind::Question).is_some() {
        return Some(Ran::Returned(pending_result(node, key, &call.name, String::new()).await?, None));
    }
    if let Some(refusal) = past_turn_limit(node, key, "this call was not made") {
        return Some(Ran::Returned(refusal, None));
    }
    let withdrawn = || Some(Ran::Returned(deny(node, &call.name, WITHDRAWN.to_owned()), None));
    let cleared = tokio::select! {
        biased;
        cleared = async { context.unless_stopped(pin!(clear(node, made))).await } => cleared?,
        () = context.run.pausing.until(|| context.read(|it| it.is_withdrawn(key)).then_some(())) => return withdrawn(),
    };
    let Cleared { tool, effect, arguments, permit, mut price } = match cleared {
        Ok(cleared) => cleared,
        Err(Stopped::Denied(reason)) => return Some(Ran::Returned(deny(node, &call.name, reason), None)),
        Err(Stopped::Edited(arguments)) => return Some(Ran::Edited(arguments)),
    };
    let (name, shows_ends) = (&tool.parts.spec.name, tool.parts.shows_ends);
    // It goes to the journal and to the parent's model, and what a hook adds may be a secret.
    let summary = (effect != Effect::Read).then(|| match call.arguments == asked.arguments {
        true => arguments::summary(&arguments),
        false => arguments::summary(&arguments::parse(&asked.arguments, &Value::Null).unwrap_or_default()),
    });
    if context.is_stopping_or_late() || context.is_draining() {
        return None;
    }
    let is_write = summary.is_some();
    // Under one lock, so that a call either has started before a message or is withdrawn by it.
    let started = {
        let mut state = node.run.state();
        (!state.sessions[context.index].is_withdrawn(key)).then(|| {
            let ran_before = state.open_write(context.index, key, name).is_some();
            let entry = Entry::Started { key, tool: name.clone(), effect, arguments: summary.unwrap_or_default() };
            state.record(context.caller.session(), Fact::Step(entry));
            ran_before
        })
    };
    let Some(ran_before) = started else { return withdrawn() };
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
    let span = traced.span();
    price.iter_mut().for_each(|price| price.spent = tool.parts.price);
    let mut services = Services::new(node, key, (&call.id, event), price);
    let caller = context.caller.calling(key).served_by(services.port.clone());
    // A price pays for one run of the tool.
    let is_once = effect == Effect::Write || tool.parts.price.is_some();
    let mut reruns = if is_once { 0 } else { node.run.settings.restart.max_restarts };
    let returned = loop {
        let running = invoke(node, caller.clone(), tool, arguments.clone(), guards.clone());
        match services.during(until_stopped(node, is_write, running)).instrument(span.clone()).await {
            Err(Lost::Interrupted) if reruns > 0 && !context.is_stopping_or_late() => reruns -= 1,
            returned => break returned,
        }
    };
    if matches!(&returned, Ok(Err(error)) if error.is_rejection()) {
        services.price.iter_mut().for_each(|price| price.spent = Some(Funds::default()));
    }
    // A pending result must hold neither the permit nor the price.
    drop(guards);
    let (attachments, saw) = services.finish();
    let outcome = match &returned {
        Ok(Ok(_)) => Some(WriteOutcome::Done),
        Ok(Err(error)) if error.is_pending() => Some(WriteOutcome::Done),
        Ok(Err(error)) if error.is_rejection() => ran_before.then_some(WriteOutcome::Unknown),
        Ok(Err(_)) => Some(WriteOutcome::Failed),
        Err(_) => Some(WriteOutcome::Unknown),
    };
    if is_write {
        context.record(Fact::Wrote { key, outcome });
    }
    if let Some(question) = returned.as_ref().ok().and_then(|it| it.as_ref().err()).filter(|it| it.is_pending()) {
        traced.ended(&ToolResult::ok(question.to_string()), None);
        let result = pending_result(node, key, name, question.to_string()).await?;
        return Some(Ran::Returned(result, Some(Invoked { event, is_lasting: false, attachments, shows_ends })));
    }
    let is_lasting = is_write && outcome.is_some_and(|outcome| outcome != WriteOutcome::Unknown);
    let error = error_kind(&returned);
    let mut result = result_of(returned, is_write, max_result_bytes(node, key), shows_ends);
    result.saw = saw.map(Box::new);
    traced.ended(&result, error);
    Some(Ran::Returned(result, Some(Invoked { event, is_lasting, attachments, shows_ends })))
}

/// What a `running` tool returns, unless the node stops first. A write then still gets its grace period.
async fn until_stopped<T>(
    node: &Node,
    is_write: bool,
    running: impl Future<Output = Result<T, Lost>>,
) -> Result<T, Lost> {
    let mut running = Box::pin(running);
    tokio::select! {
        biased;
        returned = &mut running => returned,
        () = node.context.stopped() => match is_write {
            true => timeout(node.run.grace(), running).await.unwrap_or(Err(Lost::Interrupted)),
            false => Err(Lost::Interrupted),
        },
    }
}

/// Waits in the inbox for the result that `tool` has left pending with `question`.
async fn pending_result(node: &Node, key: CallKey, tool: &str, question: String) -> Option<ToolResult> {
    let context = &node.context;
    node.limit_reuse(Reuse::Never);
    if !context.run.pausing.has_inbox {
        return Some(ToolResult::error("the result of this call is pending, and this run cannot wait for it"));
    }
    let mut item = Item::new(ItemKind::Question, &context.caller.calling(key));
    (item.tool, item.question) = (Some(tool.into()), Some(question));
    let _waiting = Waiting::on(context, Wait::Answer);
    let mut asking = Box::pin(context.ask(Some(key), item));
    // Polled even if the node is stopping, so that a resume finds the item and does not take the write for cut off.
    let decision = match poll_immediate(&mut asking).await {
        Some(decision) => decision,
        None => context.unless_stopped(asking.as_mut()).await?,
    };
    Some(match decision {
        Decision::Reply(result) => ToolResult::ok(result),
        Decision::Deny(reason) if !reason.trim().is_empty() => {
            ToolResult::error(format_args!("there is no answer: {reason}"))
        }
        _ => ToolResult::error("there is no answer"),
    })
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
