//! What happened in one seed, as the world and the host saw it.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::time::Duration;

use depute::testing::Fault;
use depute::{Balance, Event, EventKind, Load, Report, Request, ResultHandle, RunId, SessionId, ToolCall};

use crate::plan::{Fate, Rebuff};

/// A time on the paused clock, and a place among all that happens at that time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment {
    pub(crate) at: Duration,
    pub(crate) order: u64,
}

impl Moment {
    pub(crate) const NEVER: Self = Self::end_of(Duration::MAX);

    pub(crate) const fn start_of(at: Duration) -> Self {
        Self { at, order: 0 }
    }

    pub(crate) const fn end_of(at: Duration) -> Self {
        Self { at, order: u64::MAX }
    }
}

/// When a piece of work started, and when it returned or was dropped.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub(crate) from: Moment,
    pub(crate) to: Moment,
}

#[derive(Default)]
pub(crate) struct Trace {
    pub(crate) runs: Vec<Started>,
    pub(crate) requests: Vec<Sent>,
    pub(crate) tools: Vec<Invoked>,
    /// Each handle that depute made, with the session that it was made for.
    pub(crate) handles: Vec<(SessionId, ResultHandle)>,
    pub(crate) strikes: Vec<(SessionId, Fault)>,
    /// The parent and the task of each attempt that the middleware passed on.
    pub(crate) passed: Vec<(SessionId, String)>,
    /// The parent, the task and the time of each refusal of a further attempt that the middleware returned as its own.
    pub(crate) cut_short: Vec<(SessionId, String, Duration)>,
    pub(crate) hung_up: HashMap<RunId, Moment>,
    /// The sessions that the host cancelled one by one.
    pub(crate) pruned: HashMap<SessionId, Moment>,
    /// What the sink got, and what the handles did.
    pub(crate) reports: Vec<(Moment, Report)>,
    pub(crate) returned: Vec<Report>,
    /// The mishaps that were acted out, such as `tool Panic`.
    pub(crate) mishaps: BTreeSet<String>,
    pub(crate) left: Left,
}

/// A line for each start and end of a child, each request and each tool call, in order of time.
impl fmt::Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let children = self.runs.iter().flat_map(|run| &run.events).filter_map(|(at, event)| match &event.kind {
            EventKind::DelegateStart { session, task, .. } => {
                let parent = event.caller.as_ref()?.parent()?.session();
                Some((*at, format!("{session} starts task {task} for {parent}")))
            }
            EventKind::DelegateComplete { session, status, .. } => Some((*at, format!("{session} ends as {status}"))),
            _ => None,
        });
        let requests = self.requests.iter().map(|Sent { request, span, outcome, .. }| {
            (
                span.from.at,
                format!("{} asks for {:?} until {:?}: {outcome:?}", request.session(), request.purpose(), span.to.at),
            )
        });
        let tools = self.tools.iter().map(|Invoked { session, index, span, returned, .. }| {
            (span.from.at, format!("{session} makes tool use {index} until {:?}: {returned:?}", span.to.at))
        });
        let mut lines: Vec<_> = children.chain(requests).chain(tools).collect();
        lines.sort_by_key(|(at, _)| *at);
        lines.iter().try_for_each(|(at, line)| writeln!(f, "{at:>9?} {line}"))
    }
}

/// A run that started.
pub(crate) struct Started {
    pub(crate) id: RunId,
    /// Its place in the plan.
    pub(crate) index: usize,
    pub(crate) events: Vec<(Duration, Event)>,
}

/// A request that reached the model.
pub(crate) struct Sent {
    pub(crate) request: Request,
    pub(crate) span: Span,
    /// Its input and all the output that it allows.
    pub(crate) worst: u64,
    /// The model's own count.
    pub(crate) billed: u64,
    pub(crate) outcome: Served,
}

impl Sent {
    /// The calls in its reply.
    pub(crate) fn calls(&self) -> &[ToolCall] {
        if let Served::Calls(calls) = &self.outcome { calls } else { &[] }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Served {
    /// It was still at work when it was dropped.
    Dropped,
    Rebuffed(Rebuff),
    Overflow,
    Failed,
    Cut,
    Empty,
    Calls(Vec<ToolCall>),
    Answer(String),
    OutputLimit,
}

/// A call that reached a tool.
pub(crate) struct Invoked {
    pub(crate) session: SessionId,
    /// Its place in the plan's `uses`.
    pub(crate) index: usize,
    pub(crate) span: Span,
    /// `None` unless the tool returned.
    pub(crate) returned: Option<Fate>,
    /// Whether an injected fault lost the call, and any result with it.
    pub(crate) interrupted: bool,
}

/// What there still was once every run had ended.
#[derive(Default)]
pub(crate) struct Left {
    pub(crate) tasks: usize,
    pub(crate) load: Load,
    pub(crate) balance: Option<Balance>,
    /// References to the world that outlived the runtime.
    pub(crate) references: usize,
}
