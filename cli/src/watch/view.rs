//! The live tree as rows of text: a pure function of a snapshot and the size of the screen.

use depute::journal::Wait;
use depute::{Activity, Budget, SessionView, Usage};

use super::cell;
use super::outline::outline;
use crate::bill::is_priced;
use crate::terminal::Size;

/// More rows than this are no easier to follow, and push what was written before off the screen.
const MAX_ROWS: usize = 24;
const MAX_COLUMNS: usize = 160;
const MIN_TASK_COLUMNS: usize = 8;
const MAX_BAR_COLUMNS: usize = 30;

/// Parameters of the escape code that sets the style.
type Style = &'static str;
const DIM: Style = "2";
const RED: Style = "31";
const GREEN: Style = "32";
const YELLOW: Style = "33";
const CYAN: Style = "36";

/// The rows take at most two thirds of the screen, and leave its last column free.
pub(super) fn rows(sessions: &[SessionView], limits: Budget, size: Size, colour: bool) -> Vec<String> {
    if sessions.is_empty() {
        return Vec::new();
    }
    let height = (size.rows * 2 / 3).min(MAX_ROWS);
    let view = View { columns: size.columns.saturating_sub(1).min(MAX_COLUMNS), colour };
    let mut total = Usage::default();
    sessions.iter().for_each(|session| total += session.usage);

    let mut footer = view.budget(&total, limits);
    footer.extend(census(sessions, view.columns));
    let room = height.saturating_sub(footer.len());
    let shown = outline(sessions, if sessions.len() > room { room.saturating_sub(1) } else { room });
    let mut rows = view.table(&shown, is_priced(&total));
    if shown.len() < sessions.len() && room > 0 {
        rows.push(view.paint(DIM, &cell::cut(&format!("… and {} more", sessions.len() - shown.len()), view.columns)));
    }
    rows.extend(footer);
    rows.truncate(height);
    rows
}

struct View {
    columns: usize,
    colour: bool,
}

impl View {
    fn paint(&self, style: Style, text: &str) -> String {
        if self.colour && !text.is_empty() { format!("\x1b[{style}m{text}\x1b[0m") } else { text.to_owned() }
    }

    fn table(&self, shown: &[(Vec<&str>, &SessionView)], has_costs: bool) -> Vec<String> {
        let longest = shown.iter().map(|(guides, it)| guides.len() * 2 + cell::width(&cell::plain(&it.posture))).max();
        let name = longest.unwrap_or(0).min(self.columns * 3 / 10);
        let doing = (self.columns / 6).clamp(10, 24);
        // Tokens, cost and time. A narrow screen loses them from the right, and then the task.
        let mut figures = [5, if has_costs { 7 } else { 0 }, 5];
        let left = |figures: [usize; 3]| {
            let taken: usize = figures.iter().filter(|&&width| width > 0).map(|width| width + 1).sum();
            self.columns.saturating_sub(name + doing + 2 + taken)
        };
        for place in (0..figures.len()).rev() {
            if left(figures) < MIN_TASK_COLUMNS {
                figures[place] = 0;
            }
        }
        let (task, doing) = (left(figures), doing.min(self.columns.saturating_sub(name + 2)));

        let row = |(guides, session): &(Vec<&str>, &SessionView)| {
            // The nearest guides only, so that a deep session keeps half the column for its name.
            let guides = guides[guides.len().saturating_sub(name / 4)..].concat();
            let posture = cell::fit(&cell::plain(&session.posture), name - cell::width(&guides));
            let mut row = self.paint(DIM, &guides) + &posture;
            if doing > 0 {
                let (style, activity) = describe(session);
                let task = cell::fit(&cell::plain(&session.task), task);
                row += &format!(" {task} {}", self.paint(style, &cell::fit(&activity, doing)));
            }
            let is_unknown = session.usage.unpriced_tokens > 0 && !is_priced(&session.usage);
            let cost = if is_unknown { "?".to_owned() } else { cell::cost(session.usage.cost) };
            let texts = [cell::tokens(session.usage.tokens), cost, cell::time(session.elapsed)];
            for (text, width) in texts.iter().zip(figures).filter(|&(_, width)| width > 0) {
                row += &format!(" {:>width$}", cell::cut(text, width));
            }
            row
        };
        shown.iter().map(row).collect()
    }

    /// A bar for tokens, and one for cost if that has a limit.
    fn budget(&self, total: &Usage, limits: Budget) -> Vec<String> {
        let tokens = limits.tokens.map(|limit| {
            let mut text = format!("{} of {} tokens", cell::tokens(total.tokens), cell::tokens(limit));
            if limits.cost.is_none() && is_priced(total) {
                let more = if total.unpriced_tokens > 0 { "+" } else { "" };
                text += &format!(", {}{more}", cell::cost(total.cost));
            }
            self.bar(total.tokens.get(), limit.get(), &text)
        });
        let cost = limits.cost.map(|limit| {
            self.bar(
                total.cost.micros(),
                limit.micros(),
                &format!("{} of {}", cell::cost(total.cost), cell::cost(limit)),
            )
        });
        tokens.into_iter().chain(cost).collect()
    }

    fn bar(&self, spent: u64, limit: u64, text: &str) -> String {
        let length = (self.columns / 3).min(MAX_BAR_COLUMNS);
        let share = (spent as f64 / limit.max(1) as f64).min(1.0);
        let full = (share * length as f64).round() as usize;
        let style = match share {
            ..0.75 => GREEN,
            ..0.9 => YELLOW,
            _ => RED,
        };
        let text = cell::cut(&format!(" {text}"), self.columns - length);
        self.paint(style, &"█".repeat(full)) + &self.paint(DIM, &"░".repeat(length - full)) + &text
    }
}

fn describe(session: &SessionView) -> (Style, String) {
    match &session.activity {
        Activity::Queued => match session.waits_for {
            Some(Wait::Budget) => (DIM, "queued: budget".to_owned()),
            Some(Wait::RateLimit) => (YELLOW, "rate-limited".to_owned()),
            Some(Wait::Answer) => (YELLOW, "awaits answer".to_owned()),
            Some(Wait::Retry) => (YELLOW, "awaits provider".to_owned()),
            _ => (DIM, "queued".to_owned()),
        },
        Activity::Asking => (CYAN, "thinking".to_owned()),
        Activity::Calling(tool) => match &session.progress {
            Some(progress) => (CYAN, cell::plain(&format!("{tool}: {progress}"))),
            None => (CYAN, cell::plain(tool)),
        },
        Activity::Approval(tool) => (YELLOW, format!("asks: {}", cell::plain(tool))),
        Activity::Delegating => (DIM, "waiting".to_owned()),
        Activity::Ended(status) => (if status.is_success() { GREEN } else { RED }, status.to_string()),
        _ => (CYAN, "working".to_owned()),
    }
}

/// All the children by how they stand, shown or not.
fn census(sessions: &[SessionView], columns: usize) -> Option<String> {
    let mut counts = [(0, "running"), (0, "queued"), (0, "done"), (0, "failed")];
    for child in sessions.iter().filter(|session| session.depth > 0) {
        let kind = match child.activity {
            Activity::Queued => 1,
            Activity::Ended(status) if status.is_success() => 2,
            Activity::Ended(_) => 3,
            _ => 0,
        };
        counts[kind].0 += 1;
    }
    let counts = Vec::from_iter(counts.iter().filter(|(count, _)| *count > 0).map(|(n, how)| format!("{n} {how}")));
    (!counts.is_empty()).then(|| cell::cut(&format!("children: {}", counts.join(", ")), columns))
}
