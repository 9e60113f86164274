//! A stored run, for a person to read: its tree with each bill, its writes, and each transcript.
//!
//! Each line of stored text stands behind a bar, so that none can pass for one of ours.

use std::collections::HashMap;
use std::fmt;

use depute::journal::{RunState, StoredRun, StoredSession};
use depute::{Message, SessionReport};

use crate::bill::{self, depth_first, spending, total};
use crate::inbox;
use crate::journal::state_text;
use crate::print::{self, one_line};

pub(super) struct Text<'a>(pub(super) &'a StoredRun);

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let StoredRun { summary, report, sessions, .. } = self.0;
        let stored: HashMap<_, _> = sessions.iter().map(|session| (session.id, session)).collect();
        let tree = depth_first(&report.sessions).into_iter().filter_map(|line| Some((line, *stored.get(&line.id)?)));
        let tree: Vec<_> = tree.collect();
        let label = |line: &SessionReport| "  ".repeat(line.depth as usize) + &one_line(&line.posture);
        let width = tree.iter().map(|(line, _)| label(line).chars().count()).max().unwrap_or(0).min(40);

        let status = |line: &SessionReport, session: &StoredSession| match summary.state {
            RunState::Finished => line.status.to_string(),
            _ if session.ended => line.status.to_string(),
            _ => state_text(summary),
        };

        writeln!(f, "run {}: {}, started {}", summary.id, state_text(summary), print::moment(summary.created))?;
        summary.name.iter().try_for_each(|name| writeln!(f, "name: {}", one_line(name)))?;
        summary
            .labels
            .iter()
            .try_for_each(|(key, value)| writeln!(f, "label: {}", one_line(&format!("{key}={value}"))))?;
        writeln!(f)?;
        if let Some(items) = report.items {
            writeln!(f, "a map of {}: {}; --item INDEX shows one", one_line(&summary.posture), bill::items(items))?;
            block(f, "answer", &report.output.result)?;
        }
        for &(line, session) in &tree {
            writeln!(
                f,
                "{:width$}  {}  {:11}  {}",
                label(line),
                line.id,
                status(line, session),
                spending(&line.usage)
            )?;
        }
        for write in &report.writes {
            writeln!(f, "{}", one_line(&write.to_string()))?;
        }
        for (item, answer) in &self.0.answers {
            let when = print::moment(answer.time());
            let decided = format!("{} by {} at {when}", serde_json::json!(answer.decision), answer.by);
            writeln!(f, "answered: {}\n  {}", inbox::line(item), one_line(&decided))?;
        }
        report.waiting.iter().try_for_each(|item| writeln!(f, "waiting: {}", inbox::line(item)))?;
        report.undelivered.iter().try_for_each(|message| writeln!(f, "undelivered: {}", one_line(&message.text)))?;
        bill::problems(report).iter().try_for_each(|line| writeln!(f, "{line}"))?;
        writeln!(f, "{}", total(report))?;

        for &(line, session) in &tree {
            writeln!(f, "\n== {} {}: {}", one_line(&line.posture), line.id, status(line, session))?;
            session.transcript.iter().try_for_each(|said| message(f, said))?;
            if session.ended {
                block(f, "error", &line.error)?;
            }
        }
        Ok(())
    }
}

fn message(f: &mut fmt::Formatter<'_>, message: &Message) -> fmt::Result {
    match message {
        Message::User(text) => block(f, "user", text),
        Message::Assistant(turn) => {
            block(f, "model", &turn.text)?;
            turn.calls.iter().try_for_each(|call| {
                block(f, &format!("call {}", call.id), &format!("{} {}", call.name, call.arguments))
            })
        }
        Message::Tool(result) => block(f, &format!("result of {}", result.call_id), &result.content),
        _ => Ok(()),
    }
}

fn block(f: &mut fmt::Formatter<'_>, heading: &str, text: &str) -> fmt::Result {
    if !text.is_empty() {
        writeln!(f, "{}:", one_line(heading))?;
    }
    text.lines().try_for_each(|line| writeln!(f, "  | {line}"))
}
