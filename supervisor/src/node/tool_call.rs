//! One call of a tool: authorise, approve, wait its turn, count, record the intent, run.

use std::pin::pin;
use std::sync::Arc;

use depute_actors::contain;
use depute_actors::fault::{Checkpoint, Fault};
use depute_actors::history::{Ending, Entry};
use depute_actors::journal::{Fact, Wait, Waiting};
use depute_actors::telemetry::{Level, ToolSpan};
use depute_messages::chat::{ToolCall, ToolResult};
use depute_messages::event::EventKind;
use depute_messages::tool::{Body, Effect, Returned, ToolError};
use depute_messages::{Activity, Approval, CallKey, Write, WriteOutcome, arguments, text};
use futures_util::future::poll_immediate;
use serde_json::Value;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, timeout};
use tracing::{Instrument, Span};

use super::dispatch::deny;
use super::doing::Doing;
use super::{Context, NodeMessage};
use crate::cache::Reuse;
use crate::catalog::RegisteredTool;

/// The most of a tool's result that enters a history.
const MAX_RESULT_BYTES: usize = 1024 * 1024;
const MAX_ERROR_BYTES: usize = 4 * 1024;

/// Why a tool that started returned nothing.
enum Lost {
    Failed(String),
    Interrupted,
}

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

/// Everything that can say no to the call, in order.
async fn clear<'a>(
    node: &'a Context,
    key: CallKey,
    call: &ToolCall,
) -> Result<(&'a RegisteredTool, Value, Option<OwnedSemaphorePermit>), String> {
    let desk = &node.desk;
    let tool =
        node.run.seating.catalog.tools.get(&*call.name).filter(|_| node.seat.authority.callable.contains(&call.name));
    let tool = tool.ok_or_else(|| {
        let offered = text::list(node.seat.brief.preamble.tools.iter().map(|tool| &tool.name));
        format!("the tool `{}` is not allowed here; the tools that you may call: {offered}", text::cut(&call.name, 128))
    })?;
    let name = &tool.parts.spec.name;
    let mut arguments = arguments::parse(&call.arguments, &tool.parts.spec.parameters)?;

    if tool.parts.effect != Effect::Read && node.run.approves() {
        let asked = desk
            .emit(desk.last_reply(), || EventKind::approval_request(call.id.clone(), name.clone(), arguments.clone()));
        let approval = Approval::new(desk.caller.calling(key), name.clone(), arguments);
        let _doing = Doing::new(node, key, Activity::Approval(name.clone()));
        let _waiting = (Waiting::on(desk, Wait::Approval), Level::wait(Wait::Approval));
        let verdict = node.run.approve(&approval, key).await;
        desk.emit(asked, || EventKind::approval_result(call.id.clone(), verdict.is_ok()));
        verdict.map_err(|veto| format!("denied: {veto}"))?;
        arguments = approval.arguments;
    }

    // The permit comes first, so that a call that is stopped while it queues takes nothing from the budget.
    let permit = match &tool.permits {
        Some(permits) => {
            let _waiting = Waiting::on(desk, Wait::Permit);
            Some(permits.acquire(desk.caller.run(), 1).await)
        }
        None => None,
    };
    if is_rerun(node, key) {
        return Ok((tool, arguments, permit));
    }
    match desk.run.treasury.call_tool(desk.payer).await {
        Some(true) => Ok((tool, arguments, permit)),
        Some(false) => {
            let why = "the budget has no tool calls left";
            desk.commit(Entry::Halted(Ending::partial(why)));
            Err(why.to_owned())
        }
        None => Err("the run's budget actor died".to_owned()),
    }
}

async fn invoke(
    node: &Context,
    key: CallKey,
    tool: &RegisteredTool,
    arguments: Value,
    guards: Arc<dyn Send + Sync>,
) -> Result<Returned, Lost> {
    let caller = node.desk.caller.calling(key);
    let body = contain(async {
        match tool.parts.body.clone() {
            Body::Async(run) => run(arguments, caller).await,
            Body::Blocking(run) => {
                let span = Span::current();
                let thread = tokio::task::spawn_blocking(move || {
                    let _guards = (guards, span.entered());
                    // The pool may have kept it waiting.
                    if caller.is_stopping() {
                        Err(ToolError::rejected("stopped before it started"))
                    } else {
                        run(arguments, caller)
                    }
                });
                match thread.await.map_err(|error| error.try_into_panic()) {
                    Ok(returned) => returned,
                    Err(Ok(panic)) => std::panic::resume_unwind(panic),
                    Err(Err(_)) => Err(ToolError::rejected("the process is shutting down")),
                }
            }
        }
    });
    // The checkpoint comes after the tool's start and before its result, even if it never waits.
    let mut body = pin!(body);
    let at_once = poll_immediate(body.as_mut()).await;
    match node.fault_at(Checkpoint::InTool) {
        Some(Fault::InterruptTool) => return Err(Lost::Interrupted),
        Some(fault) => node.tell(NodeMessage::Inject(fault)),
        None => {}
    }
    let returned = match (at_once, tool.parts.timeout) {
        (Some(returned), _) => returned,
        (None, None) => body.await,
        (None, Some(limit)) => {
            timeout(limit, body).await.map_err(|_| Lost::Failed(format!("the tool timed out after {limit:?}")))?
        }
    };
    match returned.map_err(|panic| Lost::Failed(format!("the tool panicked: {panic}")))? {
        Err(error) if error.is_unanswered() => Err(Lost::Failed(error.to_string())),
        returned => Ok(returned),
    }
}

/// Lists a write as "outcome unknown" before it starts, so that it is listed whatever happens next.
fn note_write(node: &Context, write: Write) -> usize {
    let writes = &mut node.run.records.lock().writes;
    writes.push(Some(write));
    node.tally.lock().writes.push(writes.len() - 1);
    writes.len() - 1
}

/// Notes what became of a write, and returns that. `None` if it touched nothing.
fn settle_write(
    node: &Context,
    key: CallKey,
    index: usize,
    ran_before: bool,
    returned: &Result<Returned, Lost>,
) -> Option<WriteOutcome> {
    let outcome = match returned {
        Ok(Ok(_)) => Some(WriteOutcome::Done),
        Ok(Err(error)) if error.is_rejection() => ran_before.then_some(WriteOutcome::Unknown),
        Ok(Err(_)) => Some(WriteOutcome::Failed),
        Err(_) => Some(WriteOutcome::Unknown),
    };
    node.desk.record(|| Fact::Wrote { key, outcome });
    // The run may have given up on this call, and made its report.
    match (node.run.records.lock().writes.get_mut(index), outcome) {
        (Some(Some(write)), Some(outcome)) => write.outcome = outcome,
        (Some(write), None) => {
            *write = None;
            let writes = &mut node.tally.lock().writes;
            if let Some(place) = writes.iter().rposition(|&write| write == index) {
                writes.remove(place);
            }
        }
        _ => {}
    }
    outcome
}

fn error_kind(returned: &Result<Returned, Lost>) -> Option<&'static str> {
    match returned {
        Ok(Ok(_)) => None,
        Ok(Err(_)) => Some("tool_error"),
        Err(Lost::Failed(_)) => Some("no_answer"),
        Err(Lost::Interrupted) => Some("cancelled"),
    }
}

fn result_of(returned: Result<Returned, Lost>, is_write: bool) -> ToolResult {
    let why = match returned {
        Ok(Ok(content)) if content.len() <= MAX_RESULT_BYTES => return ToolResult::ok(content),
        Ok(Ok(content)) => return ToolResult::ok(text::cut(&content, MAX_RESULT_BYTES).into_owned()),
        Ok(Err(error)) => return ToolResult::error(text::cut(&error.to_string(), MAX_ERROR_BYTES)),
        Err(Lost::Failed(why)) => why,
        Err(Lost::Interrupted) => "the call was interrupted".to_owned(),
    };
    let advice =
        if is_write { "; outcome unknown: it may have taken effect, so check before you repeat it" } else { "" };
    ToolResult::error(format_args!("{}{advice}", text::cut(&why, MAX_ERROR_BYTES)))
}
