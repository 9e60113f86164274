//! One call of a model's turn: rewrite, then to the gateway or to a tool, then back through the hooks.

use std::fmt::Display;
use std::pin::pin;
use std::sync::Arc;

use depute_actors::run_hooks;
use depute_messages::chat::{ToolCall, ToolResult};
use depute_messages::event::EventKind;
use depute_messages::hook::{Subject, Veto};
use depute_messages::output::{Output, Wire};
use depute_messages::{Budget, CallKey, Refusal};

use super::{Context, tool_call};
use crate::cache::Reuse;
use crate::gateway::{self, DELEGATE, Order, delegate_tool, listing};
use crate::steering::{self, Expected};

/// A call as the hooks leave it.
struct Hooked<'a> {
    call: ToolCall,
    _start: Option<Expected<'a>>,
}

/// The result of `call`, unless the node stops first.
///
/// Only a delegation's path is inline, because every waiting child pays for the size of this future.
pub(super) async fn call(node: &Arc<Context>, key: CallKey, call: &ToolCall) -> Option<ToolResult> {
    let hooked = !node.desk.run.services.hooks.is_empty();
    let mut rewritten = hooked.then(|| {
        let is_start = node.steers() && &*call.name == steering::START;
        Box::new(Hooked { call: call.clone(), _start: is_start.then(|| node.brood(key).expect(key)) })
    });
    if let Some(Hooked { call: rewritten, .. }) = rewritten.as_deref_mut() {
        if let Err(veto) = Box::pin(consult(node, Subject::Call(rewritten))).await? {
            let denial = match is_route(node, &call.name) {
                true => {
                    let refusal = Box::pin(steering::disown(node, key, Refusal::Denied(veto.to_string()))).await;
                    turn_away(node, key, &route_of(node, call), refusal)
                }
                false => deny(node, &call.name, format!("denied: {veto}")),
            };
            return is_read(node, key).then_some(denial);
        }
        rewritten.id.clone_from(&call.id);
    }
    let (asked, call) = (call, rewritten.as_ref().map_or(call, |hooked| &hooked.call));

    let (mut result, invoked) = match is_route(node, &call.name) {
        true if steering::is_tool(&call.name) => (Box::pin(steering::call(node, key, call)).await?, None),
        true => (delegate(node, key, call).await?, None),
        false if &*call.name == listing::FIND && node.searches() => {
            (listing::find(&node.run.seating.reachable(&node.seat.authority), &call.arguments), None)
        }
        false => Box::pin(tool_call::run(node, key, call, asked)).await?,
    };

    let mut is_lasting = invoked.is_some_and(|invoked| invoked.is_lasting);
    if hooked {
        // A result that no hook has seen is not published either.
        let verdict = Box::pin(consult(node, Subject::Result(call, &mut result))).await;
        is_lasting &= verdict.is_some();
        if let Err(veto) = verdict.unwrap_or_else(|| Err("the session stopped".into())) {
            result = deny(node, &call.name, format!("the call ran, but its result is withheld: {veto}"));
        }
    }
    if let Some(invoked) = invoked.and_then(|invoked| invoked.event) {
        node.desk.emit(Some(invoked), || {
            EventKind::tool_result(call.id.clone(), (*call.name).into(), result.content.clone(), result.is_error)
        });
    }
    // What the stop itself did to a call is not its result, since a resume can still make the call.
    (is_lasting || is_read(node, key)).then_some(result)
}

/// A model that is stopping reads nothing more. The host still wants to know how its child ended.
fn is_read(node: &Context, key: CallKey) -> bool {
    key.turn == CallKey::HOST || !node.desk.caller.is_stopping()
}

async fn consult(node: &Context, subject: Subject<'_>) -> Option<Result<(), Veto>> {
    let desk = &node.desk;
    desk.unless_stopped(pin!(run_hooks(&desk.run.services.hooks, &desk.caller, subject))).await
}

/// Refuses a call. An answer that was given without it is not one to cache.
pub(super) fn deny(node: &Context, name: &str, reason: String) -> ToolResult {
    node.tally.lock().limit_reuse(Reuse::Never);
    node.denied(name, &reason);
    ToolResult::error(reason)
}

fn is_route(node: &Context, name: &str) -> bool {
    name == DELEGATE
        || (node.steers() && steering::is_tool(name))
        || node.seat.route.as_ref().is_some_and(|own| own.children.contains_key(name))
}

/// The route that `call` means, so far as that can be told.
fn route_of(node: &Context, call: &ToolCall) -> String {
    match node.seat.route.as_ref().is_some_and(|own| own.children.contains_key(&*call.name)) {
        true => call.name.clone(),
        false => delegate_tool::posture_in(&call.arguments),
    }
}

async fn delegate(parent: &Arc<Context>, key: CallKey, call: &ToolCall) -> Option<ToolResult> {
    let child = parent.seat.route.as_ref().and_then(|own| own.children.get(&*call.name));
    let (route, task, overrides) = match child {
        Some(route) => match delegate_tool::parse_child(&call.arguments) {
            Ok(task) => (route, task, Budget::new()),
            Err(refusal) => return Some(turn_away(parent, key, &route.name, refusal)),
        },
        None => match delegate_tool::parse(&call.arguments) {
            Ok((posture, task, overrides)) => match gateway::resolve(parent, &posture) {
                Ok(route) => (route, task, overrides),
                Err(refusal) => return Some(turn_away(parent, key, &posture, refusal)),
            },
            Err(refusal) => return Some(turn_away(parent, key, &route_of(parent, call), refusal)),
        },
    };
    let order = Order::new(parent, key, route, overrides);
    let result = match parent.steers() {
        true => Box::pin(steering::delegate(order, task)).await,
        false => gateway::delegate(&order, task).await,
    };
    is_read(parent, key).then(|| match result {
        Ok(output) => parent.read(&output),
        Err(refusal) => refuse(parent, &route.name, &refusal),
    })
}

/// Refuses the call `key` ahead of the gateway, which it may have passed before a resume.
fn turn_away(parent: &Context, key: CallKey, name: &str, refusal: Refusal) -> ToolResult {
    refuse(parent, name, &gateway::after_writes(parent, refusal, &gateway::give_up(parent, key)))
}

/// Refuses a delegation to the route `name`, in the shape of an `Output`.
fn refuse(parent: &Context, name: &str, refusal: &Refusal) -> ToolResult {
    gateway::refused(parent, name, refusal);
    parent.read_refusal(name, refusal)
}

impl Context {
    /// Publishes and records that the tool or route `name` was refused.
    pub(crate) fn denied(&self, name: &str, reason: &dyn Display) {
        let catalog = &self.run.seating.catalog;
        let is_known = catalog.postures.contains_key(name) || catalog.tools.contains_key(name) || is_route(self, name);
        self.desk.denied(name, is_known, reason);
    }

    /// Whether it is offered `find_postures`.
    fn searches(&self) -> bool {
        self.run.seating.reaching(&self.seat.authority).iter().any(|tool| &*tool.name == listing::FIND)
    }

    /// A child's `Output`, as its model reads it.
    pub(crate) fn read(&self, output: &Output) -> ToolResult {
        ToolResult::delegation(Wire::of(output, self.run.runtime.max_result_bytes).to_json(), false)
    }

    pub(crate) fn read_refusal(&self, name: &str, refusal: &Refusal) -> ToolResult {
        let why = match refusal {
            Refusal::UnknownPosture { .. } | Refusal::RouteNotHeld { .. } if self.searches() => {
                format!("{refusal}; search them with {}", listing::FIND)
            }
            _ => refusal.to_string(),
        };
        ToolResult::delegation(Wire::refused(name, self.desk.caller.depth() + 1, why).to_json(), true)
    }
}
