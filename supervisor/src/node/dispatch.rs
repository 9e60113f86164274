//! One call of a model's turn: rewrite, then to the gateway or to a tool, then back through the hooks.

use std::pin::pin;
use std::sync::Arc;

use depute_actors::history::CallKey;
use depute_actors::run_hooks;
use depute_messages::chat::{ToolCall, ToolResult};
use depute_messages::event::EventKind;
use depute_messages::hook::{Subject, Veto};
use depute_messages::output::Wire;
use depute_messages::{Budget, Refusal};

use super::{Context, tool_call};
use crate::cache::Reuse;
use crate::gateway::{self, DELEGATE, Order, delegate_tool};

/// The result of `call`, unless the node stops first.
///
/// Only a delegation's path is inline, because every waiting child pays for the size of this future.
pub(super) async fn call(node: &Arc<Context>, key: CallKey, call: &ToolCall) -> Option<ToolResult> {
    let hooked = !node.desk.run.services.hooks.is_empty();
    let mut rewritten = hooked.then(|| Box::new(call.clone()));
    if let Some(rewritten) = &mut rewritten {
        if let Err(veto) = Box::pin(consult(node, Subject::Call(rewritten))).await? {
            return Some(match is_route(node, &call.name) {
                true => refuse(node, "", &Refusal::Denied(veto.to_string())),
                false => deny(node, &call.name, format!("denied: {veto}")),
            });
        }
        rewritten.id.clone_from(&call.id);
    }
    let call = rewritten.as_deref().unwrap_or(call);

    let (mut result, invoked) = match is_route(node, &call.name) {
        true => (delegate(node, key, call).await?, None),
        false => Box::pin(tool_call::run(node, key, call)).await?,
    };

    if hooked {
        // A result that no hook has seen is not published either.
        let verdict = Box::pin(consult(node, Subject::Result(call, &mut result))).await;
        if let Err(veto) = verdict.unwrap_or_else(|| Err("the session stopped".into())) {
            result = deny(node, &call.name, format!("the call ran, but its result is withheld: {veto}"));
        }
    }
    if invoked.is_some() {
        node.desk.emit(invoked, || {
            EventKind::tool_result(call.id.clone(), (*call.name).into(), result.content.clone(), result.is_error)
        });
    }
    Some(result)
}

async fn consult(node: &Context, subject: Subject<'_>) -> Option<Result<(), Veto>> {
    let desk = &node.desk;
    desk.unless_stopped(pin!(run_hooks(&desk.run.services.hooks, &desk.caller, subject))).await
}

/// Refuses a call. An answer that was given without it is not one to cache.
pub(super) fn deny(node: &Context, name: &str, reason: String) -> ToolResult {
    node.tally.lock().limit_reuse(Reuse::Never);
    let result = ToolResult::error(&reason);
    node.desk.emit(node.desk.last_reply(), || EventKind::denied(name.to_owned(), reason));
    result
}

fn is_route(node: &Context, name: &str) -> bool {
    name == DELEGATE || node.seat.route.as_ref().is_some_and(|own| own.children.contains_key(name))
}

async fn delegate(parent: &Arc<Context>, key: CallKey, call: &ToolCall) -> Option<ToolResult> {
    let child = parent.seat.route.as_ref().and_then(|own| own.children.get(&*call.name));
    let (route, task, overrides) = match child {
        Some(route) => match delegate_tool::parse_child(&call.arguments) {
            Ok(task) => (route, task, Budget::new()),
            Err(refusal) => return Some(refuse(parent, &route.name, &refusal)),
        },
        None => match delegate_tool::parse(&call.arguments) {
            Ok((posture, task, overrides)) => match gateway::resolve(parent, &posture) {
                Ok(route) => (route, task, overrides),
                Err(refusal) => return Some(refuse(parent, &posture, &refusal)),
            },
            Err(refusal) => return Some(refuse(parent, "", &refusal)),
        },
    };
    let result = gateway::delegate(&Order { parent, route, overrides, parent_turn: key.turn }, task).await;
    // A parent that is stopping reads nothing more.
    (!parent.desk.caller.is_stopping()).then(|| match result {
        Ok(output) => ToolResult::delegation(Wire::of(&output, parent.run.runtime.max_result_bytes).to_json(), false),
        Err(refusal) => refuse(parent, &route.name, &refusal),
    })
}

/// Refuses a delegation to the route `name`, in the shape of an `Output`.
fn refuse(parent: &Context, name: &str, refusal: &Refusal) -> ToolResult {
    gateway::refused(parent, name, refusal);
    ToolResult::delegation(Wire::refused(name, parent.desk.caller.depth() + 1, refusal.to_string()).to_json(), true)
}
