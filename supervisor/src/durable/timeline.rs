//! What each session of a stored run spent its time on.

use std::collections::HashMap;
use std::time::Duration;

use depute_actors::state::{Entry, Fact, Record};
use depute_messages::{CallKey, CompactionKind, Name, SessionId, Usage, Wait};

/// A stretch of a session's time.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Span {
    /// Its start, in the run's running time.
    pub start: Duration,
    /// Its end, which is its start if it is a moment, and `None` if it was cut off or still goes on.
    pub end: Option<Duration>,
    /// What it was.
    pub kind: SpanKind,
}

/// What a [`Span`] was.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum SpanKind {
    /// A wait of 10 ms or more, which is recorded when it ends.
    Wait(Wait),
    /// A request to a model.
    #[non_exhaustive]
    Request {
        /// The model.
        model: Name,
        /// Its worst case, which was held while it was in flight.
        held: Usage,
        /// What it was charged: nothing if the provider refused it, and its hold if it has no end.
        bill: Usage,
    },
    /// A call of a tool.
    #[non_exhaustive]
    Call {
        /// The tool.
        tool: Name,
    },
    /// A tool's hold, or its price.
    #[non_exhaustive]
    Spending {
        /// What was held.
        held: Usage,
        /// What it was charged: its hold if it has no end.
        bill: Usage,
    },
    /// A tool said how far it had got.
    #[non_exhaustive]
    Progress {
        /// What it said.
        message: Name,
    },
    /// The session crashed, and was restarted.
    #[non_exhaustive]
    Restart {
        /// Why it crashed.
        cause: String,
    },
    /// A request, a call or a delegation was refused.
    #[non_exhaustive]
    Denial {
        /// The tool or route, or `llm.request`.
        name: String,
        /// Why.
        reason: String,
    },
    /// What the model is sent was made shorter.
    #[non_exhaustive]
    Compaction {
        /// In which way.
        how: CompactionKind,
        /// By how much.
        freed_bytes: u64,
    },
}

/// Gathers spans from records.
#[derive(Default)]
pub(super) struct Timeline {
    spans: HashMap<SessionId, Vec<Span>>,
    /// The place of each open call, and under no key, of the open request.
    open: HashMap<(SessionId, Option<CallKey>), usize>,
    /// The place of the open hold of each call.
    spending: HashMap<(SessionId, CallKey), usize>,
    pub(super) resumed: Vec<Duration>,
    /// For each session that goes on from the conversation of another, that one.
    pub(super) continued: HashMap<SessionId, SessionId>,
}

impl Timeline {
    pub(super) fn take(&mut self, session: SessionId) -> Vec<Span> {
        let mut spans = self.spans.remove(&session).unwrap_or_default();
        spans.sort_by_key(|span| span.start);
        spans
    }

    pub(super) fn add(&mut self, &Record { at, of, ref fact, .. }: &Record) {
        let (now, spans) = (Duration::from_millis(at), self.spans.entry(of).or_default());
        let mut moment = |kind| spans.push(Span { start: now, end: Some(now), kind });
        let (key, kind) = match fact {
            Fact::Held { model, worst, .. } => {
                (None, Some(SpanKind::Request { model: model.clone(), held: *worst, bill: *worst }))
            }
            &Fact::Waited(on, millis) => {
                let start = Duration::from_millis(at.saturating_sub(millis));
                return spans.push(Span { start, end: Some(now), kind: SpanKind::Wait(on) });
            }
            Fact::Step(Entry::Started { key, tool, .. }) => (Some(*key), Some(SpanKind::Call { tool: tool.clone() })),
            Fact::Billed(_) => (None, None),
            Fact::Step(Entry::Returned(key, _)) | Fact::Withdrawn { key } => (Some(*key), None),
            &Fact::ToolHeld { key, held } => {
                self.spending.insert((of, key), spans.len());
                return spans.push(Span { start: now, end: None, kind: SpanKind::Spending { held, bill: held } });
            }
            &Fact::ToolBilled { key, held, ref bill } => {
                let Some(span) = self.spending.remove(&(of, key)).map(|place| &mut spans[place]) else { return };
                return (span.end, span.kind) = (Some(now), SpanKind::Spending { held, bill: **bill });
            }
            Fact::Progressed { message, .. } => return moment(SpanKind::Progress { message: message.clone() }),
            Fact::Restarted(cause) => return moment(SpanKind::Restart { cause: cause.clone() }),
            Fact::Denied { name, reason, .. } => {
                return moment(SpanKind::Denial { name: name.clone(), reason: reason.clone() });
            }
            Fact::Step(Entry::SetAside { freed, .. }) => {
                return moment(SpanKind::Compaction { how: CompactionKind::SetAside, freed_bytes: *freed });
            }
            Fact::Step(Entry::Compacted { edit, freed, .. }) => {
                return moment(SpanKind::Compaction { how: edit.how(), freed_bytes: *freed });
            }
            &Fact::Spawned { after: Some(earlier), .. } => {
                self.continued.insert(of, earlier);
                return;
            }
            Fact::Resumed => {
                self.resumed.push(now);
                return self.open.clear();
            }
            _ => return,
        };
        if let Some(kind) = kind {
            self.open.insert((of, key), spans.len());
            spans.push(Span { start: now, end: None, kind });
        } else if let Some(span) = self.open.remove(&(of, key)).map(|place| &mut spans[place]) {
            span.end = Some(now);
            if let (SpanKind::Request { bill, .. }, Fact::Billed(billed)) = (&mut span.kind, fact) {
                *bill = *billed;
            }
        }
    }
}
