//! Runs a tool's own code, and turns whatever comes of that into a result.

use std::pin::pin;
use std::sync::Arc;

use depute_actors::contain;
use depute_actors::fault::{Checkpoint, Fault};
use depute_messages::chat::ToolResult;
use depute_messages::tool::{Body, Returned, ToolError};
use depute_messages::{Caller, attachment, text};
use futures_util::future::poll_immediate;
use serde_json::Value;
use tokio::time::timeout;
use tracing::Span;

use crate::catalog::RegisteredTool;
use crate::tree::node::{Node, NodeMessage};

const MAX_ERROR_BYTES: usize = 4 * 1024;

/// Why a tool that started returned nothing.
pub(super) enum Lost {
    Failed(String),
    Interrupted,
}

pub(super) async fn invoke(
    node: &Node,
    caller: Caller,
    tool: &RegisteredTool,
    arguments: Value,
    guards: Arc<dyn Send + Sync>,
) -> Result<Returned, Lost> {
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

pub(super) fn error_kind(returned: &Result<Returned, Lost>) -> Option<&'static str> {
    match returned {
        Ok(Ok(_)) => None,
        Ok(Err(_)) => Some("tool_error"),
        Err(Lost::Failed(_)) => Some("no_answer"),
        Err(Lost::Interrupted) => Some("cancelled"),
    }
}

/// The error of a tool that `shows_ends` may be as long as its result, since it is shortened later.
pub(super) fn result_of(returned: Result<Returned, Lost>, is_write: bool, cap: usize, shows_ends: bool) -> ToolResult {
    let why = match returned {
        Ok(Ok(content)) if content.len() <= cap => return ToolResult::ok(content),
        Ok(Ok(content)) => {
            let start = text::cut(&content, cap);
            return ToolResult::ok(attachment::markers_cut_from(&content, &start) + &start);
        }
        Ok(Err(error)) => {
            return ToolResult::error(text::cut(&error.to_string(), if shows_ends { cap } else { MAX_ERROR_BYTES }));
        }
        Err(Lost::Failed(why)) => why,
        Err(Lost::Interrupted) => "the call was interrupted".to_owned(),
    };
    let advice =
        if is_write { "; outcome unknown: it may have taken effect, so check before you repeat it" } else { "" };
    ToolResult::error(format_args!("{}{advice}", text::cut(&why, MAX_ERROR_BYTES)))
}
