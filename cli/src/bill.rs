//! A run's bill, for a person to read: the tree of sessions, the writes, and the total.

use std::collections::HashMap;
use std::fmt;

use depute::{Report, SessionReport, Usage};

const MAX_SESSIONS: usize = 20;
const MAX_WRITES: usize = 10;
const MAX_ERROR_CHARACTERS: usize = 100;

pub(crate) struct Bill<'a>(pub(crate) &'a Report);

impl fmt::Display for Bill<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Report { output, usage, sessions, writes, .. } = self.0;
        let sessions = depth_first(sessions);
        let (shown, rest) = sessions.split_at(sessions.len().min(MAX_SESSIONS));
        let label = |session: &SessionReport| "  ".repeat(session.depth as usize) + &session.posture;
        let width = shown.iter().map(|session| label(session).chars().count()).max().unwrap_or(0).min(40);
        for session in shown {
            let (status, tokens) = (session.status.to_string(), session.usage.tokens);
            write!(f, "\n{:width$}  {status:9} {tokens:>7} tokens", label(session))?;
            if is_priced(usage) {
                let unknown = session.usage.unpriced_tokens > 0 && !is_priced(&session.usage);
                write!(f, "  {:>9}", if unknown { "no price".to_owned() } else { session.usage.cost.to_string() })?;
            }
            // The root's error is printed whole, after the bill.
            if let Some(error) = session.error.lines().next().filter(|_| session.depth > 0) {
                let more = if error.chars().count() > MAX_ERROR_CHARACTERS { "…" } else { "" };
                write!(f, "  {error:.MAX_ERROR_CHARACTERS$}{more}")?;
            }
        }
        if !rest.is_empty() {
            let failed = rest.iter().filter(|session| !session.status.is_success()).count();
            write!(f, "\n… and {} more, {failed} without success; --json has them all", rest.len())?;
        }
        for write in writes.iter().take(MAX_WRITES) {
            write!(f, "\n{write}")?;
        }
        if writes.len() > MAX_WRITES {
            write!(f, "\n… and {} in all; --json has them all", count(writes.len() as u64, "write"))?;
        }
        write!(f, "\ntotal: {}", count(usage.tokens.get(), "token"))?;
        if usage.estimated_tokens > 0 {
            write!(f, " ({} estimated)", usage.estimated_tokens)?;
        }
        if usage.overrun_tokens > 0 {
            write!(f, " ({} billed past what was held)", usage.overrun_tokens)?;
        }
        if is_priced(usage) {
            write!(f, ", {}", usage.cost)?;
            if usage.unpriced_tokens > 0 {
                write!(f, " (without {} that had no price)", count(usage.unpriced_tokens.get(), "token"))?;
            }
        }
        let counts = [(usage.requests, "request"), (usage.tool_calls, "tool call"), (usage.delegations, "delegation")];
        counts.iter().try_for_each(|&(number, noun)| write!(f, ", {}", count(number, noun)))?;
        write!(f, ", {:.1} s", output.elapsed.as_secs_f64())
    }
}

/// Whether its cost says anything. Tokens with no price must not look free.
fn is_priced(usage: &Usage) -> bool {
    usage.tokens > usage.unpriced_tokens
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
