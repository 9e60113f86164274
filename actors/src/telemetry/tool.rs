//! The span of one call of a tool, from its start to its result.

use depute_messages::SessionId;
use depute_messages::chat::{ToolCall, ToolResult};
use tracing::Span;
use tracing::field::Empty;

use super::{Gauge, Trace, content, fail, measures, operation};

/// A call that has passed its checks, and runs.
pub struct ToolSpan {
    /// Whether the result is recorded.
    shows_result: bool,
    span: Span,
    _live: Gauge,
}

impl ToolSpan {
    /// Opens it under the current span, which in a node's task is that node's.
    pub fn open(trace: &Trace, session: SessionId, call: &ToolCall, has_hooks: bool) -> Self {
        let span = operation!(
            "execute_tool",
            "internal",
            otel.name = %format_args!("execute_tool {}", call.name),
            gen_ai.conversation.id = %session,
            gen_ai.tool.name = &*call.name,
            "gen_ai.tool.type" = "function",
            gen_ai.tool.call.id = &*call.id,
            gen_ai.tool.call.arguments = Empty,
            gen_ai.tool.call.result = Empty,
        );
        if trace.content {
            span.record("gen_ai.tool.call.arguments", &*content::cut(&call.arguments));
        }
        // A hook may yet redact the result or withhold it. What it leaves is in the next request.
        Self { shows_result: trace.content && !has_hooks, span, _live: Gauge::tool_call() }
    }

    /// The span, for the tool to run in.
    pub fn span(&self) -> Span {
        self.span.clone()
    }

    /// Notes its result. `error` is the kind of its failure.
    pub fn ended(&self, result: &ToolResult, error: Option<&'static str>) {
        measures::tool_call_ended(error);
        let text = self.shows_result.then(|| content::cut(&result.content));
        match error {
            Some(kind) => fail(&self.span, kind, text.as_ref().map(|text| text as _)),
            None => _ = self.span.record("gen_ai.tool.call.result", text.as_deref()),
        }
    }
}
