//! The JSON that the page reads. `cli/page/src/run.js` has its types.

use std::collections::HashMap;
use std::time::Duration;

use depute::journal::{RunState, Span, SpanKind, StoredRun, StoredSession, Wait};
use depute::{Attachment, CompactionKind, Message, SessionReport, Status, ToolCall, Usage};
use serde_json::{Value, json};

use crate::{inbox, print};

/// A browser takes no string much over 500 MB, and is slow long before.
const MAX_BYTES: usize = 64 << 20;
/// The most of any one text: the first of these with which the whole fits, or else the last.
const TEXT_BYTES: [usize; 5] = [64 << 10, 16 << 10, 4 << 10, 1 << 10, 256];
/// The most children that one result leads to.
const MAX_LINKS: usize = 50;

pub(super) fn json(run: &StoredRun, attachments: &[Attachment]) -> String {
    let mut json = String::new();
    for text_bytes in TEXT_BYTES {
        json = Data { run, attachments, text_bytes }.whole().to_string();
        if json.len() <= MAX_BYTES {
            break;
        }
    }
    json
}

struct Data<'a> {
    run: &'a StoredRun,
    attachments: &'a [Attachment],
    text_bytes: usize,
}

impl Data<'_> {
    fn whole(&self) -> Value {
        let StoredRun { summary, report, budget, sessions, resumed, .. } = self.run;
        let sessions = sessions.iter().zip(&report.sessions);
        let end = sessions.clone().map(|(session, line)| end_of(session, line)).fold(report.output.elapsed, Ord::max);
        json!({
            "id": summary.id,
            "created": print::moment(summary.created),
            "task": summary.task,
            "status": self.status(false, report.output.status),
            "answer": self.cut(&report.output.result),
            "why": if report.resumable { self.waiting() } else { self.cut(&report.output.error) },
            "end": millis(end),
            "bill": bill(&report.usage),
            "ceiling": {"tokens": budget.tokens, "cost": budget.cost},
            "attachments": Value::from_iter(self.attachments.iter().map(|it| (it.handle().to_string(), it.data_url()))),
            "resumed": Value::from_iter(resumed.iter().copied().map(millis)),
            "sessions": Value::from_iter(sessions.map(|(session, line)| self.session(session, line))),
        })
    }

    /// A report calls all that has not ended `cancelled`, which is true only once the run has ended.
    fn status(&self, has_ended: bool, status: Status) -> String {
        match self.run.summary.state {
            RunState::Running if !has_ended => "running".to_owned(),
            RunState::Interrupted if !has_ended => "interrupted".to_owned(),
            RunState::Waiting if !has_ended => "waiting".to_owned(),
            _ => status.to_string(),
        }
    }

    /// What a run that has not ended waits for.
    fn waiting(&self) -> String {
        self.cut(&Vec::from_iter(self.run.report.waiting.iter().map(inbox::line)).join("\n"))
    }

    /// Who answered each item of `session`, and how.
    fn answers(&self, session: &StoredSession) -> Vec<String> {
        let own = self.run.answers.iter().filter(|(item, _)| item.session == session.id);
        own.map(|(item, answer)| {
            self.cut(&format!("{}\n{} by {}", inbox::line(item), json!(answer.decision), answer.by))
        })
        .collect()
    }

    fn session(&self, session: &StoredSession, line: &SessionReport) -> Value {
        let end = end_of(session, line);
        let is_running = !session.ended && matches!(self.run.summary.state, RunState::Running | RunState::Waiting);
        json!({
            "id": line.id,
            "parent": line.parent,
            "awaitedBy": session.awaited_by,
            "continues": session.continues,
            "answers": self.answers(session),
            "posture": line.posture,
            "task": line.task,
            "status": self.status(session.ended, line.status),
            "error": if is_running { "" } else { &line.error },
            "start": millis(session.started),
            "end": millis(end),
            "bill": bill(&line.usage),
            "spans": Value::from_iter(session.spans.iter().filter_map(|span| self.span(span, end))),
            "transcript": self.transcript(session),
        })
    }

    fn span(&self, span: &Span, session_end: Duration) -> Option<Value> {
        let (kind, text) = match &span.kind {
            SpanKind::Request { model, .. } => ("request", model.to_string()),
            SpanKind::Call { tool, .. } => ("call", tool.to_string()),
            SpanKind::Spending { .. } => ("call", "a tool's spending".to_owned()),
            SpanKind::Progress { message, .. } => ("call", format!("progress: {message}")),
            SpanKind::Wait(on) => (if *on == Wait::Budget { "budget" } else { "wait" }, waited(*on).to_owned()),
            SpanKind::Restart { cause, .. } => ("restart", format!("restarted: {cause}")),
            SpanKind::Denial { name, reason, .. } => ("denial", format!("refused {name}: {reason}")),
            SpanKind::Compaction { how, freed_bytes, .. } => {
                ("compaction", format!("{}, which freed {freed_bytes} bytes", compacted(*how)))
            }
            _ => return None,
        };
        // What has no end lasted until its process or its session stopped.
        let next_resume = self.run.resumed.iter().copied().find(|&at| at >= span.start);
        let end = span.end.unwrap_or_else(|| next_resume.map_or(session_end, |at| at.min(session_end)));
        let mut json = json!({
            "kind": kind,
            "start": millis(span.start),
            "end": millis(end.max(span.start)),
            "cut": span.end.is_none(),
            "text": self.cut(&text),
        });
        if let SpanKind::Request { held, bill: charged, .. } | SpanKind::Spending { held, bill: charged, .. } =
            &span.kind
        {
            json["held"] = json!({"tokens": held.tokens, "cost": held.cost});
            json["bill"] = bill(charged);
        }
        Some(json)
    }

    /// The messages, with each result moved up to its call.
    fn transcript(&self, session: &StoredSession) -> Vec<Value> {
        let (mut entries, mut calls) = (Vec::new(), HashMap::new());
        for message in &session.transcript {
            let attachments = Vec::from_iter(message.attachment_handles());
            match message {
                Message::User(text) => {
                    entries.push(json!({"kind": "user", "text": self.cut(text), "attachments": attachments}))
                }
                Message::Assistant(turn) => {
                    if !turn.text.is_empty() {
                        entries.push(json!({"kind": "model", "text": self.cut(&turn.text)}));
                    }
                    for call in turn.calls.iter() {
                        calls.insert(&call.id, entries.len());
                        let (tool, text) = (self.cut(&call.name), self.cut(&call.arguments));
                        entries.push(json!({"kind": "call", "tool": tool, "text": text}));
                        if let (Some(diff), Some(entry)) = (edit(call), entries.last_mut()) {
                            entry["diff"] = self.cut(&diff).into();
                        }
                    }
                }
                Message::Tool(result) => {
                    let Some(call) = calls.remove(&result.call_id).map(|place| &mut entries[place]) else { continue };
                    call["result"] = self.cut(&result.content).into();
                    call["attachments"] = json!(attachments);
                    call["failed"] = result.is_error.into();
                    if session.pending.contains(&result.call_id) {
                        call["pending"] = result.call_id.as_str().into();
                    }
                    if result.is_delegation || call["tool"] == "delegate_start" {
                        call["children"] = children(&result.content).into();
                    }
                }
                _ => {}
            }
        }
        entries
    }

    fn cut(&self, text: &str) -> String {
        match text.split_at(text.floor_char_boundary(self.text_bytes)) {
            (whole, "") => whole.to_owned(),
            (start, rest) => format!("{start}… [{} more bytes are in the journal]", rest.len()),
        }
    }
}

/// What a call of `edit_file` changes.
fn edit(call: &ToolCall) -> Option<String> {
    let arguments: Value = (call.name == "edit_file").then(|| call.arguments.parse().ok())??;
    let diff = similar::TextDiff::configure()
        .timeout(Duration::from_millis(200))
        .diff_lines(arguments["old_string"].as_str()?, arguments["new_string"].as_str()?);
    Some(format!("{}\n{}", arguments["path"].as_str()?, diff.unified_diff().missing_newline_hint(false)))
}

/// The sessions that the result of a delegation, a start or a wait names.
fn children(result: &str) -> Vec<Value> {
    let result: Value = result.parse().unwrap_or_default();
    let outputs = result.as_array().map_or(std::slice::from_ref(&result), Vec::as_slice);
    outputs.iter().filter_map(|output| output.get("SubSessionID")).take(MAX_LINKS).cloned().collect()
}

fn waited(on: Wait) -> &'static str {
    match on {
        Wait::Budget => "waited for the budget",
        Wait::Permit => "waited for its turn, under a limit on concurrency",
        Wait::RateLimit => "waited for a rate limit",
        Wait::Retry => "waited to try again",
        Wait::Approval => "waited for an approval",
        Wait::Answer => "waited for an answer",
        _ => "waited",
    }
}

fn compacted(how: CompactionKind) -> &'static str {
    match how {
        CompactionKind::SetAside => "set a long result aside",
        CompactionKind::Cleared => "cleared old results",
        CompactionKind::Summarised => "summarised old messages",
        _ => "compacted",
    }
}

fn bill(usage: &Usage) -> Value {
    json!({
        "tokens": usage.tokens,
        "cost": usage.cost,
        "unpriced": usage.unpriced_tokens,
        "estimated": usage.estimated_tokens,
        "requests": usage.requests,
        "calls": usage.tool_calls,
    })
}

fn end_of(session: &StoredSession, line: &SessionReport) -> Duration {
    session.spans.iter().filter_map(|span| span.end).fold(session.started.saturating_add(line.elapsed), Ord::max)
}

fn millis(time: Duration) -> u64 {
    u64::try_from(time.as_millis()).unwrap_or(u64::MAX)
}
