//! Calls of one turn that work on the same file take effect in call order. All others run together.

use depute_messages::chat::ToolCall;
use depute_messages::{CallKey, arguments};

use crate::tree::node::Node;

/// Notes where `call` works. Calls are launched in order, so this must come before the call's first wait.
pub(super) fn enter(node: &Node, key: CallKey, call: &ToolCall) {
    let Some(parts) = node.run.resolver.catalog.tools.get(&*call.name).map(|tool| &tool.parts) else { return };
    let place = parts.scoping.as_ref().and_then(|scoping| {
        scoping.place(&arguments::parse(&call.arguments, &parts.spec.parameters).ok()?, &node.resolved.access)
    });
    if let Some(place) = place {
        let places = &mut *node.places.lock();
        if places.first().is_some_and(|(first, _)| first.turn != key.turn) {
            places.clear();
        }
        places.push((key, place));
    }
}

/// Completes once each earlier call of the turn that conflicts with the call `key` has its result.
pub(super) async fn wait_for_earlier(node: &Node, key: CallKey) {
    let earlier: Vec<CallKey> = {
        let places = node.places.lock();
        let Some((_, own)) = places.iter().rfind(|(other, _)| *other == key) else { return };
        let conflicts = places.iter().filter(|(other, place)| *other < key && place.conflicts_with(own));
        conflicts.map(|(other, _)| *other).rev().collect()
    };
    for behind in earlier {
        node.context.wait_behind(key, behind).await;
    }
}
