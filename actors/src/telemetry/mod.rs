//! What the host's `tracing` subscriber and `metrics` recorder see of a run.
//!
//! Spans follow OpenTelemetry's GenAI conventions. With no subscriber and no recorder, nothing here
//! allocates or formats.

mod agent;
mod chat;
mod content;
mod measures;
mod tool;

use std::fmt::Display;

use tracing::Span;

pub use self::agent::Trace;
pub(crate) use self::chat::Chat;
pub use self::measures::Gauge;
pub use self::tool::ToolSpan;

/// A span of the GenAI operation `$name`, under the current span.
macro_rules! operation {
    ($name:literal, $kind:literal, $($field:tt)*) => {
        // With its `log` feature and no subscriber, `tracing` would format the fields for that crate.
        if tracing::level_filters::LevelFilter::current() < tracing::Level::INFO {
            tracing::Span::none()
        } else {
            tracing::info_span!(
                target: "depute",
                $name,
                otel.kind = $kind,
                gen_ai.operation.name = $name,
                otel.status_code = tracing::field::Empty,
                otel.status_description = tracing::field::Empty,
                "error.type" = tracing::field::Empty,
                $($field)*
            )
        }
    };
}
use operation;

/// Marks `span` as failed. `why` may quote a prompt or a tool's arguments, so it counts as content.
fn fail(span: &Span, kind: &str, why: Option<&dyn Display>) {
    span.record("error.type", kind).record("otel.status_code", "ERROR");
    span.record("otel.status_description", why.map(tracing::field::display));
}

/// OpenTelemetry has no unsigned integers, and its `tracing` layer would turn one into text.
fn signed(count: impl Into<u64>) -> i64 {
    i64::try_from(count.into()).unwrap_or(i64::MAX)
}

/// The outcome of a request or a call that was dropped before it returned.
fn cut_short() -> &'static str {
    if std::thread::panicking() { "panic" } else { "cancelled" }
}
