//! A run's bill, for a person to read: who spent what, what failed, the writes, and the total.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::fmt;

use depute::{MapCounts, ProblemKind, Report, SessionReport, Status, Usage};

use crate::print;

const MAX_SESSIONS: usize = 20;
const MAX_POSTURES: usize = 10;
const MAX_WRITES: usize = 10;
const MAX_REASON_CHARACTERS: usize = 100;

pub(crate) struct Bill<'a>(pub(crate) &'a Report);

impl fmt::Display for Bill<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Report { usage, sessions, writes, .. } = self.0;
        let mut lines = if sessions.len() <= MAX_SESSIONS { by_session(sessions) } else { by_posture(sessions) };
        for line in lines.iter_mut().filter(|line| line.outcome == Status::Cancelled.to_string()) {
            line.outcome = status_text(self.0, Status::Cancelled);
        }
        let width = lines.iter().map(|line| line.label.chars().count()).max().unwrap_or(0).min(40);
        let outcome_width = lines.iter().map(|line| line.outcome.len()).max().unwrap_or(0).max(9);
        for Line { label, outcome, usage: own } in lines {
            write!(f, "\n{label:width$}  {outcome:outcome_width$} {:>7} tokens", own.tokens)?;
            if is_priced(usage) {
                let unknown = own.unpriced_tokens > 0 && !is_priced(&own);
                write!(f, "  {:>9}", if unknown { "no price".to_owned() } else { own.cost.to_string() })?;
            }
        }
        self.0.items.iter().try_for_each(|&counts| write!(f, "\nitems: {}", items(counts)))?;
        problems(self.0).iter().try_for_each(|line| write!(f, "\n{line}"))?;
        for write in writes.iter().take(MAX_WRITES) {
            write!(f, "\n{write}")?;
        }
        if writes.len() > MAX_WRITES {
            write!(f, "\n… and {} in all; --json has them all", count(writes.len() as u64, "write"))?;
        }
        if usage.tool_tokens > 0 || usage.tool_cost.micros() > 0 {
            write!(f, "\ntools spent {} and {}", count(usage.tool_tokens.get(), "token"), usage.tool_cost)?;
        }
        write!(f, "\n{}", total(self.0))?;
        let Usage { input_tokens, cached_tokens, output_tokens, reasoning_tokens, .. } = usage;
        if *input_tokens > 0 {
            write!(
                f,
                "; {input_tokens} input ({cached_tokens} cached), {output_tokens} output ({reasoning_tokens} reasoning)"
            )?;
        }
        Ok(())
    }
}

/// The word for a `status` in `report`. The JSON of a run that can be resumed says `cancelled`, though it has not ended.
pub(crate) fn status_text(report: &Report, status: Status) -> String {
    match status {
        Status::Cancelled if report.resumable && report.waiting.is_empty() => "interrupted".to_owned(),
        Status::Cancelled if report.resumable => "waiting".to_owned(),
        _ => status.to_string(),
    }
}

/// For each kind of problem that the run has had, a line with the count, and lines with the first few.
pub(crate) fn problems(report: &Report) -> Vec<String> {
    let kinds = [
        (ProblemKind::Child, "child did not succeed", "children did not succeed"),
        (ProblemKind::Refusal, "delegation was refused", "delegations were refused"),
        (ProblemKind::Denial, "call was denied", "calls were denied"),
    ];
    let mut lines = Vec::new();
    for (kind, one, many) in kinds {
        match report.problems.of(kind) {
            0 => continue,
            number => lines.push(format!("{number} {}:", if number == 1 { one } else { many })),
        }
        for problem in report.first_problems.iter().filter(|problem| problem.kind == kind) {
            let (name, reason) = (&problem.name, problem.reason.lines().next().unwrap_or_default());
            let more = if reason.chars().count() > MAX_REASON_CHARACTERS { "…" } else { "" };
            let colon = if name.is_empty() { "" } else { ": " };
            lines.push(print::one_line(&format!("  {name}{colon}{reason:.MAX_REASON_CHARACTERS$}{more}")));
        }
    }
    lines
}

/// What has become of a map's items.
pub(crate) fn items(MapCounts { succeeded, failed, left, .. }: MapCounts) -> String {
    let left = left.filter(|&left| left > 0).map(|left| format!(", {left} left")).unwrap_or_default();
    format!("{succeeded} done, {failed} failed{left}")
}

/// The last line of a bill.
pub(crate) fn total(Report { output, usage, .. }: &Report) -> String {
    let (delegations, seconds) = (count(usage.delegations, "delegation"), output.elapsed.as_secs_f64());
    format!("total: {}, {delegations}, {seconds:.1} s", spending(usage))
}

/// Tokens, cost, requests and tool calls.
pub(crate) fn spending(usage: &Usage) -> String {
    let mut text = count(usage.tokens.get(), "token");
    if usage.estimated_tokens > 0 {
        text += &format!(" ({} estimated)", usage.estimated_tokens);
    }
    if usage.overrun_tokens > 0 {
        text += &format!(" ({} billed past what was held)", usage.overrun_tokens);
    }
    if is_priced(usage) {
        text += &format!(", {}", usage.cost);
        if usage.overrun_cost.micros() > 0 {
            text += &format!(" ({} billed past what was held)", usage.overrun_cost);
        }
        if usage.unpriced_tokens > 0 {
            text += &format!(" (without {} that had no price)", count(usage.unpriced_tokens.get(), "token"));
        }
    }
    format!("{text}, {}, {}", count(usage.requests, "request"), count(usage.tool_calls, "tool call"))
}

/// What one session spent, or several.
struct Line {
    label: String,
    outcome: String,
    usage: Usage,
}

impl Line {
    fn new(label: String, sessions: &[&SessionReport]) -> Self {
        let failed = sessions.iter().filter(|session| !session.status.is_success()).count();
        let outcome = match sessions {
            [first, rest @ ..] if rest.iter().all(|other| other.status == first.status) => first.status.to_string(),
            _ => format!("{failed} failed"),
        };
        let mut usage = Usage::default();
        sessions.iter().for_each(|session| usage += session.usage);
        Self { label, outcome, usage }
    }
}

fn by_session(sessions: &[SessionReport]) -> Vec<Line> {
    let label = |session: &SessionReport| "  ".repeat(session.depth as usize) + &session.posture;
    depth_first(sessions).into_iter().map(|session| Line::new(label(session), &[session])).collect()
}

/// The postures that spent most, and a line for all the others.
fn by_posture(sessions: &[SessionReport]) -> Vec<Line> {
    let mut postures = BTreeMap::<_, Vec<_>>::new();
    sessions.iter().for_each(|session| postures.entry(&*session.posture).or_default().push(session));
    let mut postures = Vec::from_iter(postures);
    postures.sort_by_cached_key(|(_, sessions)| {
        let spent = Line::new(String::new(), sessions).usage;
        Reverse((spent.cost, spent.tokens))
    });
    if postures.len() > MAX_POSTURES {
        let others = postures.drain(MAX_POSTURES - 1..).flat_map(|(_, sessions)| sessions).collect();
        postures.push(("(others)", others));
    }
    postures.iter().map(|(name, sessions)| Line::new(format!("{name} ×{}", sessions.len()), sessions)).collect()
}

/// Whether its cost says anything. Tokens with no price must not look free.
pub(crate) fn is_priced(usage: &Usage) -> bool {
    usage.tokens > usage.unpriced_tokens + usage.tool_tokens || usage.tool_cost.micros() > 0
}

pub(crate) fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Each session directly before its descendants, so that indentation shows who delegated to whom.
pub(crate) fn depth_first(sessions: &[SessionReport]) -> Vec<&SessionReport> {
    let mut children = HashMap::<_, Vec<_>>::new();
    for session in sessions.iter().rev() {
        children.entry(session.parent).or_default().push(session);
    }
    let (mut pending, mut ordered) = (children.remove(&None).unwrap_or_default(), Vec::new());
    while let Some(session) = pending.pop() {
        ordered.push(session);
        pending.extend(children.remove(&Some(session.id)).unwrap_or_default());
    }
    ordered
}
