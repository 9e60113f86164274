//! The span of one node, which its requests, its calls and its children nest under.

use std::fmt::Display;

use depute_messages::chat::Message;
use depute_messages::output::Output;
use depute_messages::{Caller, Cost, TokenUsage, Tokens, text};
use parking_lot::Mutex;
use tracing::Span;
use tracing::field::{Empty, display};

use super::{Gauge, content, fail, measures, operation, signed};

/// A node's span and gauges. They end with the node, though a task may keep its context for longer.
pub struct Trace {
    /// Whether prompts, results and the text of errors are recorded.
    pub(super) content: bool,
    open: Mutex<Option<Open>>,
}

struct Open {
    span: Span,
    /// What the provider counted for its own requests.
    input: Tokens,
    output: Tokens,
    run: Option<Gauge>,
    session: Option<Gauge>,
}

impl Trace {
    /// Opens that of a run's root, under the current span.
    pub fn root(caller: &Caller, resumed: bool, content: bool) -> Self {
        Self::open(caller, resumed, content, Some(Gauge::run()))
    }

    /// Opens that of a child of this node.
    pub fn child(&self, caller: &Caller, resumed: bool) -> Self {
        self.span().in_scope(|| Self::open(caller, resumed, self.content, None))
    }

    fn open(caller: &Caller, resumed: bool, content: bool, run: Option<Gauge>) -> Self {
        macro_rules! node {
            ($name:literal, $($field:tt)*) => {
                operation!(
                    $name,
                    "internal",
                    depute.run.id = %caller.run(),
                    depute.depth = signed(caller.depth()),
                    depute.resumed = resumed.then_some(true),
                    depute.status = Empty,
                    depute.subtree.tokens = Empty,
                    depute.subtree.cost_micros = Empty,
                    $($field)*
                )
            };
        }
        let is_session = !caller.posture().is_empty();
        let span = match is_session {
            true => node!(
                "invoke_agent",
                otel.name = %format_args!("invoke_agent {}", caller.posture()),
                gen_ai.agent.name = caller.posture(),
                gen_ai.conversation.id = %caller.session(),
                gen_ai.usage.input_tokens = Empty,
                gen_ai.usage.output_tokens = Empty,
                gen_ai.input.messages = Empty,
                gen_ai.output.messages = Empty,
                depute.posture.version = Empty,
                depute.restarts = Empty,
            ),
            false => node!("invoke_workflow",),
        };
        let (input, output) = Default::default();
        let open = Open { span, input, output, run, session: is_session.then(Gauge::session) };
        Self { content, open: Mutex::new(Some(open)) }
    }

    /// The span. A task lets go of it before it ends, so that it is closed by the time of the report.
    pub fn span(&self) -> Span {
        self.open.lock().as_ref().map_or_else(Span::none, |open| open.span.clone())
    }

    /// Notes the messages that the session starts from.
    pub fn asked(&self, opening: impl FnOnce() -> Vec<Message>) {
        if let Some(span) = self.content.then(|| self.span()).filter(|span| !span.is_disabled()) {
            span.record("gen_ai.input.messages", content::input(&opening()));
        }
    }

    pub(super) fn counted(&self, usage: &TokenUsage) {
        if let Some(open) = &mut *self.open.lock() {
            (open.input, open.output) = (open.input + usage.input, open.output + usage.output);
        }
    }

    /// Notes that the session crashed, and is started again.
    pub fn restarted(&self, session: impl Display, cause: &str) {
        measures::restarted();
        self.span().in_scope(|| tracing::warn!(target: "depute", %session, cause, "restarting a session that crashed"));
    }

    pub(crate) fn denied(&self, name: &str, is_known: bool, reason: &dyn Display) {
        measures::denied();
        let name = (is_known || self.content).then(|| text::cut(name, 128));
        let reason = self.content.then_some(display(reason));
        self.span().in_scope(|| tracing::info!(target: "depute", name = name.as_deref(), reason, "denied"));
    }

    /// Ends the span. `cost` is the subtree's, and an ending that is `set_aside` is only for now.
    pub fn close(&self, ended: &Output, cost: Cost, restarts: u32, set_aside: bool) {
        let Some(Open { span, input, output, run, session }) = self.open.lock().take() else { return };
        let status = (!set_aside).then_some(ended.status);
        run.inspect(|_| measures::run_ended(status));
        session.inspect(|_| measures::session_ended(status));
        if span.is_disabled() {
            return;
        }
        // OpenTelemetry's layer takes the last exit from a span as its end.
        let _entered = span.enter();
        let status = status.map_or_else(|| "suspended".to_owned(), |status| status.to_string());
        span.record("depute.status", &*status)
            .record("depute.subtree.tokens", signed(ended.tokens_used.get()))
            .record("depute.subtree.cost_micros", signed(cost.micros()))
            .record("depute.posture.version", display(ended.posture_version))
            .record("depute.restarts", signed(restarts))
            .record("gen_ai.usage.input_tokens", signed(input.get()))
            .record("gen_ai.usage.output_tokens", signed(output.get()));
        if self.content {
            let finish = if ended.status.is_success() { "stop" } else { &status };
            span.record("gen_ai.output.messages", content::output(&ended.result, &[], finish));
        }
        if !ended.status.is_success() {
            fail(&span, &status, self.content.then_some(&ended.error));
        }
    }
}
