//! What calls have to do with handles: a long result is set aside under one, and `read_result` reads it.

use std::fmt::Write as _;
use std::sync::Arc;

use depute_actors::node::SessionNode;
use depute_actors::session;
use depute_messages::chat::{ToolCall, ToolResult};
use depute_messages::{Attachment, CallKey, ResultHandle, attachment};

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

/// Gives the session those of a tool's `attachments` that its `result` names, as the hooks have left that.
pub(super) fn keep_attachments(node: &Node, attachments: &[Attachment], result: &ToolResult) {
    let named = attachments.iter().filter(|attachment| result.content.contains(&attachment.handle().to_string()));
    node.run.state().attach(node.context.caller.session(), named);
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
    let handle = query.handle;
    match node.context.read(|session| session.progress().handles.get(handle)) {
        Some(held) if handle.is_attachment() && is_readable(node, handle, held.clone()).await => {
            ToolResult::ok(attachment::marker(handle))
        }
        Some(held) => look_up(node, query, held).await.map_or_else(ToolResult::error, ToolResult::ok),
        None => {
            deny(node, &call.name, format!("you were not given {handle}; use a handle from your task or your results"))
        }
    }
}

/// Whether a handle that looks like an attachment's is one, and not that of a text which only starts as a data URL does.
async fn is_readable(node: &Node, handle: ResultHandle, held: Option<Arc<str>>) -> bool {
    let stored = async { Attachment::stored(&node.context.run.recorder.text(handle, held).await.ok()?) };
    Attachment::loaded(handle).is_some() || stored.await.is_some()
}

/// The answer to `query`. A search of what a summary replaced goes on in what older summaries replaced.
async fn look_up(node: &Node, mut query: Query, mut held: Option<Arc<str>>) -> Result<String, String> {
    let (context, first, mut answer) = (&node.context, query.handle, String::new());
    let page = node.model().map_or(0, |model| session::page_bytes(node, &node.resolved.template, model));
    loop {
        let text = context.run.recorder.text(query.handle, held).await.inspect_err(|_| node.limit_reuse(Reuse::Never));
        let text = text.map_err(|error| error.to_string())?;
        let found = query.answer(&text, page.saturating_sub(answer.len()))?;
        if query.handle != first && !found.is_empty() {
            let _ = writeln!(answer, "In {}, which is older:", query.handle);
        }
        answer += &found;
        let older = session::earlier_messages(&text).and_then(|older| {
            Some((query.continued_in(older)?, context.read(|session| session.progress().handles.get(older))?))
        });
        match older {
            Some((older, _)) if answer.len() >= page => {
                return Ok(format!("{answer}\n[Older messages are in {}.]", older.handle));
            }
            Some(older) => (query, held) = older,
            None if answer.is_empty() => return Ok("Nothing was found.".to_owned()),
            None => return Ok(answer),
        }
    }
}
