//! One call of a tool: clear it, record the intent, run it, and note what it wrote.

mod clear;
mod invoke;
mod writes;

use std::pin::pin;
use std::sync::Arc;

use depute_actors::history::Entry;
use depute_actors::journal::Fact;
use depute_actors::telemetry::ToolSpan;
use depute_messages::chat::{ToolCall, ToolResult};
use depute_messages::event::EventKind;
use depute_messages::tool::Effect;
use depute_messages::{Activity, CallKey, Write, WriteOutcome, arguments};
use futures_util::future::poll_immediate;
use serde_json::Value;
use tokio::time::{Instant, timeout};
use tracing::Instrument;

use self::clear::clear;
use self::invoke::{Lost, error_kind, invoke, result_of};
use self::writes::{note_write, settle_write};
use super::Context;
use super::dispatch::deny;
use super::doing::Doing;
use crate::cache::Reuse;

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
    node: &Arc<Context>,
    key: CallKey,
    call: &ToolCall,
    asked: &ToolCall,
) -> Option<(ToolResult, Option<Invoked>)> {
    let desk = &node.desk;
    let (tool, arguments, permit) = match desk.unless_stopped(pin!(clear(node, key, call))).await? {
        Ok(cleared) => cleared,
        Err(reason) => return Some((deny(node, &call.name, reason), None)),
    };
    let (name, effect) = (&tool.parts.spec.name, tool.parts.effect);
    // It goes to the journal and to the parent's model, and what a hook adds may be a secret.
    let summary = (effect != Effect::Read).then(|| match call.arguments == asked.arguments {
        true => arguments::summary(&arguments),
        false => arguments::summary(&arguments::parse(&asked.arguments, &Value::Null).unwrap_or_default()),
    });
    // With a journal a read waits too, so that an owner who has lost the run starts none.
    if summary.is_some() || desk.run.journal.is_some() {
        let started =
            Entry::Started { key, tool: name.clone(), effect, arguments: summary.clone().unwrap_or_default() };
        let mut committing = pin!(desk.commit_and_wait(started));
        // Polled before the node's state is looked at, so that the record always precedes its withdrawal.
        let recorded = match poll_immediate(committing.as_mut()).await {
            Some(recorded) => Some(recorded),
            None => desk.unless_stopped(committing).await,
        };
        if recorded != Some(true) || desk.is_stopping() {
            desk.record(|| Fact::Withdrawn { key });
            return None;
        }
    } else if desk.is_stopping() {
        return None;
    }

    desk.meter.lock().settled.tool_calls += u64::from(!is_rerun(node, key));
    let _doing = Doing::new(node, key, Activity::Calling(name.clone()));
    let (run, session) = (desk.caller.run(), desk.caller.session());
    let listed = node.past().and_then(|(replay, past)| replay.open_write(past, key, name));
    let write = summary.map(|summary| {
        listed.unwrap_or_else(|| note_write(node, Write::started(run, session, key, name.clone(), summary)))
    });
    node.tally.lock().limit_reuse(if write.is_some() { Reuse::Never } else { Reuse::ReadAt(Instant::now()) });
    let event =
        desk.emit(desk.last_reply(), || EventKind::tool_invoke(call.id.clone(), name.clone(), arguments.clone()));

    // A thread that is left to finish keeps these, since it is still running and still writing.
    let guards = Arc::new((permit, node.run.cache.as_ref().filter(|_| write.is_some()).map(|scope| scope.writing())));
    let traced = ToolSpan::open(desk, call);
    let mut running = pin!(async {
        let mut reruns = if effect == Effect::Write { 0 } else { node.run.runtime.restart.max_restarts };
        loop {
            match invoke(node, key, tool, arguments.clone(), guards.clone()).instrument(traced.span()).await {
                Err(Lost::Interrupted) if reruns > 0 && !desk.is_stopping() => reruns -= 1,
                other => return other,
            }
        }
    });
    let returned = tokio::select! {
        biased;
        returned = &mut running => returned,
        () = desk.stopped() => match write {
            Some(_) => timeout(node.run.grace(), running).await.unwrap_or(Err(Lost::Interrupted)),
            None => Err(Lost::Interrupted),
        },
    };
    let is_lasting = write
        .and_then(|write| settle_write(node, key, write, listed.is_some(), &returned))
        .is_some_and(|it| it != WriteOutcome::Unknown);
    let error = error_kind(&returned);
    let result = result_of(returned, write.is_some());
    traced.ended(&result, error);
    Some((result, Some(Invoked { event, is_lasting })))
}

/// Whether the call started before the run was resumed, and so has been counted.
fn is_rerun(node: &Context, key: CallKey) -> bool {
    node.past().is_some_and(|(_, past)| past.open_calls.contains_key(&key))
}
