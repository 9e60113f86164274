//! The span of one call of a tool, from its start to its result.

use depute_messages::chat::{ToolCall, ToolResult};
use tracing::Span;
use tracing::field::Empty;

use super::{Level, content, fail, measures, operation};
use crate::Desk;

/// A call that has passed its checks, and runs.
pub struct ToolSpan<'a> {
    desk: &'a Desk,
    span: Span,
    _live: Level,
}

impl<'a> ToolSpan<'a> {
    /// Opens it under the current span, which in a flight is its node's.
    pub fn open(desk: &'a Desk, call: &ToolCall) -> Self {
        let span = operation!(
            "execute_tool",
            "internal",
            otel.name = %format_args!("execute_tool {}", call.name),
            gen_ai.conversation.id = %desk.caller.session(),
            gen_ai.tool.name = &*call.name,
            "gen_ai.tool.type" = "function",
            gen_ai.tool.call.id = &*call.id,
            gen_ai.tool.call.arguments = Empty,
            gen_ai.tool.call.result = Empty,
        );
        if desk.trace.content {
            span.record("gen_ai.tool.call.arguments", &*content::cut(&call.arguments));
        }
        Self { desk, span, _live: Level::tool_call() }
    }

    /// The span, for the tool to run in.
    pub fn span(&self) -> Span {
        self.span.clone()
    }

    /// Notes its result. `error` is the kind of its failure.
    pub fn ended(&self, result: &ToolResult, error: Option<&'static str>) {
        measures::tool_call_ended(error);
        // A hook may yet redact the result or withhold it. What it leaves is in the next request.
        let is_shown = self.desk.trace.content && self.desk.run.services.hooks.is_empty();
        let text = is_shown.then(|| content::cut(&result.content));
        match error {
            Some(kind) => fail(&self.span, kind, text.as_ref().map(|text| text as _)),
            None => _ = self.span.record("gen_ai.tool.call.result", text.as_deref()),
        }
    }
}
