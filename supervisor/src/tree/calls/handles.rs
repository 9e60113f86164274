//! What calls have to do with handles: a long result is set aside under one, and `read_result` reads it.

use depute_actors::node::SessionNode;
use depute_actors::session;
use depute_messages::CallKey;
use depute_messages::chat::{ToolCall, ToolResult};

use super::deny;
use crate::catalog::read_result::Query;
use crate::tree::cache::Reuse;
use crate::tree::node::Node;

/// Whether a long result of the call `key` is set aside, and not cut. The host's own calls have no reader.
pub(super) fn sets_aside(node: &Node, key: CallKey) -> bool {
    !key.is_hosts() && node.long_work().compacts()
}

/// Sets `result` aside if it is long. The hooks have seen it by now, so a handle leads to nothing that they took out.
pub(super) fn set_aside(node: &Node, key: CallKey, result: &mut ToolResult) {
    if let Some(model) = node.model() {
        session::set_aside(node, (&node.resolved.template, model), key, result, node.run.settings.max_result_bytes);
    }
}

/// Whether `call` is of `read_result`, and the session has been offered that.
pub(super) fn is_read(node: &Node, call: &ToolCall) -> bool {
    call.name == *node.resolved.template.reader.name && session::reads_handles(node)
}

/// The result of a call of `read_result`. A handle that exists and is not held is refused as one that does not exist is.
pub(super) async fn read(node: &Node, call: &ToolCall) -> ToolResult {
    let query = match Query::parse(&call.arguments) {
        Ok(query) => query,
        Err(problem) => return ToolResult::error(problem),
    };
    let (handle, context) = (query.handle, &node.context);
    let (Some(held), Some(model)) = (context.read(|session| session.progress().handles.get(handle)), node.model())
    else {
        return deny(
            node,
            &call.name,
            format!("you were not given {handle}; use a handle from your task or your results"),
        );
    };
    let text = context.run.recorder.text(handle, held).await.inspect_err(|_| node.limit_reuse(Reuse::Never));
    let page = session::page_bytes(node, &node.resolved.template, model);
    let answer = text.map_err(|error| error.to_string()).and_then(|text| query.answer(&text, page));
    answer.map_or_else(ToolResult::error, ToolResult::ok)
}
