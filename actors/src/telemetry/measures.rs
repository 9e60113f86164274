//! The counters and gauges. Every label has a fixed set of values, so each key is a static.

use depute_messages::output::Status;
use depute_messages::{TokenUsage, Usage, Wait};
use metrics::{counter, gauge};

/// The series of `$name` whose `$label` is that of the first pattern that matches `$value`.
macro_rules! series {
    ($kind:ident, $name:literal, $label:literal, $value:expr, { $($pattern:pat => $text:literal),+ }) => {
        match $value {
            $($pattern => $kind!($name, $label => $text)),+
        }
    };
}

macro_rules! by_status {
    ($name:literal, $status:expr) => {
        series!(counter, $name, "status", $status, {
            None => "suspended",
            Some(Status::Success) => "success",
            Some(Status::CacheHit) => "cache_hit",
            Some(Status::Partial) => "partial",
            Some(Status::Timeout) => "timeout",
            Some(Status::Cancelled) => "cancelled",
            Some(_) => "error"
        })
    };
}

macro_rules! by_wait {
    ($kind:ident, $name:literal, $wait:expr) => {
        series!($kind, $name, "reason", $wait, {
            Wait::Budget => "budget",
            Wait::Permit => "permit",
            Wait::RateLimit => "rate_limit",
            Wait::Retry => "retry",
            Wait::Approval => "approval",
            _ => "other"
        })
    };
}

macro_rules! by_outcome {
    ($name:literal, $outcome:expr) => {
        series!(counter, $name, "outcome", $outcome, {
            None => "ok",
            Some("cancelled") => "cancelled",
            Some("rate_limited") => "rate_limited",
            Some(_) => "error"
        })
    };
}

/// Raises a gauge by one for as long as it lives.
#[must_use]
pub struct Gauge(metrics::Gauge);

impl Gauge {
    fn raise(gauge: metrics::Gauge) -> Self {
        gauge.increment(1.0);
        Self(gauge)
    }

    /// Counts one wait. Call it only once something is in the way.
    pub fn wait(on: Wait) -> Self {
        by_wait!(counter, "depute_waits_total", on).increment(1);
        Self::raise(by_wait!(gauge, "depute_live_waits", on))
    }

    pub(super) fn run() -> Self {
        Self::raise(gauge!("depute_live_runs"))
    }

    pub(super) fn session() -> Self {
        Self::raise(gauge!("depute_live_sessions"))
    }

    pub(super) fn request() -> Self {
        Self::raise(gauge!("depute_live_requests"))
    }

    pub(super) fn tool_call() -> Self {
        Self::raise(gauge!("depute_live_tool_calls"))
    }
}

impl Drop for Gauge {
    fn drop(&mut self) {
        self.0.decrement(1.0);
    }
}

/// A run has ended, or with no status, has been set aside.
pub(super) fn run_ended(status: Option<Status>) {
    by_status!("depute_runs_total", status).increment(1);
}

pub(super) fn session_ended(status: Option<Status>) {
    by_status!("depute_sessions_total", status).increment(1);
}

pub(super) fn request_ended(error: Option<&str>) {
    by_outcome!("depute_requests_total", error).increment(1);
}

pub(super) fn tool_call_ended(error: Option<&str>) {
    by_outcome!("depute_tool_calls_total", error).increment(1);
}

pub(super) fn billed(bill: &Usage, usage: Option<&TokenUsage>) {
    if let Some(usage) = usage {
        counter!("depute_tokens_total", "kind" => "input").increment(usage.input.get());
        counter!("depute_tokens_total", "kind" => "output").increment(usage.output.get());
    } else {
        counter!("depute_tokens_total", "kind" => "estimated").increment(bill.estimated_tokens.get());
    }
    counter!("depute_cost_microdollars_total").increment(bill.cost.micros());
}

pub(super) fn restarted() {
    counter!("depute_restarts_total").increment(1);
}

pub(super) fn denied() {
    counter!("depute_denials_total").increment(1);
}
