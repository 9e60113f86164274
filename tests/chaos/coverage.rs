//! Counts the seeds that reach each case, so that a change to the generator cannot leave the checks idle.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use depute::{EventKind, Message, Purpose};

use crate::checks::readings;
use crate::story::Story;
use crate::trace::Trace;
use crate::world::own_part;

/// Each subject must be seen with each of its cases.
const REQUIRED: &[(&str, &[&str])] = &[
    ("root", &["success", "partial", "error", "timeout", "cancelled"]),
    ("child", &["success", "partial", "error", "timeout", "cancelled", "cache_hit"]),
    ("depth", &["1", "2", "3"]),
    ("model", &["429", "503", "Reject", "Cut", "Panic", "Hang", "Overflow"]),
    ("asked", &["Summary", "ClosingAnswer"]),
    ("compacted", &["SetAside", "Cleared", "Summarised"]),
    ("handle", &["own", "given", "refused"]),
    ("tool", &["Fail", "Panic", "Hang"]),
    ("hook", &["Fail", "Panic", "Hang"]),
    ("approver", &["Fail", "Panic", "Hang"]),
    ("middleware", &["Fail", "Panic", "Hang", "Abandon"]),
    ("sink", &["Panic"]),
    ("host", &["Cancel", "Drop", "Shutdown", "Prune"]),
    ("read", READINGS),
    ("KillSession", &["BeforeRequest", "DuringRequest", "BeforeCalls", "DuringCalls", "InTool", "BeforeEnd"]),
    ("KillHistory", &["BeforeRequest", "DuringRequest", "BeforeCalls", "DuringCalls", "InTool", "BeforeEnd"]),
    ("KillLedger", &["BeforeRequest", "DuringRequest", "BeforeCalls", "InTool"]),
    ("InterruptTool", &["InTool"]),
    ("write", &["Done", "Failed", "Unknown"]),
    ("event", &["session.restart", "approval.result", "llm.withdrawn"]),
    ("said", SAYINGS),
];

/// Phrases that tell apart the causes of a denial or an ending.
const SAYINGS: &[&str] = &[
    "is not allowed here",
    "which you do not hold",
    "you may not delegate",
    "depth cap",
    "no delegations left",
    "no tool calls left",
    "may have written",
    "token budget",
    "cost budget",
    "turns is reached",
    "output limit",
    "empty answer",
    "not started",
    "could pay for no more",
    "limit of patience",
    "tried 5 times",
    "needs more room",
    "a summary freed too little",
    "and a closing answer",
    "kept crashing",
    "history died",
    "budget actor died",
    "a session above it ended",
];

/// Phrases of a transcript that show steering at work.
const READINGS: &[&str] =
    &["[{", "},{", "[]", "it was cancelled", "you have no child", "is still running", "are still running", "continued"];

/// The cases that one seed reached.
pub(crate) type Cases = BTreeSet<String>;

pub(crate) fn cases(trace: &Trace, stories: &[Story]) -> Cases {
    let mut seen = trace.mishaps.clone();
    seen.extend(trace.requests.iter().map(|sent| format!("asked {:?}", sent.request.purpose())));
    for sent in trace.requests.iter().filter(|sent| sent.request.purpose() == Purpose::Turn) {
        let (all, own) = (sent.request.messages(), own_part(&sent.request));
        let texts = own.iter().filter_map(|message| match message {
            Message::User(text) => Some(text.as_str()),
            Message::Tool(result) => Some(result.content.as_str()),
            _ => None,
        });
        for text in texts.chain((own.len() < all.len()).then_some("continued")) {
            seen.extend(READINGS.iter().filter(|&read| text.contains(read)).map(|read| format!("read {read}")));
        }
    }
    for story in stories {
        seen.insert(format!("root {}", story.report.output.status));
        seen.extend(story.children().map(|child| format!("child {}", child.status)));
        seen.extend(story.children().map(|child| format!("depth {}", child.ancestors.len())));
        seen.extend(story.report.writes.iter().map(|write| format!("write {:?}", write.outcome)));
        seen.extend(story.events.iter().map(|(_, event)| format!("event {}", event.kind.name())));
        for (_, event) in story.events {
            if let EventKind::SessionCompact { how, .. } = event.kind {
                seen.insert(format!("compacted {how:?}"));
            }
        }
        for session in &story.sessions {
            let made =
                readings(session).into_iter().filter(|(handle, _)| trace.handles.iter().any(|it| it.1 == *handle));
            seen.extend(made.map(|(handle, has_read)| match has_read {
                true if trace.handles.contains(&(session.id, handle)) => "handle own".to_owned(),
                true => "handle given".to_owned(),
                false => "handle refused".to_owned(),
            }));
        }
        let denials = story.events.iter().filter_map(|(_, event)| match &event.kind {
            EventKind::Denied { reason, .. } => Some(reason),
            _ => None,
        });
        let withdrawals = story.events.iter().filter_map(|(_, event)| match &event.kind {
            EventKind::LlmWithdrawn { reason, .. } => Some(reason),
            _ => None,
        });
        for text in denials.chain(withdrawals).chain(story.report.sessions.iter().map(|line| &line.error)) {
            seen.extend(SAYINGS.iter().filter(|&said| text.contains(said)).map(|said| format!("said {said}")));
        }
    }
    seen
}

#[derive(Default)]
pub(crate) struct Coverage(BTreeMap<String, u64>);

impl Coverage {
    pub(crate) fn add(&mut self, seen: Cases) {
        seen.into_iter().for_each(|case| *self.0.entry(case).or_default() += 1);
    }

    pub(crate) fn assert_complete(&self) {
        let required = REQUIRED.iter().flat_map(|(who, cases)| cases.iter().map(move |case| format!("{who} {case}")));
        let missing: Vec<_> = required.filter(|case| !self.0.contains_key(case)).collect();
        assert!(missing.is_empty(), "no seed reached {missing:?}");
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(case, seeds)| writeln!(f, "{seeds:>7} {case}"))
    }
}
