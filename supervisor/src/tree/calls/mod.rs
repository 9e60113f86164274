//! One call of a model's turn: rewrite, then to the gateway or to a tool, then back through the hooks.

mod clear;
mod handles;
mod invoke;
mod order;
mod services;
mod steering;
mod tool;

use std::pin::pin;
use std::sync::Arc;

use depute_actors::node::SessionNode;
use depute_actors::{run_hooks, session};
use depute_messages::chat::{ToolCall, ToolResult};
use depute_messages::event::EventKind;
use depute_messages::hook::{Subject, Veto};
use depute_messages::output::{Output, Wire};
use depute_messages::{Budget, CallKey, ProblemKind, Refusal, arguments};
use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::time::timeout;

use self::tool::Ran;
use super::cache::Reuse;
use super::children::{self, Expected};
use super::gateway::{self, Order};
use super::node::Node;
use crate::catalog::{delegate_tool, listing, steering_tools};

/// A call as the hooks leave it.
struct Hooked<'a> {
    call: ToolCall,
    _start: Option<Expected<'a>>,
}

/// A call of a tool.
#[derive(Clone, Copy)]
struct Made<'a> {
    key: CallKey,
    /// As the hooks left it.
    call: &'a ToolCall,
    /// As it was before them.
    asked: &'a ToolCall,
    /// Whether an approver gave it its arguments, in place of the model's.
    is_edit: bool,
}

const WITHDRAWN: &str = "this call was withdrawn before it ran, because of the message that follows";

/// The result of `call`, unless the node stops first. With `is_edit`, its arguments are an approver's.
///
/// Only a delegation's path is inline, because every waiting child pays for the size of this future.
pub(super) async fn call(node: &Arc<Node>, key: CallKey, call: &ToolCall, is_edit: bool) -> Option<ToolResult> {
    if node.context.read(|session| session.is_withdrawn(key)) {
        return Some(match node.is_route(&call.name) {
            true => refuse(node, &route_of(node, call), &Refusal::Denied(WITHDRAWN.to_owned())),
            false => deny(node, &call.name, WITHDRAWN.to_owned()),
        });
    }
    order::enter(node, key, call);
    let hooked = !node.context.run.services.hooks.is_empty();
    let mut rewritten = hooked.then(|| {
        let is_start = node.resolved.steers() && call.name == steering_tools::START;
        Box::new(Hooked { call: call.clone(), _start: is_start.then(|| node.children(key).expect()) })
    });
    if let Some(Hooked { call: rewritten, .. }) = rewritten.as_deref_mut() {
        if let Err(veto) = Box::pin(consult(node, key, Subject::Call(rewritten))).await? {
            let denial = match node.is_route(&call.name) {
                true => {
                    let refusal = Box::pin(node.children(key).disown(Refusal::Denied(veto.to_string()))).await;
                    turn_away(node, key, &route_of(node, call), refusal)
                }
                false => deny(node, &call.name, format!("denied: {veto}")),
            };
            return wants_result(node, key).then_some(denial);
        }
        rewritten.id.clone_from(&call.id);
    }
    let (asked, call) = (call, rewritten.as_ref().map_or(call, |hooked| &hooked.call));

    let is_read = handles::is_read(node, call);
    let (mut result, invoked) = match node.is_route(&call.name) {
        true if node.resolved.steers_with(&call.name) => (Box::pin(steering::call(node, key, call)).await?, None),
        true => (delegate(node, key, call).await?, None),
        false if call.name == listing::FIND && node.searches() => {
            let resolver = &node.run.resolver;
            (listing::find(&resolver.catalog, &resolver.reachable(&node.resolved.authority), &call.arguments), None)
        }
        false if is_read => (node.context.unless_stopped(Box::pin(handles::read(node, call)).as_mut()).await?, None),
        false => match Box::pin(tool::run(node, Made { key, call, asked, is_edit })).await? {
            Ran::Returned(result, invoked) => (result, invoked),
            Ran::Edited(arguments) => return call_edited(node, key, asked, arguments).await,
        },
    };

    let mut is_lasting = invoked.as_ref().is_some_and(|invoked| invoked.is_lasting);
    if hooked {
        let before = result.clone();
        is_lasting &= Box::pin(review(node, key, call, &mut result)).await;
        // The cache's key does not cover what a hook does, and that may differ the next time.
        node.limit_reuse(if before == result && call == asked { Reuse::Always } else { Reuse::Never });
    }
    // Calls run together, so many may have started before the limit was reached. A short result costs no more than a refusal.
    if result.content.len() > 256 && !node.is_route(&call.name) {
        result = tool::past_turn_limit(node, key, "this call was made, but its result is dropped").unwrap_or(result);
    }
    if key.turn >= 2 && !key.is_hosts() && (result.is_error || result.is_delegation) {
        node.context.read(|session| session.progress().log.note_repeat(key.index as usize, &mut result));
    }
    if let Some(invoked) = invoked.as_ref().filter(|invoked| !invoked.attachments.is_empty()) {
        handles::keep_attachments(node, &invoked.attachments, &result);
    }
    if invoked.as_ref().is_some_and(|invoked| invoked.shows_ends) {
        session::keep_ends(&node.context, key, &mut result);
    }
    if !is_read && handles::sets_aside(node, key) {
        handles::set_aside(node, key, &mut result);
    }
    if let Some(invoked) = invoked.and_then(|invoked| invoked.event) {
        node.context.emit(Some(invoked), || {
            EventKind::tool_result(call.id.clone(), (*call.name).into(), result.content.clone(), result.is_error)
        });
    }
    // A result that the stop caused is not recorded, so that a resume makes the call again.
    (is_lasting || wants_result(node, key)).then_some(result)
}

/// Makes `asked` again from the start, with an approver's `arguments`, and tells the model so.
fn call_edited<'a>(
    node: &'a Arc<Node>,
    key: CallKey,
    asked: &'a ToolCall,
    arguments: Value,
) -> BoxFuture<'a, Option<ToolResult>> {
    Box::pin(async move {
        let edited = ToolCall::new(&asked.name, &arguments).id(&asked.id);
        let mut result = call(node, key, &edited, true).await?;
        result
            .content
            .insert_str(0, &format!("[The approver changed the arguments to {}]\n", arguments::summary(&arguments)));
        Some(result)
    })
}

/// A model that is stopping reads nothing more. The host still wants to know how its child ended.
fn wants_result(node: &Node, key: CallKey) -> bool {
    key.is_hosts() || !node.context.caller.is_stopping()
}

async fn consult(node: &Node, key: CallKey, subject: Subject<'_>) -> Option<Result<(), Veto>> {
    let (context, caller) = (&node.context, node.context.caller.calling(key));
    context.unless_stopped(pin!(run_hooks(&context.run.services.hooks, &caller, subject))).await
}

/// Passes `result` through the hooks, and returns whether they saw it. One that they did not see is withheld.
async fn review(node: &Node, key: CallKey, call: &ToolCall, result: &mut ToolResult) -> bool {
    let (context, caller) = (&node.context, node.context.caller.calling(key));
    let verdict = {
        let mut hooks = pin!(run_hooks(&context.run.services.hooks, &caller, Subject::Result(call, result)));
        match context.unless_stopped(hooks.as_mut()).await {
            // The host reads its result even after a stop, so the hooks get the grace period to pass it.
            None if key.is_hosts() => timeout(node.run.grace(), hooks).await.ok(),
            verdict => verdict,
        }
    };
    let withheld = "the call ran, but its result is withheld";
    match &verdict {
        Some(Ok(())) => {}
        Some(Err(veto)) => *result = deny(node, &call.name, format!("{withheld}: {veto}")),
        None => *result = ToolResult::error(format_args!("{withheld}: the session stopped")),
    }
    verdict.is_some()
}

fn deny(node: &Node, name: &str, reason: String) -> ToolResult {
    node.denied(ProblemKind::Denial, name, &reason);
    ToolResult::error(reason)
}

/// The route that `call` means, so far as that can be told.
fn route_of(node: &Node, call: &ToolCall) -> String {
    node.resolved
        .child_route(&call.name)
        .map_or_else(|| delegate_tool::posture_in(&call.arguments), |_| call.name.clone())
}

async fn delegate(parent: &Arc<Node>, key: CallKey, call: &ToolCall) -> Option<ToolResult> {
    let parsed = match parent.resolved.child_route(&call.name) {
        Some(route) => delegate_tool::parse_child(&call.arguments).map(|task| (route, task, Budget::new())),
        None => delegate_tool::parse(&call.arguments).and_then(|(posture, task, overrides)| {
            Ok((parent.run.resolver.route(&parent.resolved, &posture)?, task, overrides))
        }),
    };
    let (route, task, overrides) = match parsed {
        Ok(parsed) => parsed,
        Err(refusal) => return Some(turn_away(parent, key, &route_of(parent, call), refusal)),
    };
    let order = Order::new(parent, key, route, overrides);
    let result = match parent.resolved.steers() {
        true => Box::pin(children::delegate(order, task)).await,
        false => gateway::delegate(&order, task).await,
    };
    wants_result(parent, key).then(|| match result {
        Ok(output) => parent.read(key, &output),
        Err(refusal) => refuse(parent, &route.name, &refusal),
    })
}

fn turn_away(parent: &Node, key: CallKey, name: &str, refusal: Refusal) -> ToolResult {
    refuse(parent, name, &gateway::refuse_again(parent, key, refusal))
}

/// Refuses a delegation to the route `name`, in the shape of an `Output`.
fn refuse(parent: &Node, name: &str, refusal: &Refusal) -> ToolResult {
    parent.refused(name, refusal);
    parent.read_refusal(name, refusal)
}

impl Node {
    /// Whether it is offered `find_postures`.
    fn searches(&self) -> bool {
        self.run.resolver.reaching(&self.resolved.authority).iter().any(|tool| &*tool.name == listing::FIND)
    }

    /// A child's `Output`, as the result of the call `key`.
    fn read(&self, key: CallKey, output: &Output) -> ToolResult {
        let cap = if handles::sets_aside(self, key) { usize::MAX } else { self.run.settings.max_result_bytes };
        ToolResult::delegation(Wire::of(output, cap).to_json(), false)
    }

    fn read_refusal(&self, name: &str, refusal: &Refusal) -> ToolResult {
        let why = match refusal {
            Refusal::UnknownPosture { .. } | Refusal::RouteNotHeld { .. } if self.searches() => {
                format!("{refusal}; search them with {}", listing::FIND)
            }
            _ => refusal.to_string(),
        };
        ToolResult::delegation(Wire::refused(name, self.context.caller.depth() + 1, why).to_json(), true)
    }
}
