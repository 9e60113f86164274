//! The span of one request to a model. Each retry has its own.

use depute_messages::chat::{Finish, Reply};
use depute_messages::model::{ModelError, NamedModel, Request};
use depute_messages::{TokenUsage, Usage};
use tracing::Span;
use tracing::field::{Empty, display};

use super::{Gauge, Trace, content, cut_short, fail, measures, operation, signed};

/// A request that is with the provider. Dropped before it has [`ended`](Self::ended), it counts as cut short.
pub(crate) struct Chat<'a> {
    trace: &'a Trace,
    pub(crate) span: Span,
    live: Option<Gauge>,
}

impl<'a> Chat<'a> {
    /// Opens it under the current span, which in a request's task is its node's.
    pub(crate) fn open(trace: &'a Trace, model: &NamedModel, request: &Request) -> Self {
        let span = operation!(
            "chat",
            "client",
            otel.name = %format_args!("chat {}", model.id),
            gen_ai.provider.name = &*model.provider,
            gen_ai.conversation.id = %request.session(),
            gen_ai.request.model = &*model.id,
            gen_ai.request.max_tokens = signed(request.output_limit),
            gen_ai.request.temperature = request.temperature(),
            "gen_ai.output.type" = request.output_schema().map(|_| "json"),
            gen_ai.response.finish_reasons = Empty,
            gen_ai.usage.input_tokens = Empty,
            gen_ai.usage.output_tokens = Empty,
            gen_ai.usage.cache_read.input_tokens = Empty,
            gen_ai.usage.cache_write.input_tokens = Empty,
            gen_ai.usage.reasoning.output_tokens = Empty,
            gen_ai.system_instructions = Empty,
            gen_ai.input.messages = Empty,
            gen_ai.output.messages = Empty,
            depute.turn = signed(request.turn()),
            depute.estimated_tokens = Empty,
            depute.cost_micros = Empty,
        );
        if trace.content && !span.is_disabled() {
            span.record("gen_ai.system_instructions", content::instructions(request.system()))
                .record("gen_ai.input.messages", content::input(request.examples().iter().chain(request.messages())));
        }
        Self { trace, span, live: Some(Gauge::request()) }
    }

    pub(crate) fn ended(&mut self, result: &Result<Reply, ModelError>) {
        self.live = None;
        measures::request_ended(result.as_ref().err().map(kind));
        match result {
            _ if self.span.is_disabled() => {}
            Ok(reply) => {
                let finish = finish(reply);
                // `tracing` has no arrays.
                self.span.record("gen_ai.response.finish_reasons", display(format_args!("[{finish:?}]")));
                if self.trace.content {
                    let said = content::output(&reply.turn.text, &reply.turn.calls, finish);
                    self.span.record("gen_ai.output.messages", said);
                }
            }
            Err(error) => fail(&self.span, kind(error), self.trace.content.then_some(error)),
        }
    }

    /// Notes the `bill`, and the provider's count if it gave one.
    pub(crate) fn billed(&self, bill: &Usage, usage: Option<&TokenUsage>) {
        measures::billed(bill, usage);
        if self.span.is_disabled() {
            return;
        }
        let any = |count: u64| (count > 0).then(|| signed(count));
        self.span
            .record("depute.estimated_tokens", any(bill.estimated_tokens.get()))
            .record("depute.cost_micros", any(bill.cost.micros()));
        if let Some(usage) = usage {
            self.trace.counted(usage);
            self.span
                .record("gen_ai.usage.input_tokens", signed(usage.input.get()))
                .record("gen_ai.usage.output_tokens", signed(usage.output.get()))
                .record("gen_ai.usage.cache_read.input_tokens", any(usage.cache_read.get()))
                .record("gen_ai.usage.cache_write.input_tokens", any(usage.cache_write.get()))
                .record("gen_ai.usage.reasoning.output_tokens", any(usage.reasoning.get()));
        }
    }
}

impl Drop for Chat<'_> {
    fn drop(&mut self) {
        if self.live.is_some() {
            measures::request_ended(Some(cut_short()));
            fail(&self.span, cut_short(), None);
        }
    }
}

fn finish(reply: &Reply) -> &'static str {
    match reply.finish {
        Finish::Complete if reply.turn.calls.is_empty() => "stop",
        Finish::Complete => "tool_call",
        Finish::Length | Finish::ContextFull => "length",
        _ => "content_filter",
    }
}

fn kind(error: &ModelError) -> &'static str {
    match error {
        ModelError::RateLimited(..) => "rate_limited",
        ModelError::Unavailable(_) => "unavailable",
        ModelError::Rejected(_) => "rejected",
        ModelError::ContextFull(_) => "context_full",
        _ => "interrupted",
    }
}
